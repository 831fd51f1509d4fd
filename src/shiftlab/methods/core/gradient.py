"""The base of every method that steps an optimiser on a loss."""

import warnings
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.batch import Batch
from shiftlab.methods.core.loop import Method
from shiftlab.methods.core.parameters import Parameters, select
from shiftlab.methods.core.settings import GradientSettings

# One of a torch optimiser's groups. It has `params`, and may set `lr` or any other option.
ParameterGroup = dict[str, Any]


class GradientMethod(Method):
    """A method that predicts a batch, then takes one optimiser step on `loss` of that pass."""

    class Settings(GradientSettings, Method.Settings):
        pass

    updates_first: ClassVar[bool] = False  # whether it scores a batch after learning from it
    trained: Parameters  # what the optimiser moves of the model, by name; the rest is frozen
    optimizer: torch.optim.Optimizer

    def __init__(self, model: nn.Module, **arguments: Any) -> None:
        super().__init__(model, **arguments)
        resets_after_every_step = self._pace.reset_every == 1 and self._pace.steps == 1
        if resets_after_every_step and not self.updates_first:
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

    def parameter_groups(self) -> list[ParameterGroup]:
        """The optimiser's groups. By default there is one, of the modulated parameters."""
        return [{"params": list(self.modulated().values())}]

    # What a method can use

    def modulated(self) -> Parameters:
        """The parameters that the `modulate` setting names."""
        return select(self.model, self.settings.modulate, self.head)

    def add_parameter(self, value: Any, **options: Any) -> nn.Parameter:
        """Give the optimiser a parameter outside the model, perhaps with its own `lr`.

        Call this in `start`, since a reset makes a new optimiser.
        """
        parameter = nn.Parameter(self.constant(value))
        self.optimizer.add_param_group({"params": [parameter], **options})
        return parameter

    def update(self, loss: Tensor | None) -> None:
        """Take one optimiser step on `loss`, unless it is None or no parameter adapts."""
        if loss is not None and self._optimised_parameters():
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
        for parameter in self.trained.values():  # a method may have put in its own optimiser
            parameter.grad = None
        loss.backward()

    def descend(self) -> None:
        """Clip the current gradients, and let the optimiser apply them."""
        if self.settings.clip is not None:
            nn.utils.clip_grad_norm_(self._optimised_parameters(), self.settings.clip, foreach=True)
        self.optimizer.step()
        self.mark_stepped()

    # The optimiser

    def _optimised_parameters(self) -> list[Tensor]:
        """The model's trained parameters, then any others that the optimiser holds."""
        parameters: list[Tensor] = list(self.trained.values())
        for group in self.optimizer.param_groups:
            parameters.extend(group["params"])
        return list(dict.fromkeys(parameters))

    def _prepare(self) -> None:
        # A group may give its parameters as a generator, and they are read twice.
        groups = [{**group, "params": list(group["params"])} for group in self.parameter_groups()]
        self.trained = _train_only(self.model, groups)
        self.optimizer = _make_optimizer(groups, self.settings)


def _train_only(model: nn.Module, groups: list[ParameterGroup]) -> Parameters:
    """Unfreeze and return the model's parameters that are in `groups`. Freeze the others."""
    members = set()
    for group in groups:
        members.update(group["params"])
    trained = {}
    for name, parameter in model.named_parameters():
        parameter.grad = None
        parameter.requires_grad_(parameter in members)
        if parameter.requires_grad:
            trained[name] = parameter
    return trained


def _make_optimizer(
    groups: list[ParameterGroup], settings: GradientSettings
) -> torch.optim.Optimizer:
    if settings.optimizer == "adam":
        return torch.optim.Adam(groups, settings.lr, betas=(settings.momentum, 0.999), foreach=True)
    return torch.optim.SGD(groups, settings.lr, momentum=settings.momentum, foreach=True)
