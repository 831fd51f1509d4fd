"""Our operations against the libraries that made ImageNet-C, where those are installed."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from shiftlab.data.corruptions import corrupt, parameters
from shiftlab.data.corruptions.blur import defocus_blur
from shiftlab.data.corruptions.digital import elastic_transform
from shiftlab.data.corruptions.planes import streak
from tests.corruptions import plain

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def image():
    """Smooth noise of 224 x 224 pixels."""
    rough = np.random.default_rng(0).uniform(0, 255, (56, 56, 3))
    return ndimage.zoom(rough, (4, 4, 1), order=1).astype(np.uint8)


@pytest.fixture(scope="module")
def imagemagick():
    program = shutil.which("magick") or shutil.which("convert")
    if not program or subprocess.run([program, "-version"], capture_output=True).returncode != 0:
        pytest.skip("needs ImageMagick")
    return program


@pytest.mark.parametrize("degrees", [-131.3, -77.7, -12.1, 40.9])
@pytest.mark.parametrize(("radius", "sigma"), [(20, 15), (12, 12), (9, 2.5)])
def test_the_trail_of_motion_blur_and_snow_is_imagemagicks(
    imagemagick, image, radius, sigma, degrees
):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "PNG")
    command = [imagemagick, "png:-", "-motion-blur", f"{radius}x{sigma}{degrees:+}", "png24:-"]
    blurred_file = subprocess.check_output(command, input=file.getvalue())
    theirs = np.asarray(Image.open(io.BytesIO(blurred_file)))
    (ours,) = streak(image[None], np.array([degrees]), radius, sigma)
    assert np.abs(ours - theirs).max() <= 1


def test_brightness_is_scikit_images(image):
    color = pytest.importorskip("skimage.color")
    hsv = color.rgb2hsv(image / 255)
    hsv[..., 2] = np.minimum(hsv[..., 2] + 0.5, 1)
    theirs = np.floor(255 * color.hsv2rgb(hsv))
    (ours,) = corrupt(image[None], "brightness", 5, constants=224, seeds=[0])
    assert np.abs(ours - theirs).max() <= 1


def test_defocus_is_opencvs(image):
    cv2 = pytest.importorskip("cv2")
    radius, softness = parameters("defocus_blur", 5, 224)
    rows, columns = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    disc = np.hypot(rows, columns) <= radius
    kernel = cv2.GaussianBlur(disc / disc.sum(), (5, 5), softness)
    theirs = cv2.filter2D(image.astype(float), ddepth=-1, kernel=kernel)
    (ours,) = defocus_blur(image[None], [], radius, softness)
    assert np.abs(ours - theirs).max() < 0.01


def test_the_elastic_transform_is_opencvs_warp_then_scipys(image):
    cv2 = pytest.importorskip("cv2")
    alpha, sigma, jitter = parameters("elastic_transform", 5, 224)
    rng = np.random.default_rng(0)
    anchors = np.float32([[186, 186], [186, 38], [38, 38]])
    moves = rng.uniform(-jitter, jitter, (3, 2))[:, ::-1]  # OpenCV has the column first
    matrix = cv2.getAffineTransform(anchors, np.float32(anchors + moves))
    warped = cv2.warpAffine(
        np.float32(image), matrix, (224, 224), borderMode=cv2.BORDER_REFLECT_101
    )
    noise = rng.uniform(-1, 1, (2, 224, 224))
    displacement = ndimage.gaussian_filter(noise, (0, sigma, sigma), truncate=3)
    theirs = plain.read_at(warped, np.indices((224, 224)) + alpha * displacement, "reflect")

    (ours,) = elastic_transform(image[None], [np.random.default_rng(0)], alpha, sigma, jitter)
    assert np.abs(ours - theirs).max() <= 1
