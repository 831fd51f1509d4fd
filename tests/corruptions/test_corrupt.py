"""What `corrupt` promises for every corruption."""

import io
import os
import subprocess
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from shiftlab.data.corruptions import CORRUPTIONS, FAMILIES, corrupt, parameters
from shiftlab.data.corruptions.operations import OPERATIONS
from shiftlab.errors import ShiftlabError

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = {*FAMILIES["noise"], "glass_blur", "motion_blur", "snow", "frost", "fog"}
RANDOM |= {"elastic_transform"}


def images(count, height, width=None):
    shape = (count, height, width or height, 3)
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize(("side", "constants"), [(32, 32), (32, "hybrid"), (224, "224")])
def test_every_severity_gives_another_image(name, side, constants):
    clean = images(1, side)
    results = [corrupt(clean, name, s, constants=constants, seeds=[0]) for s in range(1, 6)]
    assert {(result.shape, result.dtype) for result in results} == {(clean.shape, clean.dtype)}
    assert len({image.tobytes() for image in [clean, *results]}) == 6
    assert np.array_equal(clean, images(1, side))


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_an_image_depends_on_its_seed_and_not_on_its_batch(name):
    clean, seeds = images(70, 32), np.arange(70) + 2**62
    together = corrupt(clean, name, 5, constants=32, seeds=seeds)
    for row in (0, 33, 69):
        alone = corrupt(clean[[row]], name, 5, constants=32, seeds=[int(seeds[row])])
        assert np.array_equal(alone[0], together[row])
    reseeded = corrupt(clean, name, 5, constants=32, seeds=seeds + 1)
    assert np.array_equal(reseeded, together) == (name not in RANDOM)


@pytest.mark.parametrize("name", CORRUPTIONS)
@pytest.mark.parametrize("shape", [(0, 32, 32), (2, 8, 8), (2, 28, 41)])
def test_black_images_of_odd_shapes(name, shape):
    black = np.zeros((*shape, 3), np.uint8)
    assert corrupt(black, name, 5, constants=224, seeds=range(shape[0])).shape == black.shape


@pytest.mark.parametrize("name", [*FAMILIES["blur"], "contrast", "elastic_transform", "pixelate"])
def test_float_error_does_not_darken_a_flat_image(name):
    flat = np.full((1, 32, 32, 3), (255, 200, 7), np.uint8)
    assert np.array_equal(corrupt(flat, name, 5, constants=32, seeds=[0]), flat)


def test_the_final_jpeg_step():
    clean, file = images(1, 32), io.BytesIO()
    plain = corrupt(clean, "fog", 3, constants=32, seeds=[4])
    Image.fromarray(plain[0]).save(file, "JPEG", quality=85)
    saved = corrupt(clean, "fog", 3, constants=32, seeds=[4], jpeg=85)
    assert np.array_equal(saved[0], Image.open(file))


def test_hybrid_has_large_intensities_and_small_lengths():
    lengths = {*FAMILIES["blur"], "snow", "elastic_transform", "pixelate"}
    for name in set(CORRUPTIONS) - {"frost"}:
        assert parameters(name, 4, "hybrid") == parameters(name, 4, 32 if name in lengths else 224)
    assert parameters("frost", 4, "hybrid") == (0.65, 0.7, 5)
    sigmas = [parameters("gaussian_noise", s, "hybrid")[0] for s in (5, 6, 7, 8)]
    assert sigmas == [0.38, 0.5, 0.6, 0.7]


@pytest.mark.parametrize(
    ("change", "message"),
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
        ({"pixels": images(2, 7)}, "8 to 512"),
    ],
)
def test_refusals(change, message):
    call = {"pixels": images(2, 32), "name": "gaussian_noise", "severity": 1, "constants": 224}
    with pytest.raises(ShiftlabError, match=message):
        corrupt(**{**call, "seeds": [0, 1], **change})


def test_working_memory_does_not_grow_with_the_batch(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)

    def extra(count):
        clean = images(count, 224)
        tracemalloc.start()
        corrupt(clean, "gaussian_noise", 5, constants=224, seeds=range(count))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - clean.nbytes

    assert extra(16) < 1.2 * extra(2)


def test_a_batch_is_generated_on_all_cores(monkeypatch):
    together, calls = threading.Barrier(4, timeout=30), []

    def meet(x, *_):
        calls.append(len(x))
        if len(calls) > 1:
            together.wait()
        return x

    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setitem(OPERATIONS, "fog", meet)
    clean = images(5, 224)
    assert np.array_equal(corrupt(clean, "fog", 1, constants=224, seeds=range(5)), clean)


def test_the_import_is_light():
    code = "import sys, shiftlab.data.corruptions; print({'scipy', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
