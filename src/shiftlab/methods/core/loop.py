"""The loop that every method runs on: check a batch, step on it, and start afresh at a reset."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import checks, freezing, hooks, layers, saving
from shiftlab.methods.core.batch import Batch
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.copying import copied, named_tensors
from shiftlab.methods.core.moments import SourceStats
from shiftlab.methods.core.network import Network
from shiftlab.methods.core.pace import Pace
from shiftlab.methods.core.precision import own_modes
from shiftlab.methods.core.randomness import all_seeded
from shiftlab.methods.core.readout import Head
from shiftlab.methods.core.settings import MethodSettings
from shiftlab.methods.core.tallies import Tallies
from shiftlab.methods.core.teacher import Teacher


class Method(Tallies, nn.Module):
    """A classifier that adapts while it predicts. Call it like the model that it was made from.

    A state dict holds a method's attributes by name, so renaming one breaks saved models.
    """

    class Settings(MethodSettings):
        pass

    title: ClassVar[str] = "Method"
    needs_stats: ClassVar[bool] = False
    needs_labels: ClassVar[bool] = False
    inner_layers: ClassVar[tuple[str, ...]] = ()  # for `batch.layers` and `stats.layers`

    settings: Any  # an instance of the subclass's own Settings
    stats: SourceStats  # only if `needs_stats`
    source: dict[str, Tensor]  # θ₀: the weights and buffers that a reset returns to

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "title" not in vars(cls):
            cls.title = cls.__name__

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
        self.seed = checks.checked_seed(seed)
        classes = checks.checked_classes(among)
        with own_modes():
            self.model = copied(model)
            self.device = next(self.model.parameters()).device
            with all_seeded(self.seed, 0, self.device):
                self.replace_layers()
            self.model.to(self.device)
            self.network = Network(self.model, self.settings.precision, classes, original=model)
            self.network.checks_on_gpu = False  # a study trusts its batches; `adapt` turns it on
            self._inner_names = layers.find(self.model, self.inner_layers)
            if self.needs_stats:
                self.stats = self._admit_stats(stats, model, classes)
            self.source = {
                name: value.detach().clone() for name, value in named_tensors(self.model)
            }
            self._own_hooks: set[int] = set()
            self._begin_stream()

    # What a method overrides

    def replace_layers(self) -> None:
        """Change `self.model`, a private copy. A reset returns to the changed model."""

    def start(self) -> None:
        """Create the method's state. The weights are the source's at this point."""

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        """Adapt to one batch, and return the logits to score."""
        return self.predict(images).logits

    def predict_only(self, images: Tensor) -> Tensor:
        """The logits of images that arrive between two steps, as within a `window`."""
        return self.predict(images).logits

    def freeze_into(self, twin: Network) -> None:
        """Write into `twin`, a copy of the network, any state that the predictions depend on."""

    # What a method can use, besides the tallies

    @property
    def head(self) -> Head:
        """The final linear layer."""
        return self.network.head

    def predict(self, images: Tensor, labels: Tensor | None = None) -> Batch:
        """One forward pass with the current weights."""
        return self.network(images, labels, self._inner_names)

    def apply_head(self, features: Tensor) -> Tensor:
        """The logits that the classifier gives to `features`."""
        weight, bias = self.network.classifier(self.title)
        return F.linear(features, weight, bias)

    def make_teacher(self) -> Teacher:
        """A frozen copy of the current model. Calling the copy on images gives a `Batch`."""
        return Teacher(self.network, self._inner_names)

    def constant(self, value: Any) -> Tensor:
        """`value` as a new float32 tensor on the model's device."""
        return torch.as_tensor(value).detach().to(self.device, torch.float32, copy=True)

    @torch.no_grad()
    def restore(self) -> None:
        """Put the source's weights and buffers back, and touch no other state."""
        for name, value in named_tensors(self.model):
            if name in self.source:
                value.copy_(self.source[name])
        self.network.refresh_derived_weights()

    # What a caller uses

    def forward(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
        with own_modes(), self.network.arithmetic():
            images = self.network.admit(images)
            self._probe(images)
            labels = self._admit_labels(labels, len(images))
            self._stepped = False
            with all_seeded(self.seed, 1 + self._batches_so_far, self.device):
                logits = self._pace.run(
                    images,
                    labels,
                    step=self.step,
                    predict=self.predict_only,
                    restart=self._reset_periodically,
                )
            self._tally_batch()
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

        A BatchNorm layer that used the batch's statistics stores those of `batches`, or else those
        of the latest images.
        """
        if batches is None:
            batches = self._latest_batches()
        with own_modes(), self.network.arithmetic(), torch.no_grad():
            network = self.network.with_model(self.network.copy_model())
            self.freeze_into(network)
            freezing.store_batch_stats(network, batches)
            return freezing.plain_model(network)

    def reset(self) -> None:
        """Become exactly as new: weights, buffers, optimiser, state and random numbers."""
        with own_modes():
            self.restore()
            self._begin_stream()

    # Where a method differs from other modules

    def train(self, mode: bool = True) -> Self:
        """Do nothing: the method sets the mode of each layer, and dropout stays off."""
        return self

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Refuse a `to`, `cuda` or `half` that would change anything. All of them come here."""
        converted = fn(self.constant(0.0))
        if converted.device != self.device or converted.dtype != torch.float32:
            raise ShiftlabError(
                "An adapted model cannot be moved or cast. Move the model before calling adapt, "
                "and use the precision setting for bf16."
            )
        return self

    def state_dict(self, *, prefix: str = "", **options: Any) -> Any:
        """A snapshot. torch's own state dict would share the weights, which go on adapting."""
        state = super().state_dict(prefix=prefix, **options)
        if not options.get("keep_vars"):
            own_keys = [key for key in state if key.startswith(prefix)]
            for key in own_keys:
                state[key] = copy.deepcopy(state[key])
        state[prefix + saving.KEY] = saving.save(self)
        return state

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        with own_modes(), self.network.arithmetic():
            saving.load(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *others)

    # Starting, and starting again

    def _probe(self, images: Tensor) -> None:
        """Probe the network with the first images, and begin again if its head was misjudged.

        A beginning that raised an error is repeated too, so that every batch is refused alike.
        """
        head_was_misjudged = False
        if not self.network.probed:
            head_was_misjudged = self.network.probe(images)
        if head_was_misjudged or not self._begun:
            self._begin_stream()

    def _begin_stream(self) -> None:
        """Create all state anew: the random numbers, the tallies, the pace and the method's own."""
        self._begun = False
        # The generator is on the CPU, so that a seed gives the same numbers on every device.
        self.generator = torch.Generator().manual_seed(self.seed)
        self._clear_tallies()
        needs_context = self.settings.batch_stats and bool(batch_norms(self.model))
        self._pace = Pace.of(self.settings, needs_context)
        if self._pace.reset_every:
            self.count("resets", 0)
        self._start_method()
        self._begun = True

    def _start_method(self) -> None:
        """Run `start`, after removing the hooks that its last run added."""
        hooks.remove(self.model, self._own_hooks)
        other_hooks = set(hooks.on(self.model))
        self.network.set_modes(self.settings.batch_stats)
        with all_seeded(self.seed, self._batches_so_far, self.device):
            self._prepare()
            self.start()
        self._own_hooks = set(hooks.on(self.model)) - other_hooks

    def _prepare(self) -> None:
        """Set up a base class's state before `start`, so that `start` needs no `super()`."""

    def _reset_periodically(self) -> None:
        """The reset of `reset_every`, through which the random numbers and the tallies go on."""
        self.restore()
        self._start_method()
        self.count("resets")

    # What a caller gives

    def _admit_stats(
        self, stats: SourceStats | None, model: nn.Module, classes: list[int] | None
    ) -> SourceStats:
        if not isinstance(stats, SourceStats):
            raise ShiftlabError(
                f"{self.title} needs source statistics. Pass "
                "stats=shiftlab.source_stats(model, batches) or SourceStats.load(path)."
            )
        stats.check(model, layers.find(model, self.inner_layers))
        return stats.among(classes) if classes else stats

    def _admit_labels(self, labels: Tensor | None, image_count: int) -> Tensor | None:
        if labels is None:
            if self.needs_labels:
                raise ShiftlabError(
                    f"{self.title} learns from labels. Call it as adapted(images, labels)."
                )
            return None
        if not self.needs_labels:
            raise ShiftlabError(f"{self.title} adapts without labels. Call it as adapted(images).")
        labels = self.network.admit_labels(labels, image_count)
        return self.network.label_columns(labels)

    def _latest_batches(self) -> list[Tensor]:
        """The latest images as one batch, or no batch if none has been kept since the reset."""
        images = self.network.recent
        if images is None:
            images = self._pace.images
        if images is None or self._batches_so_far == 0:
            return []
        return [images]
