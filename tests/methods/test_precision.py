"""bf16 against float32, with trained weights on real photographs. `-s` prints both errors."""

from itertools import product

import numpy as np
import pytest
import torch

import shiftlab
from shiftlab.data.corruptions import corrupt
from shiftlab.models.nets.architectures import build

IMAGES = 1280


def batches(pixels):
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
    return ((torch.from_numpy(pixels) / 255 - mean) / std).permute(0, 3, 1, 2).split(64)


@pytest.mark.slow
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
