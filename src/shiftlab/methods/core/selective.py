"""The base of the methods that learn from only some images of a batch."""

from math import log

from torch import Tensor

from shiftlab.methods.core.method import GradientMethod
from shiftlab.methods.core.settings import Clip, Modulate, Rate


class SelectiveMethod(GradientMethod):
    """A gradient method whose filters decide which images enter the loss. All are predicted."""

    class Settings(GradientMethod.Settings):
        """These methods' authors share these defaults for ResNet-50 on ImageNet-C."""

        modulate: Modulate = ("norms",)
        lr: Rate = 2.5e-4
        clip: Clip = None

    @property
    def classes(self) -> int:
        return self.network.classes

    def nats(self, margin: float) -> float:
        """A `margin`, which is a share of the largest possible entropy ln C, in nats."""
        return margin * log(self.classes)

    def tally_filter(self, name: str, passed: Tensor) -> None:
        """Report what share of the stream's images passes the filter `name`."""
        self.tally(f"passed_{name}", passed)

    def passing_rows(self, name: str, passed: Tensor) -> Tensor:
        """Tally a filter's mask, and return the numbers of the rows that passed.

        Finding them waits for the device once, where indexing by the mask would wait every time.
        """
        self.tally_filter(name, passed)
        return passed.nonzero()[:, 0]
