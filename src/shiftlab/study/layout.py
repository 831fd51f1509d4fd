"""Where a study keeps things."""

import os
from dataclasses import dataclass
from pathlib import Path

from shiftlab.files import downloads


@dataclass
class Layout:
    root: Path
    scale: str

    def __post_init__(self) -> None:
        # Finished work, by content. DVC and git ignore it.
        self.store = self.root / Path(os.environ.get("SHIFTLAB_STORE") or ".store").expanduser()
        # The part of the store that a scale with `keep_results` has in git.
        self.committed = self.root / "results" / self.scale
        self.ledger = self.root / "results" / "ledger.jsonl"
        self.downloads = downloads(self.root)
        self.outputs = self.root / "data" / self.scale
        self.report = self.root / "reports" / self.scale

    def committed_folders(self) -> list[Path]:
        """Those of all scales, this one's first."""
        others = (path for path in sorted(self.root.glob("results/[!.]*")) if path.is_dir())
        return list(dict.fromkeys([self.committed, *others]))

    def data_manifest(self, data: str) -> Path:
        return self.manifest(f"data_{data}")

    def weights_manifest(self, model: str) -> Path:
        return self.manifest(f"weights_{model}")

    def weights(self, model: str) -> Path:
        return self.outputs / "models" / f"{model}.safetensors"

    def stats(self, model: str) -> Path:
        return self.outputs / "stats" / f"{model}.safetensors"

    def results(self, method: str) -> Path:
        return self.outputs / "results" / f"{method}.parquet"

    def costs(self, method: str) -> Path:
        return self.outputs / "costs" / f"{method}.parquet"

    def entries(self, stage: str) -> Path:
        return self.outputs / "entries" / stage

    def manifest(self, name: str) -> Path:
        return self.outputs / "manifests" / f"{name}.json"

    def method_manifest(self, method: str) -> Path:
        return self.outputs / "methods" / f"{method}.json"

    def figure(self, stem: str) -> Path:
        return self.report / "figures" / f"{stem}.png"

    def own_method(self, method: str) -> Path:
        return self.root / "methods" / f"{method}.py"


def find_root(start: Path) -> Path:
    """The study's folder, also from that of a notebook, where Jupyter starts its kernel."""
    if (start / "params.yaml").exists() or "notebooks" not in start.resolve().parts:
        return start
    return next((up for up in start.resolve().parents if (up / "params.yaml").exists()), start)
