"""One photograph, however it was saved, as the upright RGB square that a classifier takes."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from shiftlab.errors import ShiftlabError

MAX_PIXELS = 80_000_000
DARK = 2**14  # a 16-bit image with no higher value probably holds fewer bits

_ONLY_RECOGNISED = {"BUFR", "GRIB", "HDF5", "MPEG"}  # Pillow cannot decode these
_NEED_ANOTHER_PROGRAM = {"EPS", "WMF"}
_ICONS = {"CUR", "ICO", "ICNS"}
_NOT_PHOTOGRAPHS = _ONLY_RECOGNISED | _NEED_ANOTHER_PROGRAM | _ICONS
_CAMERA_RAW = (".arw", ".cr2", ".dng", ".nef", ".pef", ".srw")  # TIFFs that show only a thumbnail

_TURNS_BY_EXIF_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, struct.error, ImageCms.PyCMSError)
_TOO_LARGE_FOR_PILLOW = (Image.DecompressionBombError, Image.DecompressionBombWarning)


class Size(NamedTuple):
    width: int
    height: int


@cache
def image_suffixes() -> tuple[str, ...]:
    """The suffixes of the formats that are read, in lower case."""
    formats = {*_formats(), "MPO"}  # Pillow opens an MPO file as a kind of JPEG
    return tuple(
        suffix for suffix, format_ in Image.registered_extensions().items() if format_ in formats
    )


def has_image_content(path: Path) -> bool:
    """Whether a file begins as an image does. This is for one whose suffix does not tell."""
    if not path.is_file():
        return False
    try:
        with Image.open(path, formats=_formats_with_a_signature()) as image:
            is_camera_raw = image.format == "TIFF" and path.suffix.lower() in _CAMERA_RAW
            return not is_camera_raw
    except _TOO_LARGE_FOR_PILLOW:
        return True  # reading it will name the limit
    except _DAMAGE:
        return False


def is_dark(path: Path) -> bool:
    """Whether an image has 16 bits a value, and uses few of them. Only such a one is decoded."""
    with _opened(path) as image:
        return _has_16_bits(image) and int(np.asarray(image).max()) < DARK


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
    with _opened(path) as stored:
        image = _as_a_viewer_shows(stored) if upright else stored.convert("RGB")
    if as_is and image.size == (crop, crop):
        return np.array(image)

    if squash and resize:
        size = Size(resize, resize)
    else:
        size = _size_after_resizing(path, Size(*image.size), resize, crop)
    resized = image.resize(size, Image.Resampling.BILINEAR)
    left = round((size.width - crop) / 2)
    top = round((size.height - crop) / 2)
    return np.array(resized.crop((left, top, left + crop, top + crop)))


def check_photo(path: Path | str, resize: int | None, crop: int) -> None:
    """Raise what `read_photo` would. It is quick, since JPEGs are decoded small."""
    with _opened(path) as image:
        _size_after_resizing(path, Size(*image.size), resize, crop)
        image.draft(None, (1, 1))
        image.load()


@cache
def _formats() -> list[str]:
    """The formats that are read. Finding them loads all of Pillow's plugins, so that waits."""
    Image.init()
    return [format_ for format_ in Image.ID if format_ not in _NOT_PHOTOGRAPHS]


def _formats_with_a_signature() -> list[str]:
    """The formats that a file's first bytes show. The others might accept any file."""
    formats = []
    for format_ in _formats():
        _, test_of_first_bytes = Image.OPEN[format_]
        if test_of_first_bytes:
            formats.append(format_)
    return formats


@contextmanager
def _opened(path: Path | str) -> Iterator[Image.Image]:
    """Open an image. Whatever goes wrong with it, also within the block, names the file."""
    too_large = ShiftlabError(f"{path} has more than {MAX_PIXELS:,} pixels. Save a smaller copy.")
    try:
        # Given a path, Pillow memory-maps a raw TIFF, and scrambles one that EXIF turns sideways.
        with Path(path).open("rb") as file, Image.open(file, formats=_formats()) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            if _has_unknown_range(image):
                raise ShiftlabError(
                    f"{path} holds signed, 32-bit or floating-point values, whose range is "
                    "unknown. Save it with 8 or 16 bits a channel."
                )
            yield image
    except ShiftlabError:
        raise
    except _TOO_LARGE_FOR_PILLOW:
        raise too_large from None
    except UnidentifiedImageError:
        raise ShiftlabError(
            f"{path} is damaged, or is not an image that Pillow reads. Replace or remove it."
        ) from None
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.strerror:
            raise ShiftlabError(
                f"Cannot read {path}: {error.strerror}. Restore or remove it."
            ) from None
        raise ShiftlabError(f"{path} is damaged ({error}). Replace or remove it.") from None


def _has_unknown_range(image: Image.Image) -> bool:
    if image.mode == "I":
        return image.format != "PPM"  # Pillow gives a 16-bit PPM file the 32-bit mode
    return image.mode == "F"


def _has_16_bits(image: Image.Image) -> bool:
    return image.mode.startswith("I")


def _as_a_viewer_shows(image: Image.Image) -> Image.Image:
    # Pillow's `exif_transpose` writes the EXIF data back, which fails on a tag of an odd type.
    image.load()  # this turns a TIFF, and drops its tag
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    turn = _TURNS_BY_EXIF_ORIENTATION.get(orientation)
    rgb = _to_rgb(image)
    return rgb if turn is None else rgb.transpose(turn)


def _to_rgb(image: Image.Image) -> Image.Image:
    if _has_16_bits(image):  # Pillow's own conversion would clip at 255, not scale
        high_bytes = np.asarray(image) >> 8
        image = Image.fromarray(high_bytes.astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        inks = io.BytesIO(profile)
        screen = ImageCms.createProfile("sRGB")
        return ImageCms.buildTransform(inks, screen, "CMYK", "RGB").apply(image)
    if image.has_transparency_data:  # what lies under transparent pixels is arbitrary
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def _size_after_resizing(path: Path | str, size: Size, resize: int | None, crop: int) -> Size:
    """The size once the short side is `resize`. It must suit the crop, and the limit."""
    if resize is not None:
        short_side = min(size)
        size = Size(resize * size.width // short_side, resize * size.height // short_side)
    if min(size) < crop:
        raise ShiftlabError(
            f"{path} gives {size.width} x {size.height} pixels, too few for a crop of {crop}. "
            f"Resize its short side to at least {crop}."
        )
    if size.width * size.height > MAX_PIXELS:
        raise ShiftlabError(
            f"{path} would have more than {MAX_PIXELS:,} pixels with a short side of {resize}. "
            "Crop it, or choose a smaller size."
        )
    return size
