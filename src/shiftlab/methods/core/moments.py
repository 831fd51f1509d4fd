"""Statistics of a model's features on its source data, and the moment file that holds them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import inputs

KIND = "moments"
VERSION = 3
ORDERS = 5  # how many moments are kept
CURE = "Compute it again with shiftlab.source_stats, or run `dvc repro`."
FISHER = "fisher."  # begins the names of the Fisher information's arrays
LAYER = "layer."  # begins the names of the inner layers' arrays


class LayerStats(NamedTuple):
    """The statistics of an inner layer's pooled output. The deviation has the divisor n − 1."""

    mean: Tensor
    std: Tensor


@dataclass(frozen=True, eq=False)
class SourceStats:
    """What methods know of the source data. f is the raw feature, and h = tanh(standardised f)."""

    moments: Tensor = field(repr=False)  # 5 × D: the mean of h, then its central moments 2 to 5
    class_means: Tensor = field(repr=False)  # C × D, of h; zero for a class without images
    raw_moments: Tensor = field(repr=False)  # 5 × D: the mean of f, then its central moments
    raw_class_means: Tensor = field(repr=False)  # C × D, of f
    covariance: Tensor = field(repr=False)  # D × D, of f, with divisor n − 1
    counts: Tensor = field(repr=False)  # C: the images of each class
    fisher: dict[str, Tensor] = field(repr=False)  # by parameter name; may be empty
    digest: str  # of the model's weights and buffers
    checkpoint: str = ""  # the model's name, for messages
    precision: str = "fp32"
    layers: dict[str, LayerStats] = field(default_factory=dict, repr=False)  # by name
    data: str = ""  # the images' name, for reports
    marks: Tensor | None = field(default=None, repr=False)  # checksums of some source files
    fed: dict[str, Any] = field(default_factory=dict, repr=False)  # preprocessing and class names

    @property
    def images(self) -> int:
        return int(self.counts.sum())

    def check(self, model: nn.Module, layers: Iterable[str] = ()) -> None:
        """Refuse any model but the one that these statistics describe."""
        digest = weights_digest(model)
        if digest != self.digest:
            raise ShiftlabError(
                f"These source statistics belong to {self.checkpoint or 'another checkpoint'} "
                f"(weights {self.digest[:12]}), not to this model (weights {digest[:12]}). "
                "Compute them for this model with shiftlab.source_stats."
            )
        inputs.check(
            self.fed, model, subject="These source statistics were", cure="compute them again"
        )
        for name in layers:
            if name not in self.layers:
                raise ShiftlabError(
                    f"These source statistics lack the layer '{name}'. Compute them with "
                    "shiftlab.source_stats(model, batches, layers=Method.inner_layers), or with "
                    "`shiftlab stats --method`."
                )

    def among(self, classes: Sequence[int]) -> Self:
        """A copy with the means and counts of `classes` alone. Its moments still cover all."""
        if max(classes) >= len(self.counts):
            raise ShiftlabError(
                f"`among` names class {max(classes)}, but the source has {len(self.counts)} "
                "classes. Number them from 0."
            )
        rows = list(classes)
        return replace(
            self,
            class_means=self.class_means[rows],
            raw_class_means=self.raw_class_means[rows],
            counts=self.counts[rows],
        )

    def fingerprint(self) -> str:
        """A short digest of the moments, which tells one set of statistics from another."""
        return tensorfile.arrays_digest({"moments": self.moments.numpy()})[:12]

    def contents(self) -> tuple[tensorfile.Arrays, dict[str, Any]]:
        """The arrays and the metadata of the moment file."""
        arrays = {}
        info = {}
        for entry in fields(self):
            value = getattr(self, entry.name)
            if isinstance(value, Tensor):
                arrays[entry.name] = value.numpy()
            elif entry.name not in ("fisher", "layers"):
                info[entry.name] = value
        for name, fisher in self.fisher.items():
            arrays[FISHER + name] = fisher.numpy()
        for name, (mean, std) in self.layers.items():
            arrays[LAYER + name] = torch.stack([mean, std]).numpy()
        return arrays, info

    def save(self, path: str | Path) -> None:
        arrays, info = self.contents()
        tensorfile.write(Path(path), KIND, VERSION, arrays, info)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        arrays, info = tensorfile.read(Path(path), KIND, VERSION, CURE)
        tensors = {}
        fisher = {}
        layers = {}
        for name, array in arrays.items():
            tensor = torch.from_numpy(array)
            if name.startswith(FISHER):
                fisher[name.removeprefix(FISHER)] = tensor
            elif name.startswith(LAYER):
                layers[name.removeprefix(LAYER)] = LayerStats(*tensor)
            else:
                tensors[name] = tensor
        values: dict[str, Any] = {**tensors, **info, "fisher": fisher, "layers": layers}
        try:
            return cls(**values)
        except TypeError as error:
            raise ShiftlabError(f"{path} does not hold source statistics. {CURE}") from error


def weights_digest(model: nn.Module) -> str:
    """The SHA-256 of the model's state dict, whatever its device and memory layout."""
    arrays = {}
    for name, value in model.state_dict().items():
        if not isinstance(value, Tensor):
            continue
        if value.is_floating_point():
            value = value.float()
        arrays[name] = value.cpu().numpy()
    return tensorfile.arrays_digest(arrays)
