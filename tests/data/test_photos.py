"""Photographs, however they were saved, as the squares that a classifier takes."""

import io
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms
from torchvision import transforms
from torchvision.datasets.folder import pil_loader

from shiftlab.data.folders import photos
from shiftlab.data.folders.listing import scan
from shiftlab.data.folders.photo_sets import ImageFolder
from shiftlab.data.folders.photos import check_photo, read_photo
from shiftlab.errors import ShiftlabError

pytestmark = pytest.mark.filterwarnings("error")


def noise(side):
    return np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)


RGB = noise(24)
GREY = RGB[..., 0]
INK_PROFILE = Path("/usr/share/texlive/texmf-dist/tex/generic/colorprofiles/FOGRA39L_coated.icc")


def read_unresized(path, side=24):
    return read_photo(path, resize=None, crop=side)


def largest_difference(first, second):
    return np.abs(first.astype(int) - second).max()


# Geometry


@pytest.mark.parametrize("size", [(500, 375), (375, 500), (333, 501), (257, 256), (60, 41)])
def test_geometry_is_torchvisions(tmp_path, size):
    image = Image.fromarray(RGB).resize(size, Image.Resampling.NEAREST)
    image.save(tmp_path / "a.png")
    torchvisions = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
    ours = read_photo(tmp_path / "a.png", resize=256, crop=224)
    assert np.array_equal(ours, torchvisions(image))


def test_squashing_keeps_the_sides(tmp_path):
    image = Image.fromarray(RGB).resize((90, 30))
    image.save(tmp_path / "a.png")
    torchvisions = transforms.Compose([transforms.Resize((20, 20)), transforms.CenterCrop(16)])
    ours = read_photo(tmp_path / "a.png", resize=20, crop=16, squash=True)
    assert np.array_equal(ours, torchvisions(image))


@pytest.mark.parametrize("resize", [None, 224])
def test_an_image_of_the_right_size_keeps_every_pixel(tmp_path, resize):
    pixels = noise(224)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert np.array_equal(read_photo(tmp_path / "a.png", resize, crop=224), pixels)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.png", {}), ("a.webp", {"lossless": True}), ("a.tif", {}), ("a.jpg", {"quality": 100})],
)
@pytest.mark.parametrize(("orientation", "quarter_turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_photograph_is_turned_as_its_exif_says(
    tmp_path, name, options, orientation, quarter_turns
):
    margin = GREY[:, :4]
    upright = np.hstack([margin, GREY, margin])
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(np.rot90(upright, quarter_turns)).save(tmp_path / name, exif=exif, **options)
    green = read_unresized(tmp_path / name)[..., 1]
    assert largest_difference(green, GREY) <= 2


def test_an_odd_exif_tag_does_not_stop_the_turn(tmp_path):
    tag = struct.Struct("<HHI4s")  # its number, type, length and value
    short_type = 3
    text_type = 2
    exif_parts = [
        b"Exif\0\0II*\0\x08\0\0\0",
        struct.pack("<H", 2),  # the number of tags
        tag.pack(ExifTags.Base.Orientation, short_type, 1, b"\6"),
        tag.pack(ExifTags.Base.XResolution, text_type, 3, b"72"),  # it should be a fraction
        bytes(4),  # no further tags follow
    ]
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=b"".join(exif_parts))
    assert np.array_equal(read_unresized(tmp_path / "a.png"), np.rot90(RGB, -1))


# Colour


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.PNG", "RGBA"), ("a.tiff", "CMYK"), ("a.Tif", "RGBA"), ("a.webp", "RGB"), ("a.bmp", "RGB")],
)
def test_colour_modes(tmp_path, name, mode):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, lossless=True)
    assert np.array_equal(read_unresized(tmp_path / name), RGB)


GREY_16_BITS = GREY.astype("<u2") * 256
GREY_IMAGES = {
    "8 bits": Image.fromarray(GREY),
    "with alpha": Image.fromarray(GREY).convert("LA"),
    "palette": Image.fromarray(GREY).convert("P"),
    "16 bits, shifted": Image.fromarray(GREY_16_BITS),
    "16 bits, stretched": Image.fromarray(GREY_16_BITS + GREY),
    "16 bits, big-endian": Image.fromarray(GREY_16_BITS.astype(">u2")),
}


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("mode", GREY_IMAGES)
def test_grey_modes(tmp_path, name, mode):
    GREY_IMAGES[mode].save(tmp_path / name)
    assert np.array_equal(read_unresized(tmp_path / name), np.dstack([GREY, GREY, GREY]))


@pytest.mark.parametrize(("bits", "is_dark"), [(12, True), (16, False)])
def test_dark_16_bit_images_are_noted(tmp_path, bits, is_dark):
    white = np.full((8, 8), 2**bits - 1, np.uint16)
    Image.fromarray(white).save(tmp_path / "a.png")
    warnings = ImageFolder(tmp_path, scan(tmp_path), resize=8, crop=8).check()
    assert any("16-bit" in warning for warning in warnings) == is_dark


