"""The stated precision holds, and bf16 costs little accuracy. `-s` prints both errors."""

import numpy as np
import pytest
import torch
from torch import backends

import shiftlab
from shiftlab.data.corruptions import corrupt
from shiftlab.methods.core.precision import arithmetic, has_bf16, resolve
from shiftlab.models.nets.architectures import build
from tests.methods import tiny

IMAGE_COUNT = 1280

# These are torch's newer switches for the precision of float32 arithmetic.
SWITCHES = {
    "cuda": [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn],
    "cpu": [backends.mkldnn.matmul, backends.mkldnn.conv],
}

every_precision = pytest.mark.parametrize(
    ("device", "precision"), [("cuda", "fp32"), ("cuda", "tf32"), ("cpu", "fp32")]
)


@pytest.fixture(autouse=True)
def _restore_the_switches():
    switches = SWITCHES["cuda"] + SWITCHES["cpu"]
    defaults = [switch.fp32_precision for switch in switches]
    yield
    torch.set_float32_matmul_precision("highest")
    backends.fp32_precision = "none"
    for switch, default in zip(switches, defaults, strict=True):
        switch.fp32_precision = default


def switch_values(device):
    return [switch.fp32_precision for switch in SWITCHES[device]]


def assert_holds_and_is_undone(device, precision):
    callers_values = switch_values(device)
    tf32 = precision == "tf32"
    with arithmetic(precision, torch.device(device)):
        assert set(switch_values(device)) == {"tf32" if tf32 else "ieee"}
        if device == "cuda":  # torch.compile reads the older switches
            assert backends.cuda.matmul.allow_tf32 == tf32
            assert backends.cudnn.allow_tf32 == tf32
            assert torch.get_float32_matmul_precision() in ("high", "highest")
    assert switch_values(device) == callers_values


@every_precision
def test_the_stated_precision_holds_over_torchs_defaults(device, precision):
    assert_holds_and_is_undone(device, precision)


@every_precision
def test_the_stated_precision_holds_over_the_callers_older_switch(device, precision):
    torch.set_float32_matmul_precision("medium")
    assert_holds_and_is_undone(device, precision)
    assert torch.get_float32_matmul_precision() == "medium"


@every_precision
def test_the_stated_precision_holds_over_the_callers_newer_switch(device, precision):
    backends.fp32_precision = "tf32"
    assert_holds_and_is_undone(device, precision)

    # The device's switch for products still follows the overall one.
    backends.fp32_precision = "none"
    assert switch_values(device)[0] == "none"


@pytest.mark.parametrize(("cpu_has_bf16", "expected"), [(False, "fp32"), (True, "bf16")])
def test_only_auto_precision_follows_the_hardware(monkeypatch, cpu_has_bf16, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: cpu_has_bf16)
    assert resolve("auto", "cpu") == expected
    assert resolve("FP32", "cpu") == "fp32"
    assert resolve("bf16", "cpu") == "bf16"


def normalised_batches(pixels):
    mean = torch.tensor([0.485, 0.456, 0.406])
    std = torch.tensor([0.229, 0.224, 0.225])
    images = (torch.from_numpy(pixels) / 255 - mean) / std
    return images.permute(0, 3, 1, 2).split(64)


def first_images(path):
    """The first images of a file, and their labels."""
    arrays = np.load(path)
    return arrays["images"][:IMAGE_COUNT], torch.from_numpy(arrays["labels"][:IMAGE_COUNT])


def cifar_resnet20(path):
    model = build("cifar_resnet20", 10)
    model.load_state_dict({name: torch.from_numpy(value) for name, value in np.load(path).items()})
    return model


@pytest.mark.slow
@pytest.mark.skipif(not has_bf16(torch.device("cpu")), reason="emulated bf16 takes too long")
def test_mean_error_agrees_within_three_tenths_of_a_point(shared):
    model = cifar_resnet20(shared / "data/cifar10_resnet20_weights.npz")
    source_pixels, source_labels = first_images(shared / "data/cifar10_train_10k.npz")
    source = zip(normalised_batches(source_pixels), source_labels.split(64), strict=True)
    stats = shiftlab.source_stats(model, source, fisher_images=0)

    clean_pixels, labels = first_images(shared / "data/cifar10_test.npz")
    streams = []
    for corruption in ("gaussian_noise", "motion_blur", "fog"):
        pixels = corrupt(clean_pixels, corruption, 5, constants="32", seeds=np.arange(IMAGE_COUNT))
        streams.append(normalised_batches(pixels))

    def errors_at(precision):
        errors = []
        for batches in streams:
            for method in ("source", "tent", "cfa"):
                adapted = shiftlab.adapt(model, method, stats=stats, precision=precision)
                wrong = tiny.run(adapted, batches).argmax(1) != labels
                errors.append(100 * wrong.double().mean().item())
        return np.array(errors)

    exact = errors_at("fp32")
    rounded = errors_at("bf16")
    widest_gap = np.abs(exact - rounded).max()
    print(f"float32 {exact.mean():.2f} %, bf16 {rounded.mean():.2f} %, widest gap {widest_gap:.2f}")
    assert abs(exact.mean() - rounded.mean()) < 0.3
