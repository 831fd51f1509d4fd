"""Where a study keeps things."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from shiftlab.files import PACKAGE, downloads


@dataclass(frozen=True)
class Layout:
    root: Path
    scale: str
    store: Path  # this machine's finished work, which DVC and git ignore
    downloads: Path
    outputs: Path  # of the stages

    @classmethod
    def of(cls, root: Path, scale: str) -> Self:
        root = root.resolve()
        store = Path(os.environ.get("SHIFTLAB_STORE") or ".store").expanduser()
        return cls(root, scale, root / store, downloads(root), root / "data" / scale)

    @property
    def committed(self) -> Path:
        """The part of the store that a scale with `keep_results` has in git."""
        return self.root / "results" / self.scale

    @property
    def ledger(self) -> Path:
        return self.root / "results" / "ledger.jsonl"

    @property
    def report(self) -> Path:
        return self.root / "reports" / self.scale

    @property
    def manifests(self) -> Path:
        return self.outputs / "manifests"

    @property
    def holds_the_package(self) -> bool:
        """Whether the study is a checkout of shiftlab, and does not use an installed one."""
        return (self.root / "src/shiftlab").resolve() == PACKAGE

    def committed_folders(self) -> list[Path]:
        """The committed folders of all scales, this one's first."""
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
        return self.manifests / f"{name}.json"

    def method_manifest(self, method: str) -> Path:
        return self.outputs / "methods" / f"{method}.json"

    def page(self, stage: str) -> Path:
        """The stage's executed notebook."""
        return self.report / "notebooks" / f"{stage}.ipynb"

    def figure(self, stem: str) -> Path:
        return self.report / "figures" / f"{stem}.png"

    def own_method(self, method: str) -> Path:
        return self.root / "methods" / f"{method}.py"


def find_root(start: Path) -> Path:
    """The study's folder, also from that of a notebook, where Jupyter starts its kernel."""
    if (start / "params.yaml").exists() or "notebooks" not in start.resolve().parts:
        return start
    for folder in start.resolve().parents:
        if (folder / "params.yaml").exists():
            return folder
    return start
