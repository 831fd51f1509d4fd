"""What EATA and its successors share: their optimiser, and a loss on some images of a batch."""

from math import log

from torch import Tensor

from shiftlab.methods.core.method import GradientMethod
from shiftlab.methods.core.settings import Clip, Modulate, Rate


class SelectiveMethod(GradientMethod):
    """A gradient method whose filters decide which images enter the loss. All are predicted."""

    class Settings(GradientMethod.Settings):
        """The defaults are those of the four papers for ResNet-50 on ImageNet-C."""

        modulate: Modulate = ("norms",)
        lr: Rate = 2.5e-4
        clip: Clip = None

    @property
    def classes(self) -> int:
        return self.network.classes

    def nats(self, margin: float) -> float:
        """An entropy given as a share of the largest possible one, ln C."""
        return margin * log(self.classes)

    def passed(self, name: str, mask: Tensor) -> Tensor:
        """`mask`, after noting for the diagnostics what share of the batch it keeps."""
        self.tally(f"passed_{name}", mask)
        return mask

    def chosen(self, name: str, mask: Tensor) -> Tensor:
        """`passed`, as row numbers. Finding them waits for the device once, where indexing by the
        mask would wait every time."""
        return self.passed(name, mask).nonzero()[:, 0]
