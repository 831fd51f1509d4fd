import io
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms
from torchvision import transforms

from shiftlab.data.folders import photos
from shiftlab.data.folders.listing import scan
from shiftlab.data.folders.photo_sets import ImageFolder
from shiftlab.data.folders.photos import check_photo, read_photo
from shiftlab.errors import ShiftlabError

pytestmark = pytest.mark.filterwarnings("error")
RGB = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)
GREY = RGB[..., 0]


@pytest.mark.parametrize("size", [(500, 375), (375, 500), (333, 501), (257, 256), (60, 41)])
def test_geometry_is_torchvisions(tmp_path, size):
    image = Image.fromarray(RGB).resize(size, Image.Resampling.NEAREST)
    image.save(tmp_path / "a.png")
    expected = transforms.CenterCrop(224)(transforms.Resize(256)(image))
    assert np.array_equal(read_photo(tmp_path / "a.png", 256, 224), expected)


@pytest.mark.parametrize("resize", [None, 224])
def test_an_image_of_the_right_size_keeps_every_pixel(tmp_path, resize):
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert np.array_equal(read_photo(tmp_path / "a.png", resize, 224), pixels)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.PNG", "RGBA"), ("a.tiff", "CMYK"), ("a.Tif", "RGBA"), ("a.webp", "RGB"), ("a.bmp", "RGB")],
)
def test_colour_modes(tmp_path, name, mode):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, lossless=True)
    assert np.array_equal(read_photo(tmp_path / name, None, 24), RGB)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(GREY),
        Image.fromarray(GREY).convert("LA"),
        Image.fromarray(GREY).convert("P"),
        Image.fromarray(GREY.astype("<u2") * 257),
        Image.fromarray(GREY.astype("<u2") * 256),
        Image.fromarray((GREY.astype("u2") * 256).astype(">u2")),
    ],
    ids=lambda image: image.mode,
)
def test_grey_modes(tmp_path, name, image):
    image.save(tmp_path / name)
    assert np.array_equal(read_photo(tmp_path / name, None, 24), np.dstack([GREY] * 3))


def test_cmyk_jpeg_is_not_inverted(tmp_path):
    Image.fromarray(RGB).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    assert np.abs(read_photo(tmp_path / "a.jpg", None, 24) - RGB.astype(int)).max() <= 2


def test_cmyk_follows_its_ink_profile(tmp_path):
    profile = Path("/usr/share/texlive/texmf-dist/tex/generic/colorprofiles/FOGRA39L_coated.icc")
    if not profile.exists():
        pytest.skip("needs TeX Live's FOGRA39 profile")
    image = Image.new("RGB", (8, 8), (90, 130, 170))
    inks = ImageCms.profileToProfile(
        image, ImageCms.createProfile("sRGB"), str(profile), outputMode="CMYK"
    )
    inks.save(tmp_path / "a.tif", icc_profile=profile.read_bytes())
    assert read_photo(tmp_path / "a.tif", None, 8)[0, 0] == pytest.approx([90, 130, 170], abs=8)
    assert inks.convert("RGB").getpixel((0, 0)) != pytest.approx((90, 130, 170), abs=8)


def test_transparency_shows_white(tmp_path):
    Image.new("RGBA", (4, 4), (0, 0, 255, 51)).save(tmp_path / "veil.png")
    Image.new("P", (4, 4)).save(tmp_path / "clear.png", transparency=0)
    assert read_photo(tmp_path / "veil.png", None, 4)[0, 0].tolist() == [204, 204, 255]
    assert read_photo(tmp_path / "clear.png", None, 4).min() == 255


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif", "a.jpg"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation(tmp_path, name, orientation, turns):
    wide, exif = np.hstack([GREY[:, :4], GREY, GREY[:, :4]]), Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(np.rot90(wide, turns))
    stored.save(
        tmp_path / name, exif=exif, lossless=True, **{"quality": 100} if "j" in name else {}
    )
    assert np.abs(read_photo(tmp_path / name, None, 24)[..., 1] - GREY.astype(int)).max() <= 2


@pytest.mark.parametrize("read", [read_photo, check_photo])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_damaged_file_is_named(tmp_path, read, kind, share):
    file = io.BytesIO()
    Image.fromarray(np.tile(RGB, (3, 3, 1))).save(file, kind)
    (tmp_path / "cut.jpg").write_bytes(file.getvalue()[: int(share * file.tell())])
    with pytest.raises(ShiftlabError, match=r"cut\.jpg is damaged"):
        read(tmp_path / "cut.jpg", 24, 24)


@pytest.mark.parametrize("read", [read_photo, check_photo])
def test_limits(tmp_path, monkeypatch, read):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    Image.fromarray(GREY / np.float32(255)).save(tmp_path / "float.tif")
    Image.new("L", (5000, 1)).save(tmp_path / "strip.png")
    for name, resize, message in [
        ("a.png", None, "24 x 24 pixels, too few for a crop of 224"),
        ("float.tif", 256, "floating-point"),
        ("strip.png", 256, "would have more than 80,000,000 pixels"),
        ("absent.png", 256, "No such file"),
    ]:
        with pytest.raises(ShiftlabError, match=f"{name}.*{message}"):
            read(tmp_path / name, resize, 224)
    monkeypatch.setattr(photos, "MAX_PIXELS", 575)
    with pytest.raises(ShiftlabError, match=r"a\.png has more than 575 pixels"):
        read(tmp_path / "a.png", 8, 8)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)  # Pillow's own guard gets there first
    with pytest.raises(ShiftlabError, match=r"a\.png has more than 575 pixels"):
        read(tmp_path / "a.png", 8, 8)


@pytest.mark.parametrize("name", ["a.ppm", "a.gif", "a.tga", "a.pcx", "a.download", "a"])
def test_any_format_under_any_suffix(tmp_path, name):
    pixels = np.random.default_rng(0).integers(0, 2, (8, 8, 3), np.uint8) * 255
    kind = Image.registered_extensions().get(Path(name).suffix, "PNG")
    Image.fromarray(pixels).save(tmp_path / name, kind)
    (tmp_path / "notes.txt").write_text("P1 is a note, not a picture")
    (tmp_path / "figure.eps").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n")
    assert scan(tmp_path).paths == [name]
    assert (read_photo(tmp_path / name, None, 8) == pixels).all()


def test_an_odd_exif_tag_does_not_stop_the_turn(tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8))
    tags = struct.pack("<H" + "HHI4s" * 2 + "4x", 2, 0x112, 3, 1, b"\6", 0x11A, 2, 3, b"72")
    image.save(tmp_path / "a.png", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    assert (read_photo(tmp_path / "a.png", None, 8) == np.rot90(image, -1)).all()


@pytest.mark.parametrize(("top", "dark"), [(4095, True), (65535, False)])
def test_dark_16_bit_images_are_noted(tmp_path, top, dark):
    Image.fromarray(np.full((8, 8), top, np.uint16)).save(tmp_path / "a.png")
    assert ("16-bit" in "".join(ImageFolder(tmp_path, scan(tmp_path), 8, 8).check())) == dark


def test_squashing_keeps_the_sides(tmp_path):
    image = Image.fromarray(RGB).resize((90, 30))
    image.save(tmp_path / "a.png")
    expected = transforms.CenterCrop(16)(transforms.Resize((20, 20))(image))
    assert np.array_equal(read_photo(tmp_path / "a.png", 20, 16, squash=True), expected)
