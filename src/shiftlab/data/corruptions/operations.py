"""Each corruption's operation, by name.

An operation takes uint8 images (N x H x W x 3), one generator for each image, and its constants.
It returns values on the scale of 0 to 255, which the caller clips and truncates.
"""

from collections.abc import Callable

from numpy.typing import NDArray

from shiftlab.data.corruptions import blur, digital, noise, weather
from shiftlab.data.corruptions.constants import ALL

OPERATIONS: dict[str, Callable[..., NDArray]] = {
    name: operation
    for family in (noise, blur, weather, digital)
    for name, operation in vars(family).items()
    if name in ALL
}
