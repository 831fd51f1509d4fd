"""Runs a private copy of a classifier, and gives both its logits and its features."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.utils.weight_norm import WeightNorm

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core import checks, fast, hooks
from shiftlab.methods.core.batch import Batch, TooFewImages
from shiftlab.methods.core.batchnorm import use_batch_stats
from shiftlab.methods.core.copying import ForbidOriginal, copied
from shiftlab.methods.core.precision import arithmetic, resolve
from shiftlab.methods.core.readout import Head, Readout, guess_head
from shiftlab.methods.core.tracing import trace_head


class Network:
    """Runs a model at one precision. It changes the model, so give it one that was `copied`."""

    def __init__(
        self,
        model: nn.Module,
        precision: str,
        among: Sequence[int] | None = None,
        original: nn.Module | None = None,
    ) -> None:
        """`original` is the model that was copied. The probe checks that it is never run."""
        self.model = model.eval().requires_grad_(False)
        self.head = guess_head(model)
        self.refresh_derived_weights()
        self.device = self.head.weight.device
        self.precision = resolve(precision, self.device)
        self.readout = Readout.plain(len(self.head.weight))
        self.among = tuple(among or ())
        self.checks_on_gpu = True  # checking a batch that is on a GPU makes the host wait
        self.sample: Tensor | None = None  # the images of the probe
        self.recent: Tensor | None = None  # the latest images, which `shiftlab.adapt` keeps

        self._original_tensors: list[Tensor] = []
        if original is not None:
            self._original_tensors = [*original.parameters(), *original.buffers()]
        self._has_convolutions = any(isinstance(layer, nn.Conv2d) for layer in model.modules())
        self._memory_format = torch.contiguous_format
        fast.accelerate(self.model, self.head, self.precision, self.device)
        self._model_hooks = set(hooks.on(self.model))  # any later hook is a method's

    @property
    def probed(self) -> bool:
        return self.sample is not None

    @property
    def classes(self) -> int:
        return self.readout.classes

    def classifier(self, needed_by: str) -> tuple[Tensor, Tensor | None]:
        """The weight and bias that turn features into logits."""
        return self.readout.linear(self.head, needed_by)

    # Copies

    def copy_model(self) -> nn.Module:
        """A copy of the current model, without the hooks that a method has put on it."""
        with hooks.only(self.model, self._model_hooks):
            model = copied(self.model)
        for layer, copied_layer in zip(self.model.modules(), model.modules(), strict=True):
            copied_layer.training = layer.training
        return model

    def with_model(self, model: nn.Module) -> Self:
        """A network like this one that runs `model`, which comes from `copy_model`."""
        head_name = next(name for name, layer in self.model.named_modules() if layer is self.head)
        network = copy.copy(self)
        network.model = model
        network.head = cast(Head, model.get_submodule(head_name))
        return network

    # Modes

    def refresh_derived_weights(self) -> None:
        """Derive the weights that `weight_norm` would derive only in the next pass."""
        for module in self.model.modules():
            for hook in module._forward_pre_hooks.values():
                if isinstance(hook, WeightNorm):
                    hook(module, None)

    def set_modes(self, batch_stats: bool) -> None:
        """Turn dropout off, and have BatchNorm use the batch's statistics or its stored ones."""
        for module in self.model.modules():
            module.training = False
            if isinstance(module, _BatchNorm):
                use_batch_stats(module, batch_stats)

    def arithmetic(self) -> AbstractContextManager[None]:
        """The context for a whole step, the backward pass included."""
        return arithmetic(self.precision, self.device)

    def autocast(self) -> torch.autocast:
        """The context for a forward pass."""
        enabled = self.precision == "bf16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)

    # Inputs

    def admit(self, images: Tensor) -> Tensor:
        """A caller's batch, checked, as float32 on the model's device."""
        checks.check_image_format(images, fewest_dimensions=4 if self._has_convolutions else 2)
        images = images.detach().float()
        if images.is_cpu or self.checks_on_gpu:
            checks.check_image_values(images)
        # A tensor from `inference_mode` cannot take part in a backward pass, but its copy can.
        return images.to(self.device, copy=images.is_inference())

    def admit_labels(self, labels: Any, image_count: int) -> Tensor:
        """A caller's labels, checked, as integers on the model's device."""
        labels = torch.as_tensor(labels)
        checks.check_label_format(labels, image_count)
        labels = labels.long()
        if labels.is_cpu or self.checks_on_gpu:
            checks.check_label_values(labels, self.readout.model_classes)
        return labels.to(self.device, copy=True)

    def label_columns(self, labels: Tensor) -> Tensor:
        """Labels as columns of the logits, which hold only the classes `among` those wanted."""
        if not self.among:
            return labels
        matches = labels[:, None] == labels.new_tensor(self.among)
        return matches.int().argmax(1)

    # Passes

    def probe(self, images: Tensor) -> bool:
        """Run two images to find the head and its readout, and say whether the guess was wrong.

        The head is the layer that the output comes from, which need not be the one declared last.
        """
        guessed_head = self.head
        guessed_readout = self.readout
        sample = images[:2].clone()
        with hooks.only(self.model, self._model_hooks), ForbidOriginal(self._original_tensors):
            self.head, readout = self._trace_in_fastest_format(sample)
        self._original_tensors = []
        fast.accelerate(self.model, self.head, self.precision, self.device)
        if self.among and max(self.among) >= readout.classes:
            raise ShiftlabError(
                f"`among` names class {max(self.among)}, but the model has {readout.classes} "
                "classes. Number them from 0."
            )
        self.readout = replace(readout, among=self.among or None)
        self.sample = sample
        return self.head is not guessed_head or self.readout != guessed_readout

    def _trace_in_fastest_format(self, sample: Tensor) -> tuple[Head, Readout]:
        """Convolutions are faster channels-last, but a model that flattens by `view` fails so."""

        def run() -> Tensor:
            return self._model_output(sample.clone())

        if sample.ndim == 4 and fast.suits_channels_last(self.model):
            self._memory_format = torch.channels_last
        try:
            return trace_head(self.model, run)
        except RuntimeError:
            self._memory_format = torch.contiguous_format
            return trace_head(self.model, run)

    def __call__(
        self, images: Tensor, labels: Tensor | None = None, layers: Sequence[str] = ()
    ) -> Batch:
        """One forward pass. It takes no shortcut that a hook, or one of `layers`, could notice."""
        is_timm_model = type(self.model).__module__.startswith("timm.")
        if layers or not is_timm_model or fast.is_observed(self.model):
            return self._plain_pass(images, labels, layers)
        return self._pass_with_shortcuts(images, labels)

    def _pass_with_shortcuts(self, images: Tensor, labels: Tensor | None) -> Batch:
        from shiftlab.methods.core import shortcuts  # timm takes as long to import as torch

        if type(self.model) not in shortcuts.SLICEABLE:
            return self._plain_pass(images, labels)
        size = shortcuts.slice_size(self.model, self.device)
        with shortcuts.class_token_only(self.model):
            if size is None or size >= len(images):
                return self._plain_pass(images, labels)
            slices = [self._plain_pass(part) for part in images.split(size)]
        logits = torch.cat([part.logits for part in slices])
        features = torch.cat([part.features for part in slices])
        return Batch(images, logits, features, labels)

    def _plain_pass(
        self, images: Tensor, labels: Tensor | None = None, layers: Sequence[str] = ()
    ) -> Batch:
        head_inputs: list[Tensor] = []
        layer_outputs: dict[str, Tensor] = {}

        def keep_input(head: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            head_inputs.append(inputs[0])

        def keep_output(name: str, layer: nn.Module, inputs: object, output: Any) -> None:
            if isinstance(output, tuple):
                output = output[0]
            # This is a copy, because the next layer may overwrite the output in place.
            layer_outputs[name] = output.to(torch.float32, copy=True)

        with ExitStack() as stack:
            stack.enter_context(self.head.register_forward_pre_hook(keep_input))
            for name in layers:
                layer = self.model.get_submodule(name)
                stack.enter_context(layer.register_forward_hook(partial(keep_output, name)))
            output = self._model_output(images)

        model_name = type(self.model).__name__
        if not head_inputs:
            raise ShiftlabError(
                f"{model_name} never calls its classifier, so its features cannot be read. "
                "End its forward pass in a torch.nn.Linear."
            )
        for name in layers:
            if name not in layer_outputs:
                raise ShiftlabError(
                    f"{model_name} never calls its layer '{name}'. Name one that it calls, such "
                    "as a layer inside that one."
                )
        features = self._features(head_inputs[-1].float())
        logits = self.readout.logits(output.float())
        outputs_in_order = {name: layer_outputs[name] for name in layers}
        return Batch(images, logits, features, labels, outputs_in_order)

    def _features(self, head_input: Tensor) -> Tensor:
        """One vector for each image: the mean, if the classifier is applied at every position."""
        if head_input.ndim <= 2:
            return head_input
        if isinstance(self.head, nn.Conv2d):
            head_input = head_input.movedim(1, -1)
        return head_input.flatten(1, -2).mean(1)

    def _model_output(self, images: Tensor) -> Tensor:
        try:
            with self.autocast():
                output = self.model(images.contiguous(memory_format=self._memory_format))
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise TooFewImages(
                "BatchNorm cannot take statistics from this single image: one layer sees a single "
                "value per channel. Use batches of two or more, or set batch_stats to false."
            ) from None
        output = getattr(output, "logits", output)  # as the transformers library wraps them
        if not isinstance(output, Tensor) or output.ndim != 2:
            kind = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output)
            raise ShiftlabError(
                f"{type(self.model).__name__} returns {kind}. Wrap it in a module that returns "
                "one tensor of logits, images × classes."
            )
        return output
