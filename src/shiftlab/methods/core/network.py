"""A private copy of a classifier that gives both its logits and its features."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import fast
from shiftlab.methods.core.precision import arithmetic, resolve

Head = nn.Linear | nn.Conv2d


class TooFewImages(ShiftlabError):
    """BatchNorm was asked for the statistics of a single value."""


@dataclass(frozen=True)
class Batch:
    """One forward pass. Logits and features are float32 at every precision."""

    images: Tensor  # as the model takes them: normalised
    logits: Tensor  # z, B × C
    features: Tensor  # f, B × D: the input of the classifier
    labels: Tensor | None = None  # only for a method that declares `needs_labels`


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


class Network:
    """Owns the copy, frozen and in evaluation mode, and runs it at one precision."""

    def __init__(self, model: nn.Module, precision: str) -> None:
        if not isinstance(model, nn.Module):
            raise ShiftlabError(f"The model is a {type(model).__name__}. Give a torch.nn.Module.")
        guess_head(model)
        self.model = copy.deepcopy(model).float().eval().requires_grad_(False)
        self.head = guess_head(self.model)
        self.device = self.head.weight.device
        self.precision = resolve(precision, self.device)
        self.probed = False
        self._convolves = any(isinstance(m, nn.Conv2d) for m in self.model.modules())
        self._layout = torch.contiguous_format
        self._slice = fast.slice_size(self.model, self.device)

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
        # Checked where the images are, so a batch that comes from the host stalls no GPU.
        if not torch.stack([images.amin(), images.amax()]).isfinite().all():
            raise ShiftlabError(
                "The batch holds NaN or infinity, so it was not used. Check how its images are "
                "loaded and normalised."
            )
        return images.to(self.device, copy=images.is_inference())

    def admit_labels(self, labels: Any, images: int) -> Tensor:
        labels = torch.as_tensor(labels)
        classes = len(self.head.weight)
        if labels.shape != (images,) or labels.is_floating_point():
            raise ShiftlabError(
                f"The labels are {labels.dtype} of shape {tuple(labels.shape)}, for {images} "
                "images. Give one whole class number for each image."
            )
        labels = labels.long()
        if labels.min() < 0 or labels.max() >= classes:
            raise ShiftlabError(
                f"The labels run from {int(labels.min())} to {int(labels.max())}, but the model "
                f"has {classes} classes. Number them from 0 to {classes - 1}."
            )
        return labels.to(self.device, copy=True)

    def probe(self, images: Tensor) -> bool:
        """Learn from two images what structure cannot tell. True if the head was misjudged.

        The head is the linear layer that runs last, which need not be the one declared last.
        Convolutions are faster channels-last, but a model that flattens by `view` cannot be.
        """
        called: list[nn.Linear] = []
        linears = [m for m in self.model.modules() if isinstance(m, nn.Linear)]
        hooks = [m.register_forward_pre_hook(lambda m, _: called.append(m)) for m in linears]
        try:
            with torch.no_grad():
                if self._convolves and images.ndim == 4:
                    self._layout = torch.channels_last
                try:
                    self._logits(images[:2])
                except RuntimeError:
                    self._layout = torch.contiguous_format
                    self._logits(images[:2])
        finally:
            for hook in hooks:
                hook.remove()
        guess = self.head
        if called and not (hasattr(self.model, "get_classifier") and guess in called):
            self.head = called[-1] if isinstance(guess, nn.Linear) else guess
        fast.accelerate(self.model, self.head, self.precision, self.device)
        self.probed = True
        return self.head is not guess

    def __call__(self, images: Tensor, labels: Tensor | None = None) -> Batch:
        if not 0 < self._slice < len(images):
            return Batch(images, *self._pass(images), labels)
        logits, features = zip(*map(self._pass, images.split(self._slice)), strict=True)
        return Batch(images, torch.cat(logits), torch.cat(features), labels)

    def _pass(self, images: Tensor) -> tuple[Tensor, Tensor]:
        seen: list[Tensor] = []
        with self.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            logits = self._logits(images)
        if not seen:
            raise ShiftlabError(
                f"{type(self.model).__name__} never calls its classifier, so its features cannot "
                "be read. End its forward pass in a torch.nn.Linear."
            )
        features = seen[-1].float()
        if features.ndim > 2:  # a classifier that is applied at every position
            features = features.movedim(1, -1) if isinstance(self.head, nn.Conv2d) else features
            features = features.flatten(1, -2).mean(1)
        return logits.float(), features

    def _logits(self, images: Tensor) -> Tensor:
        try:
            with self.autocast():
                logits: Any = self.model(images.contiguous(memory_format=self._layout))
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise TooFewImages(
                "BatchNorm cannot take statistics from this single image: one layer sees a single "
                "value per channel. Use batches of two or more, or set batch_stats to false."
            ) from None
        if not isinstance(logits, Tensor) or logits.ndim != 2:
            found = f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(logits)
            raise ShiftlabError(
                f"{type(self.model).__name__} returns {found}. Wrap it in a module that returns "
                "one tensor of logits, images × classes."
            )
        return logits


def guess_head(model: nn.Module) -> Head:
    """timm names its classifier; otherwise take the last linear layer until `probe` knows."""
    within = model
    if callable(named := getattr(model, "get_classifier", None)):
        within = named()
        within = within[0] if isinstance(within, tuple) else within  # distilled: the class head
    for kind in (nn.Linear, nn.Conv2d):
        layers: list[Any] = [module for module in within.modules() if isinstance(module, kind)]
        if layers and all(size == 1 for size in layers[-1].weight.shape[2:]):
            return layers[-1]
    raise ShiftlabError(
        f"{type(model).__name__} has no classifier. Give a model that ends in a torch.nn.Linear."
    )
