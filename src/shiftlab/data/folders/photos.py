"""One photograph, however it was saved, as the upright RGB square that a classifier takes."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from shiftlab.errors import ShiftlabError

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp")
MAX_PIXELS = 80_000_000

_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP"]
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, struct.error, ImageCms.PyCMSError)


def read_photo(
    path: Path | str, resize: int | None, crop: int, upright: bool = True
) -> NDArray[np.uint8]:
    """Take the short side to `resize` (None leaves it), and return the central `crop` square.

    The pixels are those of torchvision's `Resize` and `CenterCrop`, as H x W x 3. `upright`
    shows the photograph as a viewer would: turned as its EXIF says, through its ink profile, and
    on white. Without it, the file is converted as torchvision's loader does for the papers.
    """
    with _opened(path) as file:
        image = _rgb(ImageOps.exif_transpose(file)) if upright else file.convert("RGB")
    width, height = _resized(image.size, path, resize, crop)
    left, top = round((width - crop) / 2), round((height - crop) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.array(image.crop((left, top, left + crop, top + crop)))


def check_photo(path: Path | str, resize: int | None, crop: int) -> tuple[int, int]:
    """The stored width and height, or `read_photo`'s error. Quick: JPEGs are decoded small."""
    with _opened(path) as file:
        size = file.size
        _resized(size, path, resize, crop)
        file.draft(None, (1, 1))
        file.load()
    return size


@contextmanager
def _opened(path: Path | str) -> Iterator[Image.Image]:
    too_large = ShiftlabError(f"{path} has more than {MAX_PIXELS:,} pixels. Save a smaller copy.")
    try:
        # Given a path, Pillow memory-maps a raw TIFF, and scrambles one that EXIF turns sideways.
        with Path(path).open("rb") as stream, Image.open(stream, formats=_FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise too_large
            if file.mode in ("I", "F"):
                raise ShiftlabError(
                    f"{path} holds signed, 32-bit or floating-point values, whose range is "
                    "unknown. Save it with 8 or 16 bits a channel."
                )
            yield file
    except ShiftlabError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise too_large from None
    except UnidentifiedImageError:
        raise ShiftlabError(
            f"{path} is damaged, or is not a JPEG, PNG, WebP, TIFF or BMP image. "
            "Replace or remove it."
        ) from None
    except _DAMAGE as error:
        if reason := getattr(error, "strerror", None):
            raise ShiftlabError(f"Cannot read {path}: {reason}. Restore or remove it.") from None
        raise ShiftlabError(f"{path} is damaged ({error}). Replace or remove it.") from None


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255, not scale
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        inks, screen = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(inks, screen, "CMYK", "RGB").apply(image)
    if image.has_transparency_data:  # what lies under transparent pixels is arbitrary
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _resized(
    size: tuple[int, int], path: Path | str, resize: int | None, crop: int
) -> tuple[int, int]:
    width, height = size if resize is None else (resize * side // min(size) for side in size)
    if min(width, height) < crop:
        raise ShiftlabError(
            f"{path} gives {width} x {height} pixels, too few for a crop of {crop}. "
            f"Resize its short side to at least {crop}."
        )
    if width * height > MAX_PIXELS:
        raise ShiftlabError(
            f"{path} would have more than {MAX_PIXELS:,} pixels with a short side of {resize}. "
            "Crop it, or choose a smaller size."
        )
    return width, height
