"""Statistics of a model's features on its source data, and the moment file that holds them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from math import comb
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import inputs
from shiftlab.methods.core.layers import find, pooled
from shiftlab.methods.core.maths import bounded
from shiftlab.methods.core.network import Network, TooFewImages, copied, own_modes
from shiftlab.methods.core.parameters import norm_parameters

KIND, VERSION = "moments", 3
ORDERS = 5
CURE = "Compute it again with shiftlab.source_stats, or run `dvc repro`."
LAYER = "layer."  # begins the names of the inner layers' arrays


class LayerStats(NamedTuple):
    """Of an inner layer's pooled output. The deviation has the divisor n − 1."""

    mean: Tensor
    std: Tensor


@dataclass(frozen=True, eq=False)
class SourceStats:
    """What methods know of the source data. f is the raw feature, and h = tanh(standardised f)."""

    moments: Tensor = field(repr=False)  # 5 × D: the mean of h, then central moments 2 to 5
    class_means: Tensor = field(repr=False)  # C × D, of h; zero for a class without images
    raw_moments: Tensor = field(repr=False)  # the same two of f
    raw_class_means: Tensor = field(repr=False)
    covariance: Tensor = field(repr=False)  # D × D, of f, with divisor n − 1
    counts: Tensor = field(repr=False)  # C: the images of each class
    fisher: dict[str, Tensor] = field(repr=False)  # by parameter name; may be empty
    digest: str  # of the model's weights and buffers
    checkpoint: str = ""  # the model's name, for messages
    precision: str = "fp32"
    layers: dict[str, LayerStats] = field(default_factory=dict, repr=False)  # by name
    data: str = ""  # the images' name, for reports
    marks: Tensor | None = field(default=None, repr=False)  # checksums of some of their files
    fed: dict[str, Any] = field(default_factory=dict, repr=False)  # preprocessing and class names

    @property
    def images(self) -> int:
        return int(self.counts.sum())

    def check(self, model: nn.Module, layers: Iterable[str] = ()) -> None:
        """Refuse any model but the one that these statistics describe."""
        if (digest := weights_digest(model)) != self.digest:
            raise ShiftlabError(
                f"These source statistics belong to {self.checkpoint or 'another checkpoint'} "
                f"(weights {self.digest[:12]}), not to this model (weights {digest[:12]}). "
                "Compute them for this model with shiftlab.source_stats."
            )
        inputs.check(self.fed, model, "These source statistics were", "compute them again")
        if missing := [name for name in layers if name not in self.layers]:
            raise ShiftlabError(
                f"These source statistics lack the layer '{missing[0]}'. Compute them with "
                "shiftlab.source_stats(model, batches, layers=Method.inner_layers), or with "
                "`shiftlab stats --method`."
            )

    def among(self, classes: Sequence[int]) -> Self:
        """With the means and counts of these classes alone. The moments stay those of all."""
        if max(classes) >= len(self.counts):
            raise ShiftlabError(
                f"`among` names class {max(classes)}, but the source has {len(self.counts)} "
                "classes. Number them from 0."
            )
        names = ("class_means", "raw_class_means", "counts")
        return replace(self, **{name: getattr(self, name)[list(classes)] for name in names})

    def fingerprint(self) -> str:
        return tensorfile.arrays_digest({"moments": self.moments.numpy()})[:12]

    def save(self, path: str | Path) -> None:
        tensorfile.write(Path(path), KIND, VERSION, *self.contents())

    def contents(self) -> tuple[tensorfile.Arrays, dict[str, Any]]:
        """What its file holds."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        values |= {f"fisher.{name}": value for name, value in values.pop("fisher").items()}
        values |= {LAYER + name: torch.stack(pair) for name, pair in values.pop("layers").items()}
        arrays = {name: v.numpy() for name, v in values.items() if isinstance(v, Tensor)}
        return arrays, {name: value for name, value in values.items() if name not in arrays}

    @classmethod
    def load(cls, path: str | Path) -> Self:
        arrays, info = tensorfile.read(Path(path), KIND, VERSION, CURE)
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        names = [name for name in tensors if name.startswith("fisher.")]
        fisher = {name.removeprefix("fisher."): tensors.pop(name) for name in names}
        names = [name for name in tensors if name.startswith(LAYER)]
        layers = {name.removeprefix(LAYER): LayerStats(*tensors.pop(name)) for name in names}
        values: dict[str, Any] = {**tensors, **info, "fisher": fisher, "layers": layers}
        try:
            return cls(**values)
        except TypeError as error:
            raise ShiftlabError(f"{path} does not hold source statistics. {CURE}") from error


def weights_digest(model: nn.Module) -> str:
    """SHA-256 of the state dict, whatever its device and memory layout."""
    state = {name: v for name, v in model.state_dict().items() if isinstance(v, Tensor)}
    arrays = {
        name: (value.float() if value.is_floating_point() else value).cpu().numpy()
        for name, value in state.items()
    }
    return tensorfile.arrays_digest(arrays)


def source_stats(
    model: nn.Module,
    batches: Iterable[tuple[Tensor, Tensor]],
    *,
    fisher_images: int = 2000,
    precision: str = "fp32",
    checkpoint: str = "",
    data: str = "",
    layers: Iterable[str] = (),
) -> SourceStats:
    """Pass once over `batches` of (images, labels), in memory that does not grow with them.

    EATA's Fisher information comes from the first `fisher_images` images, which cost a backward
    pass each and should be shuffled. `checkpoint` and `data` name the model and the images in the
    file. `layers` names inner layers to describe too, at the cost of a second pass.
    """
    if not isinstance(fisher_images, int) or fisher_images < 0:
        raise ShiftlabError(f"fisher_images is {fisher_images!r}. Give a whole number, 0 or more.")
    with own_modes(), (network := Network(copied(model), precision, original=model)).arithmetic():
        fisher = _Fisher(network, fisher_images)
        raw, squashed = _Sums(covariance=True), _Sums(covariance=False)
        inner = {name: _Sums(covariance=False) for name in find(model, layers)}
        for pair in batches:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ShiftlabError("Each source batch must be a pair. Give (images, labels).")
            images = network.admit(pair[0])
            if not network.probed:
                network.probe(images)
            labels = network.admit_labels(pair[1], len(images))
            features = network(images).features.double()
            raw.add(features, labels, network.classes)
            squashed.add(bounded(features), labels, network.classes)
            # In a pass of their own, so that asking for them changes no other statistic's rounding.
            for name, output in network(images, layers=list(inner)).layers.items() if inner else ():
                inner[name].add(pooled(model, output).double(), labels, network.classes)
            fisher.add(images)
        if not raw.n:
            raise ShiftlabError(
                "The source batches are empty. Give at least one; a generator can be used once."
            )
        if not raw.powers.isfinite().all():
            raise ShiftlabError("The model's features hold NaN or infinity. Check its weights.")
        return SourceStats(
            moments=squashed.moments(),
            class_means=squashed.class_means(),
            raw_moments=raw.moments(),
            raw_class_means=raw.class_means(),
            covariance=raw.covariance(),
            counts=raw.counts.cpu(),
            fisher=fisher.mean(),
            digest=weights_digest(model),
            checkpoint=checkpoint,
            precision=network.precision,
            layers={name: sums.spread() for name, sums in inner.items()},
            data=data,
            fed=inputs.recorded(model),
        )


class _Sums:
    """Float64 power sums, taken about the first batch's mean so that no digits cancel."""

    def __init__(self, covariance: bool) -> None:
        self.n = 0
        self.pairwise = covariance

    def add(self, x: Tensor, labels: Tensor, classes: int) -> None:
        if not self.n:
            width = x.shape[1]
            self.origin = x.mean(0)
            self.powers = x.new_zeros(ORDERS, width)
            self.by_class = x.new_zeros(classes, width)
            self.counts = labels.new_zeros(classes)
            self.products = x.new_zeros((width, width) if self.pairwise else 0)
        self.n += len(x)
        self.counts.index_add_(0, labels, torch.ones_like(labels))
        self.by_class.index_put_((labels,), x, accumulate=True)  # deterministic on a GPU too
        x = x - self.origin
        self.powers += x.expand(ORDERS, -1, -1).cumprod(0).sum(1)
        if self.pairwise:
            self.products.addmm_(x.T, x)

    def moments(self) -> Tensor:
        about = [torch.ones_like(self.origin), *(self.powers / self.n)]  # E[(x − origin)^j]
        central = [
            torch.stack([comb(k, j) * about[j] * (-about[1]) ** (k - j) for j in range(k + 1)])
            for k in range(2, ORDERS + 1)
        ]
        return torch.stack([self.origin + about[1], *(terms.sum(0) for terms in central)]).cpu()

    def spread(self) -> LayerStats:
        mean, variance = self.moments()[:2]
        return LayerStats(mean, (variance.clamp(min=0) * self.n / max(self.n - 1, 1)).sqrt())

    def class_means(self) -> Tensor:
        return (self.by_class / self.counts.clamp(min=1)[:, None]).cpu()

    def covariance(self) -> Tensor:
        centred = self.products - self.powers[0].outer(self.powers[0]) / self.n
        return (centred / max(self.n - 1, 1)).cpu()


