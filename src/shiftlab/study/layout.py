"""Where a study keeps things."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Layout:
    root: Path
    scale: str

    @property
    def store(self) -> Path:
        """Finished work, by content. DVC and git ignore it."""
        return self.root / Path(os.environ.get("SHIFTLAB_STORE") or ".store").expanduser()

    @property
    def downloads(self) -> Path:
        return self.root / Path(os.environ.get("SHIFTLAB_DATA") or "~/shiftlab-data").expanduser()

    @property
    def outputs(self) -> Path:
        return self.root / "data" / self.scale

    @property
    def report(self) -> Path:
        return self.root / "reports" / self.scale

    def data_manifest(self, data: str) -> Path:
        return self.outputs / "manifests" / f"data_{data}.json"

    def weights_manifest(self, model: str) -> Path:
        return self.outputs / "manifests" / f"weights_{model}.json"

    def weights(self, model: str) -> Path:
        return self.outputs / "models" / f"{model}.safetensors"

    def stats(self, model: str) -> Path:
        return self.outputs / "stats" / f"{model}.safetensors"

    def results(self, method: str) -> Path:
        return self.outputs / "results" / f"{method}.parquet"

    def costs(self, method: str) -> Path:
        return self.outputs / "costs" / f"{method}.parquet"

    def own_method(self, method: str) -> Path:
        return self.root / "methods" / f"{method}.py"
