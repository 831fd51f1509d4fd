"""Views of test images. Every draw comes from the method's own generator, which is on the CPU.

torchvision is imported where it is used, since it takes as long to import as torch.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError

PADDING = 4  # black pixels on each side of an image, before `turned_crops` crops it
BLUR_SIZE = 5  # pixels a side of the kernel that blurs a strong view

# Each of torchvision's functions, with the lowest and the highest factor that it is given.
_COLOUR_CHANGES = (
    ("adjust_brightness", 0.6, 1.4),
    ("adjust_contrast", 0.7, 1.3),
    ("adjust_saturation", 0.5, 1.5),
    ("adjust_hue", -0.06, 0.06),
    ("adjust_gamma", 0.7, 1.3),
)


@dataclass(frozen=True)
class Normalisation:
    """The map between a model's inputs and pixels in [0, 1]."""

    mean: Tensor
    std: Tensor

    @classmethod
    def of(cls, model: nn.Module, images: Tensor) -> Self:
        """The map in `model.pretrained_cfg`, or else one in which `images` span black to white."""
        config = getattr(model, "pretrained_cfg", None) or {}
        mean = config.get("mean", ())
        std = config.get("std", ())
        channels = images.shape[1]
        if len(mean) == channels and len(std) == channels:
            return cls(
                mean=images.new_tensor(mean).view(-1, 1, 1),
                std=images.new_tensor(std).view(-1, 1, 1),
            )
        black = images.amin(dim=(0, 2, 3)).view(-1, 1, 1)
        white = images.amax(dim=(0, 2, 3)).view(-1, 1, 1)
        span = (white - black).clamp(min=1e-6)
        return cls(mean=-black / span, std=1 / span)

    def pixels(self, inputs: Tensor) -> Tensor:
        return inputs * self.std + self.mean

    def inputs(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean) / self.std


def turned_crops(
    pixels: Tensor, copies: int, *, flip: bool, generator: Generator, side: int | None = None
) -> tuple[Tensor, Tensor]:
    """Copies of one C × H × W image, and the number of anticlockwise quarter turns given to each.

    A copy is a random square of the image padded with black, perhaps mirrored, then turned.
    The square's `side` defaults to the image's shorter one.
    """
    height, width = pixels.shape[1:]
    side = side or min(height, width)
    if side > min(height, width):
        raise ShiftlabError(f"A crop of {side} does not fit a {height} × {width} image. Lower it.")
    padded = F.pad(pixels, [PADDING] * 4)
    padded_height, padded_width = padded.shape[1:]

    def draw(choices: int) -> Tensor:
        return torch.randint(choices, (copies,), generator=generator).to(pixels.device)

    top = draw(padded_height - side + 1)
    left = draw(padded_width - side + 1)
    mirrored = draw(2 if flip else 1)
    turns = draw(4)

    # Mirror and turn the positions of a crop's pixels, then read all the copies in one go.
    steps = torch.arange(side, device=pixels.device)
    square = steps[:, None] * padded_width + steps
    plain_poses = [square.rot90(k) for k in range(4)]
    mirrored_poses = [square.flip(1).rot90(k) for k in range(4)]
    poses = torch.stack(plain_poses + mirrored_poses)
    corners = top * padded_width + left
    positions = poses[4 * mirrored + turns] + corners.view(-1, 1, 1)
    colour_at = padded.flatten(1).T
    return colour_at[positions].permute(0, 3, 1, 2), turns


def shuffled_tiles(images: Tensor, grid: int, generator: Generator) -> Tensor:
    """Each image cut into grid × grid tiles, which are put back in an order of its own."""
    from torchvision.transforms.v2 import functional as vision

    count, channels, height, width = images.shape
    tile_height = height // grid
    tile_width = width // grid
    if tile_height == 0 or tile_width == 0:
        raise ShiftlabError(
            f"A {height} × {width} image has no {grid} × {grid} grid. Lower 'grid'."
        )
    fitted = vision.resize(images, [tile_height * grid, tile_width * grid])

    tiles = fitted.reshape(count, channels, grid, tile_height, grid, tile_width)
    tiles = tiles.permute(0, 2, 4, 1, 3, 5).flatten(1, 2)  # image × tile × channel × row × column
    order = torch.rand(count, grid * grid, generator=generator).argsort(dim=1)
    each_image = torch.arange(count, device=images.device)[:, None]
    tiles = tiles[each_image, order.to(images.device)]

    tiles = tiles.unflatten(1, (grid, grid))
    joined = tiles.permute(0, 3, 1, 4, 2, 5).reshape(fitted.shape)
    return vision.resize(joined, [height, width])


def jittered(pixels: Tensor, *, flip: bool, generator: Generator, strong: bool = False) -> Tensor:
    """A batch with its colours changed, then turned, shifted and scaled, all images alike.

    A `strong` view is also blurred, and has a little noise on every value.
    """
    from torchvision.transforms.v2 import functional as vision

    channels, height, width = pixels.shape[1:]
    if channels not in (1, 3):
        raise ShiftlabError(f"Colour jitter needs grey or RGB images, not {channels} channels.")

    pixels = _recoloured(pixels.clamp(0, 1), generator)
    padding_mode = "edge" if strong else "reflect"
    pixels = vision.pad(pixels, [width // 2, height // 2], padding_mode=padding_mode)
    pixels = _moved(pixels, generator)
    if strong:
        pixels = _blurred_centre(pixels, height, width, generator)
    pixels = vision.center_crop(pixels, [height, width])
    if flip and _uniform(0, 1, generator) < 0.5:
        pixels = pixels.flip(3)
    if strong:
        noise = torch.randn(pixels.shape, generator=generator).to(pixels.device)
        pixels = pixels + 0.005 * noise
    return pixels.clamp(0, 1)


def _recoloured(pixels: Tensor, generator: Generator) -> Tensor:
    """The pixels after every colour change, in a random order."""
    from torchvision.transforms.v2 import functional as vision

    for index in torch.randperm(len(_COLOUR_CHANGES), generator=generator).tolist():
        name, low, high = _COLOUR_CHANGES[index]
        change = getattr(vision, name)
        pixels = change(pixels, _uniform(low, high, generator))
    return pixels


def _moved(pixels: Tensor, generator: Generator) -> Tensor:
    """The pixels turned, shifted and scaled a little."""
    from torchvision.transforms import InterpolationMode
    from torchvision.transforms.v2 import functional as vision

    height, width = pixels.shape[2:]
    angle = _uniform(-15, 15, generator)
    right = round(_uniform(-1, 1, generator) * width / 16)
    down = round(_uniform(-1, 1, generator) * height / 16)
    scale = _uniform(0.9, 1.1, generator)
    return vision.affine(
        pixels,
        angle=angle,
        translate=[right, down],
        scale=scale,
        shear=[0.0, 0.0],
        interpolation=InterpolationMode.BILINEAR,
    )


def _blurred_centre(pixels: Tensor, height: int, width: int, generator: Generator) -> Tensor:
    """Blur only the pixels that can reach a central crop of `height` × `width`."""
    from torchvision.transforms.v2 import functional as vision

    reach = BLUR_SIZE - 1
    size = [min(height + reach, pixels.shape[2]), min(width + reach, pixels.shape[3])]
    sigma = _uniform(0.001, 0.5, generator)
    return vision.gaussian_blur(vision.center_crop(pixels, size), [BLUR_SIZE, BLUR_SIZE], [sigma])


def _uniform(low: float, high: float, generator: Generator) -> float:
    return low + (high - low) * torch.rand((), generator=generator).item()
