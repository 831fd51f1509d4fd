"""Where a study keeps things."""

import os
from dataclasses import dataclass
from pathlib import Path

from shiftlab.files import downloads


@dataclass
class Layout:
    root: Path
    scale: str
    kept: bool = False  # read results from their copy in the report

    def __post_init__(self) -> None:
        # Finished work, by content. DVC and git ignore it.
        self.store = self.root / Path(os.environ.get("SHIFTLAB_STORE") or ".store").expanduser()
        self.downloads = downloads(self.root)
        self.outputs = self.root / "data" / self.scale
        self.report = self.root / "reports" / self.scale
        self.kept_cards = self.report / "results" / "models.json"
        self.kept_roles = self.report / "results" / "roles.json"

    def data_manifest(self, data: str) -> Path:
        return self.manifest(f"data_{data}")

    def weights_manifest(self, model: str) -> Path:
        return self.manifest(f"weights_{model}")

    def weights(self, model: str) -> Path:
        return self.outputs / "models" / f"{model}.safetensors"

    def stats(self, model: str) -> Path:
        return self.outputs / "stats" / f"{model}.safetensors"

    def results(self, method: str) -> Path:
        return (self.report if self.kept else self.outputs) / "results" / f"{method}.parquet"

    def costs(self, method: str) -> Path:
        return (self.report if self.kept else self.outputs) / "costs" / f"{method}.parquet"

    def manifest(self, name: str) -> Path:
        return self.outputs / "manifests" / f"{name}.json"

    def method_manifest(self, method: str) -> Path:
        return self.outputs / "methods" / f"{method}.json"

    def score(self, model: str) -> Path:
        return self.outputs / "models" / "scores" / f"{model}.safetensors"

    def own_method(self, method: str) -> Path:
        return self.root / "methods" / f"{method}.py"


def find_root(start: Path) -> Path:
    """The study's folder, also from that of a notebook, where Jupyter starts its kernel."""
    if (start / "params.yaml").exists() or "notebooks" not in start.resolve().parts:
        return start
    return next((up for up in start.resolve().parents if (up / "params.yaml").exists()), start)
