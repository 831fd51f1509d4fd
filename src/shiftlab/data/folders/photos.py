"""One photograph, however it was saved, as the upright RGB square that a classifier takes."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from shiftlab.errors import ShiftlabError

MAX_PIXELS = 80_000_000
DARK = 2**14  # a 16-bit image with no higher value probably holds fewer bits

# Pillow only names the first four, runs another program for the next two, and the rest are icons.
_LEFT_OUT = {"BUFR", "GRIB", "HDF5", "MPEG", "EPS", "WMF", "CUR", "ICO", "ICNS"}
SUFFIXES = tuple(
    suffix
    for suffix, kind in Image.registered_extensions().items()
    if kind in Image.OPEN.keys() - _LEFT_OUT or kind == "MPO"
)
_FORMATS = [kind for kind in Image.ID if kind not in _LEFT_OUT]
_CAMERA_RAW = (".arw", ".cr2", ".dng", ".nef", ".pef", ".srw")  # TIFFs that show only a thumbnail
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, struct.error, ImageCms.PyCMSError)


def is_image(path: Path) -> bool:
    """By how it begins, for a file whose suffix does not tell."""
    if not path.is_file():
        return False
    marked = [kind for kind in _FORMATS if Image.OPEN[kind][1]]
    try:
        with Image.open(path, formats=marked) as file:
            return file.format != "TIFF" or path.suffix.lower() not in _CAMERA_RAW
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        return True  # reading it will name the limit
    except _DAMAGE:
        return False


def is_dark(path: Path) -> bool:
    """Whether it has 16 bits a value, and uses few of them."""
    with _opened(path) as file:
        return file.mode.startswith("I") and int(np.asarray(file).max()) < DARK


def read_photo(
    path: Path | str,
    resize: int | None,
    crop: int,
    upright: bool = True,
    as_is: bool = False,
    squash: bool = False,
) -> NDArray[np.uint8]:
    """Take the short side to `resize` (None leaves it), and return the central `crop` square.

    The pixels are those of torchvision's `Resize` and `CenterCrop`, as H x W x 3. `upright`
    shows the photograph as a viewer would: turned as its EXIF says, through its ink profile, and
    on white. Without it, the file is converted as torchvision's loader does for the papers.
    With `as_is`, an image that has the crop's size keeps every pixel: resizing one that is already
    cropped would magnify it and smooth its noise. `squash` takes both sides to `resize`.
    """
    with _opened(path) as file:
        image = _upright(file) if upright else file.convert("RGB")
    resize = None if as_is and image.size == (crop, crop) else resize
    width, height = (
        (resize, resize) if squash and resize else _resized(image.size, path, resize, crop)
    )
    left, top = round((width - crop) / 2), round((height - crop) / 2)
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.array(image.crop((left, top, left + crop, top + crop)))


def check_photo(path: Path | str, resize: int | None, crop: int) -> None:
    """Raise what `read_photo` would. It is quick, since JPEGs are decoded small."""
    with _opened(path) as file:
        _resized(file.size, path, resize, crop)
        file.draft(None, (1, 1))
        file.load()


@contextmanager
def _opened(path: Path | str) -> Iterator[Image.Image]:
    too_large = ShiftlabError(f"{path} has more than {MAX_PIXELS:,} pixels. Save a smaller copy.")
    try:
        # Given a path, Pillow memory-maps a raw TIFF, and scrambles one that EXIF turns sideways.
        with Path(path).open("rb") as stream, Image.open(stream, formats=_FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise too_large
            if file.mode == "F" or (file.mode == "I" and file.format != "PPM"):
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
            f"{path} is damaged, or is not an image that Pillow reads. Replace or remove it."
        ) from None
    except _DAMAGE as error:
        if reason := getattr(error, "strerror", None):
            raise ShiftlabError(f"Cannot read {path}: {reason}. Restore or remove it.") from None
        raise ShiftlabError(f"{path} is damaged ({error}). Replace or remove it.") from None


def _upright(file: Image.Image) -> Image.Image:
    """Pillow's own function writes the EXIF data back, which fails on a tag of an odd type."""
    file.load()  # this turns a TIFF, and drops its tag
    turn = _TURNS.get(file.getexif().get(ExifTags.Base.Orientation, 1))
    return _rgb(file) if turn is None else _rgb(file).transpose(turn)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow's own conversion would clip at 255, not scale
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
