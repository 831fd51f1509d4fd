"""Dynamic unsupervised adaptation: Mirza et al., CVPR 2022."""

from pydantic import PositiveInt
from torch import Tensor

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.augment import Normalisation, turned_crops
from shiftlab.methods.core.batchnorm import batch_norms, stores_stats
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.settings import TwoOrMore


def momentum(i: int) -> float:
    """m_i: the weight of the i-th image's statistics, counting from 1."""
    return 0.1 * 0.94**i + 0.005


class DUA(Method):
    r"""DUA moves BatchNorm's stored statistics towards those of the first few target images.

    $$\mu \leftarrow (1 - m_i)\, \mu + m_i\, \mu_i, \qquad m_i = 0.1 \cdot 0.94^i + 0.005$$

    $\mu_i$ is the mean over `copies` cropped, mirrored and turned copies of image $i$, and the
    variance moves alike. After `images` images the model is fixed. No gradient is taken.
    """

    class Settings(Method.Settings):
        images: PositiveInt = 80
        copies: TwoOrMore = 64
        flip: bool = True
        crop: PositiveInt | None = None

    title = "DUA"

    def start(self) -> None:
        self.seen = 0  # the images that have moved the statistics
        layers = batch_norms(self.model, needed_by=self.title)
        if self.settings.batch_stats or not any(stores_stats(layer) for layer in layers):
            raise ShiftlabError(
                "DUA predicts with BatchNorm's stored statistics. Leave batch_stats off and use a "
                "model that keeps them, or use the method 'norm'."
            )

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        remaining = self.settings.images - self.seen
        if remaining > 0:
            normalisation = Normalisation.of(self.model, images)
            for pixels in normalisation.pixels(images[:remaining]):
                copies = normalisation.inputs(self.copies(pixels))
                self.update_statistics(copies)
        return self.predict(images).logits

    def copies(self, pixels: Tensor) -> Tensor:
        """A batch of cropped, mirrored and turned copies of one image."""
        copies, _ = turned_crops(
            pixels,
            self.settings.copies,
            flip=self.settings.flip,
            generator=self.generator,
            side=self.settings.crop,
        )
        return copies

    def update_statistics(self, copies: Tensor) -> None:
        """Let BatchNorm move its stored statistics, as in training, on one image's copies."""
        for layer in batch_norms(self.model):
            layer.training = True
            layer.momentum = momentum(self.seen + 1)
        try:
            self.predict(copies)
        finally:
            self.network.set_modes(batch_stats=False)
        self.seen += 1
        self.mark_stepped()
