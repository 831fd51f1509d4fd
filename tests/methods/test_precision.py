"""The stated precision holds, and bf16 costs little accuracy. `-s` prints both errors."""

from itertools import product
from operator import attrgetter

import numpy as np
import pytest
import torch

import shiftlab
from shiftlab.data.corruptions import corrupt
from shiftlab.methods.core.precision import arithmetic, has_bf16
from shiftlab.models.nets.architectures import build

IMAGES = 1280


SWITCHES = {
    "cuda": ("cuda.matmul", "cudnn.conv", "cudnn.rnn"),
    "cpu": ("mkldnn.matmul", "mkldnn.conv"),
}


def switches(device):
    return [attrgetter(name)(torch.backends).fp32_precision for name in SWITCHES[device]]


@pytest.mark.parametrize("caller", ["nothing", "older switch", "newer switch"])
@pytest.mark.parametrize(
    ("device", "precision", "expected"),
    [("cuda", "fp32", "ieee"), ("cuda", "tf32", "tf32"), ("cpu", "fp32", "ieee")],
)
def test_the_stated_precision_holds_and_the_callers_comes_back(caller, device, precision, expected):
    default = switches("cuda"), switches("cpu")
    try:
        if caller == "older switch":
            torch.set_float32_matmul_precision("medium")
        torch.backends.fp32_precision = "tf32" if caller == "newer switch" else "none"
        before = switches(device)
        with arithmetic(precision, torch.device(device)):
            assert set(switches(device)) == {expected}
            if device == "cuda":  # torch.compile reads the older ones
                older = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
                assert set(older) == {precision == "tf32"}
                assert torch.get_float32_matmul_precision() in ("high", "highest")
        assert switches(device) == before
        if caller == "older switch":
            assert torch.get_float32_matmul_precision() == "medium"
        if caller == "newer switch":  # the others follow it still
            torch.backends.fp32_precision = "none"
            assert switches(device)[0] == "none"
    finally:
        torch.set_float32_matmul_precision("highest")
        torch.backends.fp32_precision = "none"
        for names, values in zip(SWITCHES.values(), default, strict=True):
            for name, value in zip(names, values, strict=True):
                attrgetter(name)(torch.backends).fp32_precision = value


def batches(pixels):
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return ((torch.from_numpy(pixels) / 255 - mean) / std).permute(0, 3, 1, 2).split(64)


@pytest.mark.slow
@pytest.mark.skipif(not has_bf16(torch.device("cpu")), reason="emulated bf16 takes too long")
def test_mean_error_agrees_within_three_tenths_of_a_point(shared):
    files = ("cifar10_resnet20_weights", "cifar10_train_10k", "cifar10_test")
    weights, train, test = (np.load(shared / "data" / f"{name}.npz") for name in files)
    model = build("cifar_resnet20", 10)
    model.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
    labels = torch.from_numpy(train["labels"][:IMAGES]).split(64)
    source = zip(batches(train["images"][:IMAGES]), labels, strict=True)
    stats = shiftlab.source_stats(model, source, fisher_images=0)

    errors = {"fp32": [], "bf16": []}
    for name in ("gaussian_noise", "motion_blur", "fog"):
        pixels = corrupt(test["images"][:IMAGES], name, 5, constants="32", seeds=np.arange(IMAGES))
        for method, precision in product(("source", "tent", "cfa"), errors):
            adapted = shiftlab.adapt(model, method, stats=stats, precision=precision)
            predicted = torch.cat([adapted(images).argmax(1) for images in batches(pixels)])
            errors[precision].append(100 * np.mean(predicted.numpy() != test["labels"][:IMAGES]))
    exact, rounded = np.array(errors["fp32"]), np.array(errors["bf16"])
    gap = np.abs(exact - rounded).max()
    print(f"float32 {exact.mean():.2f} %, bf16 {rounded.mean():.2f} %, widest gap {gap:.2f}")
    assert abs(exact.mean() - rounded.mean()) < 0.3