class _Fisher:
    """The mean over batches of the squared gradient of the loss on the model's own labels."""

    def __init__(self, network: Network, images: int) -> None:
        self.network, self.left, self.batches = network, images, 0
        self.norms = norm_parameters(network.model)
        self.sums = {
            name: torch.zeros_like(v, dtype=torch.float64) for name, v in self.norms.items()
        }

    def add(self, images: Tensor) -> None:
        if self.left <= 0 or not self.norms:
            return
        self._switch(on=True)  # as while adapting: BatchNorm uses the batch
        with suppress(TooFewImages):
            logits = self.network(images[: self.left]).logits
            loss = F.cross_entropy(logits, logits.argmax(1))
            gradients = torch.autograd.grad(loss, list(self.norms.values()), materialize_grads=True)
            for total, gradient in zip(self.sums.values(), gradients, strict=True):
                total += gradient.double().square()
            self.batches += 1
        self._switch(on=False)
        self.left -= len(images)

    def mean(self) -> dict[str, Tensor]:
        sums = self.sums if self.batches else {}
        return {name: (total / self.batches).float().cpu() for name, total in sums.items()}

    def _switch(self, on: bool) -> None:
        self.network.set_modes(batch_stats=on)
        for parameter in self.norms.values():
            parameter.requires_grad_(on)
