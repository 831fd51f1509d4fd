"""The loop that every method runs on.

A method overrides only what is new in it:

    replace_layers()        change the model, once, before its weights are noted as the source's
    start()                 create its state; runs when it is made and at every reset
    step(images, labels)    adapt to one batch and return the logits to score
    loss(batch)             what a gradient method minimises; None skips the step
    parameter_groups()      what a gradient method moves
    freeze_into(twin)       write its state into the weights of a copy, for `frozen`
"""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import freezing, hooks, layers, saving
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.network import Batch, Network, copied, own_modes
from shiftlab.methods.core.pace import Pace
from shiftlab.methods.core.parameters import Parameters, select
from shiftlab.methods.core.randomness import all_seeded
from shiftlab.methods.core.readout import Head
from shiftlab.methods.core.settings import GradientSettings, MethodSettings
from shiftlab.methods.core.stats import SourceStats
from shiftlab.methods.core.teacher import Teacher

__all__ = ["Batch", "GradientMethod", "Method"]


class Method(nn.Module):
    """A classifier that adapts while it predicts. Call it like the model that it was made from."""

    class Settings(MethodSettings):
        pass

    title: ClassVar[str] = "Method"
    needs_stats: ClassVar[bool] = False
    needs_labels: ClassVar[bool] = False
    inner_layers: ClassVar[tuple[str, ...]] = ()  # for `batch.layers` and `stats.layers`

    settings: Any  # an instance of the subclass's own Settings
    stats: SourceStats  # only if `needs_stats`

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.title = vars(cls).get("title", cls.__name__)

    def __init__(
        self,
        model: nn.Module,
        *,
        stats: SourceStats | None = None,
        seed: int = 0,
        among: Iterable[int] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.training = False
        self.settings = self.Settings.parse(settings, self.title)
        if not hasattr(seed, "__index__") or not 0 <= seed < 2**63:
            raise ShiftlabError(f"The seed is {seed!r}. Give a whole number from 0 to 2**63 - 1.")
        self.seed, chosen = int(seed), _classes(among)
        with own_modes():
            self.model = copied(model)
            self.device = next(self.model.parameters()).device
            with all_seeded(self.seed, 0, self.device):
                self.replace_layers()
            self.model.to(self.device)
            self.network = Network(self.model, self.settings.precision, chosen, original=model)
            self.network.checks_on_gpu = False  # a study trusts its batches; `adapt` turns it on
            self._inner = layers.find(self.model, self.inner_layers)
            if self.needs_stats:
                if not isinstance(stats, SourceStats):
                    raise ShiftlabError(
                        f"{self.title} needs source statistics. Pass "
                        "stats=shiftlab.source_stats(model, batches) or SourceStats.load(path)."
                    )
                stats.check(model, layers.find(model, self.inner_layers))
                self.stats = stats.among(chosen) if chosen else stats
            self.source = {name: value.detach().clone() for name, value in self._tensors()}  # θ₀
            self._own_hooks: set[int] = set()
            self._begin()

    # What a method overrides

    def replace_layers(self) -> None:
        """Change `self.model`, a private copy. A reset returns to what this leaves."""

    def start(self) -> None:
        """Create the method's state. The weights are the source's when this runs."""

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        """Adapt to one batch, and return the logits to score."""
        return self.predict(images).logits

    def predict_only(self, images: Tensor) -> Tensor:
        """The logits of images that arrive between two steps, as within a `window`."""
        return self.predict(images).logits

    def freeze_into(self, twin: Network) -> None:
        """Write into this copy of the network whatever else the predictions depend on."""

    # What a method can use

    @property
    def head(self) -> Head:
        """The final linear layer."""
        return self.network.head

    def predict(self, images: Tensor, labels: Tensor | None = None) -> Batch:
        """One forward pass with the current weights."""
        return self.network(images, labels, self._inner)

    def apply_head(self, features: Tensor) -> Tensor:
        """The logits that the classifier gives to `features`."""
        return F.linear(features, *self.network.classifier(self.title))

    def make_teacher(self) -> Teacher:
        """A frozen copy of the model as it is now. Call it for a `Batch`."""
        return Teacher(self.network, self._inner)

    def constant(self, value: Any) -> Tensor:
        """`value` as a new float32 tensor on the model's device."""
        return torch.as_tensor(value).detach().to(self.device, torch.float32, copy=True)

    @torch.no_grad()
    def restore(self) -> None:
        """Put the source's weights and buffers back, and touch no other state."""
        for name, value in self._tensors():
            if name in self.source:
                value.copy_(self.source[name])
        self.network.refresh()

    def tally(self, name: str, values: Tensor) -> None:
        """Report the stream's mean of `values`: for a filter's mask, the share that passed."""
        self.count(name, values.detach().sum())
        self._sizes[name] = self._sizes.get(name, 0) + values.numel()

    def count(self, name: str, amount: Tensor | float = 1) -> None:
        """Report a total over the stream. Neither this nor `tally` waits for the device."""
        self._totals[name] = self._totals.get(name, 0) + amount

    def mark_stepped(self) -> None:
        """Note that this batch changed the method's weights or state."""
        self._stepped = True

    # What a caller uses

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        with own_modes(), self.network.arithmetic():
            images = self.network.admit(images)
            self._probe(images)
            labels = self._admit_labels(labels, len(images))
            self._stepped = False
            with all_seeded(self.seed, 1 + self._sizes["stepped"], self.device):
                predict = torch.no_grad()(self.predict_only)
                logits = self._pace.run(images, labels, self.step, predict, self._start_over)
            self.count("stepped", self._stepped)
            self._sizes["stepped"] += 1
            return self.network.readout.output(logits.detach())

    def features(self, images: Tensor) -> Tensor:
        """What the classifier now reads of these images. Nothing is learnt from them."""
        with own_modes(), self.network.arithmetic():
            images = self.network.admit(images)
            self._probe(images)
            with torch.no_grad():
                return self.predict(images).features

    def frozen(self, batches: Iterable[Tensor] | None = None) -> nn.Module:
        """An ordinary copy of the model as it has adapted, which no longer learns.

        Where BatchNorm used the batch's statistics, it stores those of `batches`, or else those of
        the latest images.
        """
        if batches is None:
            latest = self._pace.images if self.network.recent is None else self.network.recent
            batches = [latest] if latest is not None and self._sizes["stepped"] else []
        with own_modes(), self.network.arithmetic(), torch.no_grad():
            twin = self.network.with_model(self.network.copy_model())
            self.freeze_into(twin)
            freezing.store_batch_stats(twin, batches)
            return freezing.plain(twin)

    def reset(self) -> None:
        """Become exactly as new: weights, buffers, optimiser, state and random numbers."""
        with own_modes():
            self.restore()
            self._begin()

    def diagnostics(self) -> dict[str, float]:
        """`stepped`, the share of batches that led to an update, and the method's own tallies."""
        sizes = self._sizes
        return {name: float(n) / max(sizes.get(name, 1), 1) for name, n in self._totals.items()}

    def train(self, mode: bool = True) -> Self:
        """Does nothing: the method sets the mode of each layer, and dropout stays off."""
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        moved = fn(self.constant(0.0))
        if (moved.device, moved.dtype) != (self.device, torch.float32):
            raise ShiftlabError(
                "An adapted model cannot be moved or cast. Move the model before calling adapt, "
                "and use the precision setting for bf16."
            )
        return self

    def state_dict(self, *, prefix: str = "", **options: Any) -> Any:
        """A snapshot. torch's own would share the weights, which go on adapting."""
        state = super().state_dict(prefix=prefix, **options)
        if not options.get("keep_vars"):
            state.update({k: copy.deepcopy(v) for k, v in state.items() if k.startswith(prefix)})
        state[prefix + saving.KEY] = saving.save(self)
        return state

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        with own_modes(), self.network.arithmetic():
            saving.load(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        return chain(self.model.named_parameters(), self.model.named_buffers())

    def _probe(self, images: Tensor) -> None:
        """Probe the network with the first images. If its head was misjudged, start again."""
        if (not self.network.probed and self.network.probe(images)) or not self._begun:
            self._begin()

    def _begin(self) -> None:
        self._begun = False
        # On the CPU, so that a seed gives the same numbers on every device.
        self.generator = torch.Generator().manual_seed(self.seed)
        self._totals: dict[str, Tensor | float] = {"stepped": 0}
        self._sizes = {"stepped": 0}
        in_context = self.settings.batch_stats and bool(batch_norms(self.model))
        self._pace = Pace.of(self.settings, in_context)
        if self._pace.reset_every:
            self.count("resets", 0)
        self._start()
        self._begun = True

    def _start(self) -> None:
        hooks.remove(self.model, self._own_hooks)
        others = hooks.on(self.model).keys()
        self.network.set_modes(self.settings.batch_stats)
        with all_seeded(self.seed, self._sizes["stepped"], self.device):
            self._prepare()
            self.start()
        self._own_hooks = hooks.on(self.model).keys() - others

    def _start_over(self) -> None:
        """A periodic reset. The random numbers and the diagnostics go on."""
        self.restore()
        self._start()
        self.count("resets")

    def _prepare(self) -> None:
        """What a base class sets up before `start`, so that `start` needs no `super()`."""

    def _admit_labels(self, labels: Tensor | None, images: int) -> Tensor | None:
        if self.needs_labels != (labels is not None):
            raise ShiftlabError(
                f"{self.title} learns from labels. Call it as adapted(images, labels)."
                if self.needs_labels
                else f"{self.title} adapts without labels. Call it as adapted(images)."
            )
        if labels is None:
            return None
        return self.network.label_columns(self.network.admit_labels(labels, images))


def _classes(among: Iterable[int] | None) -> list[int] | None:
    if among is None:
        return None
    chosen = list(among)
    if not all(hasattr(each, "__index__") and each >= 0 for each in chosen) or len(set(chosen)) < 2:
        raise ShiftlabError("`among` takes the numbers of two or more classes, counted from 0.")
    return sorted(set(map(int, chosen)))


class GradientMethod(Method):
    """A method that predicts a batch, then takes one optimiser step on `loss` of that pass."""

    class Settings(GradientSettings, Method.Settings):
        pass

    updates_first: ClassVar[bool] = False  # whether it scores a batch after learning from it
    trained: Parameters  # what the optimiser moves of the model, by name; the rest is frozen

    def __init__(self, model: nn.Module, **arguments: Any) -> None:
        super().__init__(model, **arguments)
        if (self._pace.reset_every, self._pace.steps) == (1, 1) and not self.updates_first:
            warnings.warn(
                f"{self.title} scores a batch before it learns from it, so reset_every=1 throws "
                "every update away. Raise `steps` or `reset_every`.",
                stacklevel=3,
            )

    # What a method overrides

    def loss(self, batch: Batch) -> Tensor | None:
        """The number to minimise, or None to skip this batch."""
        raise ShiftlabError(f"{self.title} has no loss. Add `def loss(self, batch)` to it.")

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        batch = self.predict(images, labels)
        self.update(self.loss(batch))
        return batch.logits

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The optimiser's groups. Each has `params`, and may set `lr` or any other option."""
        return [{"params": list(self.modulated().values())}]

    # What a method can use

    def modulated(self) -> Parameters:
        """The parameters that the `modulate` setting names."""
        return select(self.model, self.settings.modulate, self.head)

    def add_parameter(self, value: Any, **options: Any) -> nn.Parameter:
        """In `start`: one more for the optimiser, outside the model, perhaps with its own `lr`."""
        parameter = nn.Parameter(self.constant(value))
        self.optimizer.add_param_group({"params": [parameter], **options})
        return parameter

    def update(self, loss: Tensor | None) -> None:
        """One optimiser step on `loss`; nothing for None."""
        if loss is not None and self._moving():
            self.backward(loss)
            self.descend()

    def backward(self, loss: Tensor) -> None:
        """Replace the `grad` of the trained parameters by the gradient of `loss`."""
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise ShiftlabError(
                f"{self.title}'s loss must be one number that depends on the adapted parameters. "
                "Compute it from batch.logits or batch.features, and end with .mean()."
            )
        self.optimizer.zero_grad()
        for parameter in self.trained.values():
            parameter.grad = None
        loss.backward()

    def descend(self) -> None:
        """Clip the current gradients, and let the optimiser apply them."""
        if self.settings.clip is not None:
            nn.utils.clip_grad_norm_(self._moving(), self.settings.clip, foreach=True)
        self.optimizer.step()
        self.mark_stepped()

    def _moving(self) -> list[Tensor]:
        groups = (value for group in self.optimizer.param_groups for value in group["params"])
        return list(dict.fromkeys([*self.trained.values(), *groups]))

    def _prepare(self) -> None:
        groups = [{**group, "params": list(group["params"])} for group in self.parameter_groups()]
        chosen = {parameter for group in groups for parameter in group["params"]}
        self.trained = {}
        for name, parameter in self.model.named_parameters():
            parameter.grad = None
            if parameter.requires_grad_(parameter in chosen).requires_grad:
                self.trained[name] = parameter
        lr, momentum = self.settings.lr, self.settings.momentum
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.Adam(groups, lr, betas=(momentum, 0.999), foreach=True)
            if self.settings.optimizer == "adam"
            else torch.optim.SGD(groups, lr, momentum, foreach=True)
        )
