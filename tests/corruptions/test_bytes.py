"""Generated images are the same bytes on every CPU, so that stored results hold anywhere."""

import hashlib
import json
import os
import platform
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from shiftlab.data.corruptions import corrupt
from shiftlab.data.corruptions.planes import _gaussian_matrix, smooth

DIGESTS = {
    "gaussian_noise": "e4d89af2504c6a6d",
    "shot_noise": "1491d7c38dc34de1",
    "impulse_noise": "020047667d80995a",
    "defocus_blur": "96ec1c379267fe3d",
    "glass_blur": "e71c0e613c89b3ca",
    "motion_blur": "7d4df21b80ff779c",
    "zoom_blur": "83fce010e661864e",
    "snow": "8353934ba78ebce6",
    "frost": "2024c5771bc9e2a9",
    "fog": "d1fac96ffbc797d0",
    "brightness": "52ec70bde384bddc",
    "contrast": "19fc84ab45b5dcfd",
    "elastic_transform": "a79bdd191105a88c",
    "pixelate": "380af5e7b7429771",
    "jpeg_compression": "726489a82819e2f9",
    "speckle_noise": "18986c2f9a936693",
    "gaussian_blur": "b7361f471e500566",
    "saturate": "23102848f923988b",
}
# These make OpenBLAS, NumPy, libjpeg-turbo and glibc use the code for a CPU of 2008.
OLD_CPU = {
    "OPENBLAS_CORETYPE": "Nehalem",
    "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR",
    "JSIMD_FORCENONE": "1",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-AVX",
}


def digest(name):
    """The digest of 128 small images and a large one, under a corruption at severity 5."""
    rng = np.random.default_rng(0)
    sha256 = hashlib.sha256()
    for count, side in ((128, 32), (1, 224)):
        clean = rng.integers(0, 256, (count, side, side, 3), np.uint8)
        sha256.update(corrupt(clean, name, 5, constants=side, seeds=range(count)))
    return sha256.hexdigest()[:16]


@pytest.mark.parametrize("name", DIGESTS)
def test_the_bytes_are_those_that_the_stored_results_saw(name):
    assert digest(name) == DIGESTS[name]


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the switches are for x86")
def test_an_old_cpu_gives_the_same_bytes():
    # The libraries read these variables as they load, so this file runs in a new process.
    printed = subprocess.check_output([sys.executable, __file__], env=os.environ | OLD_CPU)
    assert json.loads(printed) == DIGESTS


def test_the_blur_is_exact_arithmetic():
    to_fractions = np.vectorize(Fraction, otypes=[object])
    round_to_20_bits = np.vectorize(lambda x: Fraction(round(x * 2**20), 2**20), otypes=[object])
    plane = np.random.default_rng(0).integers(0, 256, (12, 12))
    weights = to_fractions(_gaussian_matrix(size=12, sigma=1.5, border="nearest", cut=4))
    exact = round_to_20_bits(weights @ plane) @ weights.T
    ours = smooth(plane, sigma=1.5, border="nearest", cut=4)
    assert np.array_equal(ours, exact.astype(np.float32))


if __name__ == "__main__":
    print(json.dumps({name: digest(name) for name in DIGESTS}))
