"""Dynamic unsupervised adaptation: Mirza et al., CVPR 2022."""

from typing import Annotated

from pydantic import Field, PositiveInt
from torch import Tensor

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.augment import Normalisation, turned_crops
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method


def momentum(i: int) -> float:
    """The weight of the i-th image's statistics, counting from 1."""
    return 0.1 * 0.94**i + 0.005


class DUA(Method):
    r"""DUA moves BatchNorm's stored statistics towards those of the first few target images.

    $$\mu \leftarrow (1 - m_i)\, \mu + m_i\, \mu_i, \qquad m_i = 0.1 \cdot 0.94^i + 0.005$$

    $\mu_i$ is the mean over `copies` cropped, mirrored and turned copies of image $i$, and the
    variance moves alike. After `images` images the model is fixed. No gradient is taken.
    """

    class Settings(Method.Settings):
        images: PositiveInt = 80
        copies: Annotated[int, Field(ge=2)] = 64
        flip: bool = True
        crop: PositiveInt | None = None

    title = "DUA"

    def start(self) -> None:
        self.seen = 0
        layers = batch_norms(self.model, self.title)
        if self.settings.batch_stats or all(layer.running_mean is None for layer in layers):
            raise ShiftlabError(
                "DUA predicts with BatchNorm's stored statistics. Leave batch_stats off and use a "
                "model that keeps them, or use the method 'norm'."
            )

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        if wanted := self.settings.images - self.seen:
            scale = Normalisation.of(self.model, images)
            for pixels in scale.pixels(images[:wanted]):
                self.absorb(pixels, scale)
        return self.predict(images).logits

    def absorb(self, pixels: Tensor, scale: Normalisation) -> None:
        """Fold one image into the stored statistics."""
        settings = self.settings
        copies, _ = turned_crops(
            pixels,
            settings.copies,
            flip=settings.flip,
            generator=self.generator,
            side=settings.crop,
        )
        for layer in batch_norms(self.model):
            layer.training, layer.momentum = True, momentum(self.seen + 1)
        try:
            self.predict(scale.inputs(copies))
        finally:
            self.network.set_modes(batch_stats=False)
        self.seen += 1
        self.mark_stepped()
