"""A private copy of a classifier that gives both its logits and its features."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.weight_norm import WeightNorm
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import fast, hooks
from shiftlab.methods.core.precision import arithmetic, resolve
from shiftlab.methods.core.readout import Readout, guess_head, trace_head

# The libraries' modules that quantised layers and weights come from.
_QUANTISED = r"torch\.ao\..*quantized|torchao\b|bitsandbytes\b|optimum\.quanto\b"


class TooFewImages(ShiftlabError):
    """A statistic of the batch was asked of a single value."""


@dataclass(frozen=True)
class Batch:
    """One forward pass. All but the images are float32 at every precision."""

    images: Tensor  # as the model takes them: normalised
    logits: Tensor  # z, B × C
    features: Tensor  # f, B × D: the input of the classifier
    labels: Tensor | None = None  # only for a method that declares `needs_labels`
    layers: Mapping[str, Tensor] = field(default_factory=dict)  # the outputs of `inner_layers`


@contextmanager
def own_modes() -> Iterator[None]:
    """Set aside the caller's `no_grad`, `inference_mode` and `autocast`."""
    on_gpu = torch.is_autocast_enabled("cuda")
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda" if on_gpu else "cpu", enabled=False),
    ):
        yield


def copied(model: nn.Module) -> nn.Module:
    """A frozen float32 copy, in evaluation mode."""
    if not isinstance(model, nn.Module):
        raise ShiftlabError(f"The model is a {type(model).__name__}. Give a torch.nn.Module.")
    if any(isinstance(m, torch.jit.ScriptModule) and m.state_dict() for m in model.modules()):
        raise ShiftlabError(
            "The model is compiled to TorchScript, which hides its layers. Build the network in "
            "Python, and load this one's state_dict() into it."
        )
    for part in chain(model.modules(), model.parameters()):
        if re.match(_QUANTISED, type(part).__module__):
            raise ShiftlabError(
                f"The model has a quantised {type(part).__name__}, which no method can read or "
                "take a gradient through. Give the float model that it was made from."
            )
    if any(parameter.device.type == "mps" for parameter in model.parameters()):
        raise ShiftlabError(
            "The model is on Apple's GPU (mps), which lacks the float64 that shiftlab needs. "
            "Move it to the CPU with model.cpu()."
        )
    guess_head(model)
    # A weight that a layer derives, as under `weight_norm`, is no leaf and cannot copy itself.
    held = (value for module in model.modules() for value in vars(module).values())
    derived = {id(v): v.detach().clone() for v in held if isinstance(v, Tensor) and not v.is_leaf}
    return copy.deepcopy(model, derived).float().eval().requires_grad_(False)


