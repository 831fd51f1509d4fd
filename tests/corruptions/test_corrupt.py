"""What `corrupt` promises for every corruption."""

import io
import os
import threading
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from shiftlab.data.corruptions import CORRUPTIONS, FAMILIES, corrupt, parameters
from shiftlab.data.corruptions.operations import OPERATIONS
from shiftlab.errors import ShiftlabError

pytestmark = pytest.mark.filterwarnings("error")

RANDOM_CORRUPTIONS = {
    *FAMILIES["noise"],
    "glass_blur",
    "motion_blur",
    "snow",
    "frost",
    "fog",
    "elastic_transform",
}


def random_images(count, side):
    return np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize(("side", "constants"), [(32, 32), (32, "hybrid"), (224, "224")])
def test_every_severity_gives_another_image_and_leaves_the_input_alone(name, side, constants):
    clean = random_images(1, side)
    distinct_images = {clean.tobytes()}
    for severity in range(1, 6):
        corrupted = corrupt(clean, name, severity, constants=constants, seeds=[0])
        assert corrupted.shape == clean.shape
        assert corrupted.dtype == np.uint8
        distinct_images.add(corrupted.tobytes())
    assert len(distinct_images) == 6
    assert np.array_equal(clean, random_images(1, side))


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_an_image_depends_on_its_seed_and_not_on_its_batch(name):
    clean = random_images(70, 32)
    seeds = 2**62 + np.arange(70)
    together = corrupt(clean, name, 5, constants=32, seeds=seeds)
    for row in (0, 33, 69):
        (alone,) = corrupt(clean[row : row + 1], name, 5, constants=32, seeds=[int(seeds[row])])
        assert np.array_equal(alone, together[row])
    reseeded = corrupt(clean, name, 5, constants=32, seeds=seeds + 1)
    depends_on_seed = not np.array_equal(reseeded, together)
    assert depends_on_seed == (name in RANDOM_CORRUPTIONS)


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize(("count", "height", "width"), [(0, 32, 32), (2, 8, 8), (2, 28, 41)])
def test_black_images_of_odd_shapes(name, count, height, width):
    black = np.zeros((count, height, width, 3), np.uint8)
    assert corrupt(black, name, 5, constants=224, seeds=range(count)).shape == black.shape


@pytest.mark.parametrize("name", [*FAMILIES["blur"], "contrast", "elastic_transform", "pixelate"])
def test_float_error_does_not_darken_a_flat_image(name):
    flat = np.full((1, 32, 32, 3), (255, 200, 7), np.uint8)
    assert np.array_equal(corrupt(flat, name, 5, constants=32, seeds=[0]), flat)


def test_the_final_jpeg_step_is_pillows():
    clean = random_images(1, 32)
    (without_jpeg,) = corrupt(clean, "fog", 3, constants=32, seeds=[4])
    (with_jpeg,) = corrupt(clean, "fog", 3, constants=32, seeds=[4], jpeg=85)
    file = io.BytesIO()
    Image.fromarray(without_jpeg).save(file, "JPEG", quality=85)
    assert np.array_equal(with_jpeg, Image.open(file))


def test_hybrid_has_large_intensities_and_small_lengths():
    for name in (*FAMILIES["noise"], "fog", "brightness", "contrast", "jpeg_compression"):
        assert parameters(name, 4, "hybrid") == parameters(name, 4, 224)
    for name in (*FAMILIES["blur"], "snow", "elastic_transform", "pixelate"):
        assert parameters(name, 4, "hybrid") == parameters(name, 4, 32)
    assert parameters("frost", 4, "hybrid") == (0.65, 0.7, 5)  # two intensities and a length
    for severity, sigma in {5: 0.38, 6: 0.5, 7: 0.6, 8: 0.7}.items():
        assert parameters("gaussian_noise", severity, "hybrid") == (sigma,)


@pytest.mark.parametrize(
    ("bad_arguments", "message"),
    [
        ({"name": "gausian_noise"}, "Did you mean 'gaussian_noise'"),
        ({"severity": 0}, "from 1 to 8"),
        ({"severity": 9}, "from 1 to 8"),
        ({"severity": 9, "constants": 32}, "from 1 to 8"),
        ({"severity": 6, "name": "fog"}, "from 1 to 5"),
        ({"constants": 64}, "32, 224, hybrid"),
        ({"seeds": [1]}, "1 seeds for 2 images"),
        ({"seeds": [1, -1]}, "negative"),
        ({"jpeg": 0}, "JPEG quality"),
        ({"pixels": np.zeros((2, 32, 32, 3))}, "float64"),
        ({"pixels": random_images(2, 7)}, "8 to 512"),
    ],
)
def test_a_bad_argument_is_named(bad_arguments, message):
    good_arguments = {
        "pixels": random_images(2, 32),
        "name": "gaussian_noise",
        "severity": 1,
        "constants": 224,
        "seeds": [0, 1],
    }
    with pytest.raises(ShiftlabError, match=message):
        corrupt(**(good_arguments | bad_arguments))


def test_working_memory_does_not_grow_with_the_batch(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)

    def working_bytes(count):
        clean = random_images(count, 224)
        tracemalloc.start()
        result = corrupt(clean, "gaussian_noise", 5, constants=224, seeds=range(count))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes - result.nbytes

    assert working_bytes(16) < 1.2 * working_bytes(2)


def test_a_batch_is_generated_on_all_cores(monkeypatch):
    cores = 4
    all_cores_at_work = threading.Barrier(cores, timeout=30)
    calling_thread = threading.current_thread()
    threads_that_met = set()

    def wait_for_the_other_cores(images, *arguments):
        if threading.current_thread() is not calling_thread:
            all_cores_at_work.wait()
            threads_that_met.add(threading.current_thread())
        return images

    monkeypatch.setattr(os, "cpu_count", lambda: cores)
    monkeypatch.setitem(OPERATIONS, "fog", wait_for_the_other_cores)
    clean = random_images(1 + cores, 224)  # the calling thread does the first image alone
    assert np.array_equal(corrupt(clean, "fog", 1, constants=224, seeds=range(len(clean))), clean)
    assert len(threads_that_met) == cores
