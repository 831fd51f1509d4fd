"""The base of the methods that give a CNN's first convolution, its stem, a rule of its own."""

import torch
from torch import Tensor, nn

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.method import GradientMethod
from shiftlab.methods.core.parameters import Parameters, first_convolution, select
from shiftlab.methods.core.settings import Clip, Modulate, Optimizer, Rate

# The layers after the stem that follow the gradient, as studies/nhl_defaults.py chose them.
MODULATOR = ("stage1", "stage2")


class StemMethod(GradientMethod):
    """A method that updates the modulator on `loss`, and only then predicts the batch."""

    class Settings(GradientMethod.Settings):
        modulate: Modulate = MODULATOR
        optimizer: Optimizer = "adam"
        lr: Rate = 5e-4
        clip: Clip = None

    updates_first = True

    @property
    def stem(self) -> nn.Conv2d:
        """A CNN's first convolution. A transformer's patch embedding does not count as one."""
        first = first_convolution(self.model)
        convolutions = [layer for layer in self.model.modules() if isinstance(layer, nn.Conv2d)]
        cuts_patches = first.kernel_size == first.stride and first.kernel_size != (1, 1)
        if len(convolutions) == 1 and cuts_patches:
            raise ShiftlabError(
                f"The only convolution of {type(self.model).__name__} cuts the image into patches, "
                f"as in a transformer. {self.title} needs a CNN: use one, or the method 'tent'."
            )
        return first

    def modulated(self) -> Parameters:
        """The parameters that `modulate` names, without the stem's."""
        stem = set(self.stem.parameters())
        try:
            parameters = super().modulated()
        except ShiftlabError:
            if self.settings.modulate != MODULATOR:
                raise
            # The default also serves a CNN that is too shallow for a second stage.
            parameters = select(self.model, ["stage1"], self.head)
        return {name: value for name, value in parameters.items() if value not in stem}

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        if self.trained:
            super().step(images, labels)
        with torch.no_grad():
            return self.predict(images).logits