def test_cmyk_jpeg_is_not_inverted(tmp_path):
    Image.fromarray(RGB).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    assert largest_difference(read_unresized(tmp_path / "a.jpg"), RGB) <= 2


@pytest.mark.skipif(not INK_PROFILE.exists(), reason="needs TeX Live's FOGRA39 profile")
def test_cmyk_follows_its_ink_profile(tmp_path):
    colour = (90, 130, 170)
    image = Image.new("RGB", (8, 8), colour)
    screen = ImageCms.createProfile("sRGB")
    inks = ImageCms.profileToProfile(image, screen, str(INK_PROFILE), outputMode="CMYK")
    inks.save(tmp_path / "a.tif", icc_profile=INK_PROFILE.read_bytes())
    with_profile = read_unresized(tmp_path / "a.tif", side=8)[0, 0]
    without_profile = inks.convert("RGB").getpixel((0, 0))
    assert with_profile == pytest.approx(colour, abs=8)
    assert without_profile != pytest.approx(colour, abs=8)


def test_transparency_shows_white(tmp_path):
    Image.new("RGBA", (4, 4), (0, 0, 255, 51)).save(tmp_path / "veil.png")  # a fifth of blue
    Image.new("P", (4, 4)).save(tmp_path / "clear.png", transparency=0)
    assert read_unresized(tmp_path / "veil.png", side=4)[0, 0].tolist() == [204, 204, 255]
    assert read_unresized(tmp_path / "clear.png", side=4).min() == 255


@pytest.mark.parametrize(("mode", "format_"), [("CMYK", "JPEG"), ("RGBA", "PNG"), ("L", "JPEG")])
def test_a_published_image_is_read_as_torchvision_reads_it_whatever_its_profile(
    tmp_path, mode, format_
):
    values = np.random.default_rng(0).bytes(16 * 16 * Image.getmodebands(mode))
    path = tmp_path / "a.JPEG"
    Image.frombytes(mode, (16, 16), values).save(path, format_, icc_profile=b"odd" * 50)
    ours = read_photo(path, resize=None, crop=16, upright=False)
    assert np.array_equal(ours, pil_loader(path))


# Formats, damage and limits


@pytest.mark.parametrize(
    ("name", "format_"),
    [
        ("a.ppm", "PPM"),
        ("a.gif", "GIF"),
        ("a.tga", "TGA"),
        ("a.pcx", "PCX"),
        ("a.download", "PNG"),
        ("a", "PNG"),
    ],
)
def test_any_format_under_any_suffix(tmp_path, name, format_):
    pure_colours = np.random.default_rng(0).integers(0, 2, (8, 8, 3), np.uint8) * 255
    Image.fromarray(pure_colours).save(tmp_path / name, format_)
    (tmp_path / "notes.txt").write_text("P1 is a note, not a picture")  # as a PBM file begins
    (tmp_path / "figure.eps").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n")
    assert scan(tmp_path).paths == [name]
    assert np.array_equal(read_unresized(tmp_path / name, side=8), pure_colours)


@pytest.mark.parametrize("read", [read_photo, check_photo])
@pytest.mark.parametrize("format_", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("share_kept", [0, 0.8])
def test_a_damaged_file_is_named(tmp_path, read, format_, share_kept):
    file = io.BytesIO()
    Image.fromarray(np.tile(RGB, (3, 3, 1))).save(file, format_)
    whole = file.getvalue()
    (tmp_path / "cut.jpg").write_bytes(whole[: int(share_kept * len(whole))])
    with pytest.raises(ShiftlabError, match=r"cut\.jpg is damaged"):
        read(tmp_path / "cut.jpg", resize=24, crop=24)


@pytest.mark.parametrize("read", [read_photo, check_photo])
@pytest.mark.parametrize(
    ("name", "resize", "message"),
    [
        ("small.png", None, "24 x 24 pixels, too few for a crop of 224"),
        ("float.tif", 256, "floating-point"),
        ("strip.png", 256, "would have more than 80,000,000 pixels"),
        ("absent.png", 256, "No such file"),
    ],
)
def test_an_unsuitable_file_is_named(tmp_path, read, name, resize, message):
    Image.fromarray(RGB).save(tmp_path / "small.png")
    Image.fromarray(GREY / np.float32(255)).save(tmp_path / "float.tif")
    Image.new("L", (5000, 1)).save(tmp_path / "strip.png")
    with pytest.raises(ShiftlabError, match=f"{name}.*{message}"):
        read(tmp_path / name, resize, crop=224)


@pytest.mark.parametrize("read", [read_photo, check_photo])
@pytest.mark.parametrize("pillows_limit", [Image.MAX_IMAGE_PIXELS, 100])
def test_a_huge_image_is_refused_alike_by_our_limit_and_by_pillows(
    tmp_path, monkeypatch, read, pillows_limit
):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    monkeypatch.setattr(photos, "MAX_PIXELS", 24 * 24 - 1)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows_limit)
    with pytest.raises(ShiftlabError, match=r"a\.png has more than 575 pixels"):
        read(tmp_path / "a.png", resize=8, crop=8)