class _Forbidden(TorchFunctionMode):
    """Inside, an operation on one of `tensors` is refused before it runs."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        super().__init__()
        self.ids = set(map(id, tensors))

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not self.ids.isdisjoint(map(id, tree_leaves((args, kwargs)))):
            raise ShiftlabError(
                "A copy of this model still runs the original's layers, as it does when `forward` "
                "is patched with a closure. Override it in a subclass, or wrap the layer."
            )
        return func(*args, **(kwargs or {}))


class Network:
    """Runs a model at one precision. It changes the model, so give it one that was `copied`."""

    def __init__(
        self,
        model: nn.Module,
        precision: str,
        among: Sequence[int] | None = None,
        original: nn.Module | None = None,
    ) -> None:
        self._original = [] if original is None else [*original.parameters(), *original.buffers()]
        self.checks_on_gpu = True  # checking a batch that is on a GPU makes the host wait
        self.model, self.head = model.eval().requires_grad_(False), guess_head(model)
        self.refresh()
        self.device = self.head.weight.device
        self.precision = resolve(precision, self.device)
        self.readout, self.among = Readout.plain(len(self.head.weight)), tuple(among or ())
        self.sample: Tensor | None = None  # the images that it was probed with
        self.recent: Tensor | None = None  # the latest images, which `shiftlab.adapt` keeps
        self._convolves = any(isinstance(m, nn.Conv2d) for m in self.model.modules())
        self._layout = torch.contiguous_format
        fast.accelerate(self.model, self.head, self.precision, self.device)
        self._model_hooks = set(hooks.on(self.model))

    @property
    def probed(self) -> bool:
        return self.sample is not None

    @property
    def classes(self) -> int:
        return self.readout.classes

    def classifier(self, needed_by: str) -> tuple[Tensor, Tensor | None]:
        """The weight and bias that turn features into logits."""
        return self.readout.linear(self.head, needed_by)

    def copy_model(self) -> nn.Module:
        """The model as it is now, without the hooks that a method has put on it."""
        with hooks.only(self.model, self._model_hooks):
            twin = copied(self.model)
        for ours, theirs in zip(self.model.modules(), twin.modules(), strict=True):
            theirs.training = ours.training
        return twin

    def with_model(self, twin: nn.Module) -> Self:
        """This network, with a model from `copy_model` in place of its own."""
        other = copy.copy(self)
        other.model = twin
        other.head = twin.get_submodule(  # type: ignore[assignment]
            next(name for name, module in self.model.named_modules() if module is self.head)
        )
        return other

    def refresh(self) -> None:
        """Derive the weights that `weight_norm` would derive only in the next pass."""
        for module in self.model.modules():
            for hook in module._forward_pre_hooks.values():
                if isinstance(hook, WeightNorm):
                    hook(module, None)

    def set_modes(self, batch_stats: bool) -> None:
        """Dropout off. BatchNorm uses its stored statistics, or else the batch's alone."""
        for module in self.model.modules():
            module.training = False
            if isinstance(module, _BatchNorm):
                module.training = batch_stats
                module.track_running_stats = not batch_stats and module.running_mean is not None

    def arithmetic(self) -> AbstractContextManager[None]:
        """For a whole step, the backward pass included."""
        return arithmetic(self.precision, self.device)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.precision == "bf16", False)

    def admit(self, images: Tensor) -> Tensor:
        """A caller's batch, checked, as float32 on the model's device."""
        if not isinstance(images, Tensor) or not images.is_floating_point():
            kind = images.dtype if isinstance(images, Tensor) else type(images).__name__
            raise ShiftlabError(
                f"The images are {kind}. Give a float tensor, normalised as the model expects."
            )
        if images.ndim < (4 if self._convolves else 2) or not images.numel():
            raise ShiftlabError(
                f"The batch has shape {tuple(images.shape)}. Give one image or more, as "
                "images × channels × height × width."
            )
        images = images.detach().float()
        checked = images.is_cpu or self.checks_on_gpu
        if checked and not torch.stack([images.amin(), images.amax()]).isfinite().all():
            raise ShiftlabError(
                "The batch holds NaN or infinity, so it was not used. Check how its images are "
                "loaded and normalised."
            )
        return images.to(self.device, copy=images.is_inference())

    def admit_labels(self, labels: Any, images: int) -> Tensor:
        labels = torch.as_tensor(labels)
        classes = max(self.readout.width, 2)
        if labels.shape != (images,) or labels.is_floating_point():
            raise ShiftlabError(
                f"The labels are {labels.dtype} of shape {tuple(labels.shape)}, for {images} "
                "images. Give one whole class number for each image."
            )
        labels = labels.long()
        if (labels.is_cpu or self.checks_on_gpu) and ((labels < 0) | (labels >= classes)).any():
            raise ShiftlabError(
                f"The labels run from {int(labels.min())} to {int(labels.max())}, but the model "
                f"has {classes} classes. Number them from 0 to {classes - 1}."
            )
        return labels.to(self.device, copy=True)

    def label_columns(self, labels: Tensor) -> Tensor:
        """Labels as columns of the logits, which hold only the classes `among` those wanted."""
        if not self.among:
            return labels
        return (labels[:, None] == labels.new_tensor(self.among)).int().argmax(1)

    def probe(self, images: Tensor) -> bool:
        """Run two images to find the head and the memory layout. True if the guess was wrong.

        The head is the layer that the output comes from, which need not be the one declared last.
        Convolutions are faster channels-last, but a model that flattens by `view` cannot be.
        """
        guess, expected, sample = self.head, self.readout, images[:2].clone()
        if images.ndim == 4 and fast.suits_channels_last(self.model):
            self._layout = torch.channels_last
        with hooks.only(self.model, self._model_hooks), _Forbidden(self._original):
            try:
                self.head, readout = trace_head(self.model, lambda: self._output(sample.clone()))
            except RuntimeError:
                self._layout = torch.contiguous_format
                self.head, readout = trace_head(self.model, lambda: self._output(sample.clone()))
        self._original = []
        fast.accelerate(self.model, self.head, self.precision, self.device)
        if self.among and max(self.among) >= readout.classes:
            raise ShiftlabError(
                f"`among` names class {max(self.among)}, but the model has {readout.classes} "
                "classes. Number them from 0."
            )
        self.readout, self.sample = replace(readout, among=self.among or None), sample
        return self.head is not guess or self.readout != expected

    def __call__(
        self, images: Tensor, labels: Tensor | None = None, layers: Sequence[str] = ()
    ) -> Batch:
        """One pass. It takes no shortcut if a hook, or one of `layers`, could see it."""
        of_timm = type(self.model).__module__.startswith("timm.")
        if layers or not of_timm or fast.observed(self.model):
            return self._pass(images, labels, layers)
        from shiftlab.methods.core import shortcuts  # timm takes as long to import as torch

        if type(self.model) not in shortcuts.SLICEABLE:
            return self._pass(images, labels)
        size = shortcuts.slice_size(self.model, self.device)
        with shortcuts.class_token_only(self.model):
            if not 0 < size < len(images):
                return self._pass(images, labels)
            parts = [self._pass(part) for part in images.split(size)]
        logits, features = zip(*((part.logits, part.features) for part in parts), strict=True)
        return Batch(images, torch.cat(logits), torch.cat(features), labels)

    def _pass(
        self, images: Tensor, labels: Tensor | None = None, layers: Sequence[str] = ()
    ) -> Batch:
        seen: list[Tensor] = []
        outputs: dict[str, Tensor] = {}

        def keep(name: str, _: nn.Module, __: object, output: Tensor | tuple[Tensor]) -> None:
            first = output[0] if isinstance(output, tuple) else output
            outputs[name] = first.to(torch.float32, copy=True)  # the next layer may overwrite it

        with ExitStack() as stack:
            stack.enter_context(self.head.register_forward_pre_hook(lambda _, x: seen.append(x[0])))
            for name in layers:
                layer = self.model.get_submodule(name)
                stack.enter_context(layer.register_forward_hook(partial(keep, name)))
            output = self._output(images)
        if not seen:
            raise ShiftlabError(
                f"{type(self.model).__name__} never calls its classifier, so its features cannot "
                "be read. End its forward pass in a torch.nn.Linear."
            )
        if silent := [name for name in layers if name not in outputs]:
            raise ShiftlabError(
                f"{type(self.model).__name__} never calls its layer '{silent[0]}'. Name one that "
                "it calls, such as a layer inside that one."
            )
        features = seen[-1].float()
        if features.ndim > 2:  # a classifier that is applied at every position
            features = features.movedim(1, -1) if isinstance(self.head, nn.Conv2d) else features
            features = features.flatten(1, -2).mean(1)
        logits = self.readout.logits(output.float())
        return Batch(images, logits, features, labels, {name: outputs[name] for name in layers})

    def _output(self, images: Tensor) -> Tensor:
        try:
            with self.autocast():
                output: Any = self.model(images.contiguous(memory_format=self._layout))
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise TooFewImages(
                "BatchNorm cannot take statistics from this single image: one layer sees a single "
                "value per channel. Use batches of two or more, or set batch_stats to false."
            ) from None
        output = getattr(output, "logits", output)  # as the transformers library wraps them
        if not isinstance(output, Tensor) or output.ndim != 2:
            found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output)
            raise ShiftlabError(
                f"{type(self.model).__name__} returns {found}. Wrap it in a module that returns "
                "one tensor of logits, images × classes."
            )
        return output
