"""Neuro-modulated Hebbian learning: Tang et al., CVPR 2023."""

from contextlib import ExitStack
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.augment import Normalisation
from shiftlab.methods.core.hebbian import Reduction, hebbian_update
from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Batch
from shiftlab.methods.core.settings import Rate
from shiftlab.methods.core.stem import StemMethod
from shiftlab.schema import Folded


class NHL(StemMethod):
    r"""NHL adapts the first convolution by a soft Hebbian rule, and later layers by entropy.

    $$u_k = w_k \cdot x, \qquad y = \mathrm{softmax}(u / \tau), \qquad
      \Delta w_k = \frac{\eta}{c} \sum_x y_k \, (R\, x - u_k\, w_k)$$

    $x$ runs over every receptive field in the batch, $\eta$ is `hebbian_lr`, $R$ is `radius`, and
    `reduction` chooses $c$. The layers in `modulate` then take one step on the mean entropy.
    The scored prediction is made after both updates.
    """

    class Settings(StemMethod.Settings):
        hebbian_lr: Rate = 1e-3
        tau: Annotated[float, Field(ge=1e-6)] = 0.1
        radius: PositiveFloat = 1.0
        reduction: Annotated[Reduction, Folded] = "max_abs"
        anti_hebbian: bool = False
        input_scale: Annotated[Literal["none", "batch", "pixels"], Folded] = "none"

    title = "NHL"

    def start(self) -> None:
        self.layer = self.stem  # the Hebbian layer
        if self.settings.hebbian_lr > 0 and self.layer.groups > 1:
            raise ShiftlabError(
                "The first convolution is grouped, so its filters see different inputs and cannot "
                "compete. Use a model with a dense first convolution, or set hebbian_lr to 0."
            )

    def loss(self, batch: Batch) -> Tensor:
        return entropy(batch.logits).mean()

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        if self.settings.hebbian_lr > 0:
            self.hebbian_step(self.layer_inputs(images))
        return super().step(images, labels)

    @torch.no_grad()
    def hebbian_step(self, x: Tensor) -> None:
        settings = self.settings
        if settings.input_scale == "batch":
            x = F.batch_norm(x, None, None, training=True)
        elif settings.input_scale == "pixels":
            x = Normalisation.of(self.model, x).pixels(x)
        change = hebbian_update(
            self.layer,
            x,
            tau=settings.tau,
            reduction=settings.reduction,
            anti_hebbian=settings.anti_hebbian,
            radius=settings.radius,
        )
        self.layer.weight += settings.hebbian_lr * change
        self.mark_stepped()

    @torch.no_grad()
    def layer_inputs(self, images: Tensor) -> Tensor:
        """The input of the first convolution. The model is run only as far as that layer."""

        def stop(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
            raise _Reached(layer, inputs[0])

        with ExitStack() as hooks:
            for layer in self.model.modules():
                if isinstance(layer, nn.Conv2d):
                    hooks.enter_context(layer.register_forward_pre_hook(stop))
            try:
                self.predict(images)
            except _Reached as reached:
                if reached.layer is self.layer:
                    return reached.x.float()
        raise ShiftlabError(
            f"The first convolution that {type(self.model).__name__} declares is not the first "
            "that it runs. Declare its layers in the order in which they run."
        )


class _Reached(Exception):
    """Ends a forward pass early, at `layer`, whose input was `x`."""

    def __init__(self, layer: nn.Module, x: Tensor) -> None:
        self.layer = layer
        self.x = x
