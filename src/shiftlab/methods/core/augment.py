"""Views of test images. Every draw comes from the method's own generator, which is on the CPU.

torchvision is imported where it is used, since it takes as long to import as torch.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError


@dataclass(frozen=True)
class Normalisation:
    """The map between a model's inputs and pixels in [0, 1]."""

    mean: Tensor
    std: Tensor

    @classmethod
    def of(cls, model: nn.Module, images: Tensor) -> Self:
        """As `model.pretrained_cfg` records it. Without one, `images` span black to white."""
        record = getattr(model, "pretrained_cfg", None) or {}
        if len(record.get("mean", ())) == len(record.get("std", ())) == images.shape[1]:
            mean, std = (images.new_tensor(record[key]).view(-1, 1, 1) for key in ("mean", "std"))
            return cls(mean, std)
        black = images.amin(dim=(0, 2, 3)).view(-1, 1, 1)
        span = (images.amax(dim=(0, 2, 3)).view(-1, 1, 1) - black).clamp(min=1e-6)
        return cls(-black / span, 1 / span)

    def pixels(self, inputs: Tensor) -> Tensor:
        return inputs * self.std + self.mean

    def inputs(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std


def turned_crops(
    pixels: Tensor, copies: int, *, flip: bool, generator: Generator, side: int | None = None
) -> tuple[Tensor, Tensor]:
    """Copies of one C × H × W image, and the number of anticlockwise quarter turns given to each.

    A copy is a random square of the image padded with 4 black pixels, perhaps mirrored, then
    turned. The square's `side` defaults to the image's shorter one.
    """
    height, width = pixels.shape[1:]
    side = side or min(height, width)
    if side > min(height, width):
        raise ShiftlabError(f"A crop of {side} does not fit a {height} × {width} image. Lower it.")

    def draw(choices: int) -> Tensor:
        return torch.randint(choices, (copies,), generator=generator).to(pixels.device)

    top, left = draw(height + 9 - side), draw(width + 9 - side)
    mirrored, turns = draw(2 if flip else 1), draw(4)
    # Mirror and turn the positions of a crop's pixels, then read all the copies in one go.
    steps = torch.arange(side, device=pixels.device)
    square = steps[:, None] * (width + 8) + steps
    poses = torch.stack([view.rot90(k) for view in (square, square.flip(1)) for k in range(4)])
    positions = poses[4 * mirrored + turns] + (top * (width + 8) + left).view(-1, 1, 1)
    padded = F.pad(pixels, (4, 4, 4, 4)).flatten(1)
    return padded.T[positions].permute(0, 3, 1, 2), turns


def shuffled_tiles(images: Tensor, grid: int, generator: Generator) -> Tensor:
    """Each image cut into grid × grid tiles, which are put back in an order of its own."""
    from torchvision.transforms.v2 import functional as vision

    count, channels, height, width = images.shape
    rows, columns = height // grid, width // grid
    if not rows or not columns:
        raise ShiftlabError(
            f"A {height} × {width} image has no {grid} × {grid} grid. Lower 'grid'."
        )
    fitted = vision.resize(images, [rows * grid, columns * grid])
    tiles = fitted.reshape(count, channels, grid, rows, grid, columns).permute(0, 2, 4, 1, 3, 5)
    order = torch.rand(count, grid * grid, generator=generator).argsort(dim=1).to(images.device)
    shuffled = tiles.flatten(1, 2)[torch.arange(count, device=images.device)[:, None], order]
    joined = shuffled.unflatten(1, (grid, grid)).permute(0, 3, 1, 4, 2, 5).reshape(fitted.shape)
    return vision.resize(joined, [height, width])


_COLOUR_CHANGES = (
    ("adjust_brightness", 0.6, 1.4),
    ("adjust_contrast", 0.7, 1.3),
    ("adjust_saturation", 0.5, 1.5),
    ("adjust_hue", -0.06, 0.06),
    ("adjust_gamma", 0.7, 1.3),
)


def jittered(pixels: Tensor, *, flip: bool, generator: Generator, strong: bool = False) -> Tensor:
    """A batch with its colours changed, then turned, shifted and scaled: one draw for all of it.

    A `strong` view is also blurred, and has a little noise on every value.
    """
    from torchvision.transforms import InterpolationMode
    from torchvision.transforms.v2 import functional as vision

    channels, height, width = pixels.shape[1:]
    if channels not in (1, 3):
        raise ShiftlabError(f"Colour jitter needs grey or RGB images, not {channels} channels.")

    def uniform(low: float, high: float) -> float:
        return low + (high - low) * torch.rand((), generator=generator).item()

    pixels = pixels.clamp(0, 1)
    for index in torch.randperm(len(_COLOUR_CHANGES), generator=generator).tolist():
        change, low, high = _COLOUR_CHANGES[index]
        pixels = getattr(vision, change)(pixels, uniform(low, high))
    padded = vision.pad(
        pixels, [width // 2, height // 2], padding_mode="edge" if strong else "reflect"
    )
    moved = vision.affine(
        padded,
        angle=uniform(-15, 15),
        translate=[round(uniform(-1, 1) * side / 16) for side in reversed(padded.shape[2:])],
        scale=uniform(0.9, 1.1),
        shear=[0.0, 0.0],
        interpolation=InterpolationMode.BILINEAR,
    )
    if strong:  # of just the pixels that reach the final crop
        near = [
            min(side + 4, whole)
            for side, whole in zip(pixels.shape[2:], moved.shape[2:], strict=True)
        ]
        moved = vision.gaussian_blur(vision.center_crop(moved, near), [5, 5], [uniform(0.001, 0.5)])
    pixels = vision.center_crop(moved, [height, width])
    pixels = pixels.flip(3) if flip and uniform(0, 1) < 0.5 else pixels
    if strong:
        pixels = pixels + 0.005 * torch.randn(pixels.shape, generator=generator).to(pixels.device)
    return pixels.clamp(0, 1)
