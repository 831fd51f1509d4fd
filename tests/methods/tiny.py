"""Tiny models, and the few helpers that the tests of the methods share."""

import torch
from timm.models import VisionTransformer
from torch import nn

from benchmarks.timing import noise
from shiftlab.methods.core.randomness import seeded
from shiftlab.models.nets.architectures import build

UNNORMALISED = {"mean": (0.0, 0.0, 0.0), "std": (1.0, 1.0, 1.0)}  # a model's `pretrained_cfg`


def cnn(classes=4):
    with seeded(0):
        model = nn.Sequential(
            nn.Conv2d(3, 6, 3),
            nn.BatchNorm2d(6),
            nn.ReLU(),
            nn.AdaptiveMaxPool2d(1),
            nn.Flatten(),
            nn.Linear(6, classes),
        )
    return model.eval()


def cnn_with_two_norms():
    """A CNN whose second BatchNorm sees one value an image, and whose ReLU works in place."""
    with seeded(0):
        model = nn.Sequential(
            nn.Conv2d(3, 6, 3),
            nn.BatchNorm2d(6),
            nn.ReLU(inplace=True),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.BatchNorm1d(6),
            nn.Linear(6, 4),
        )
    return model.eval()


def resnet(architecture="resnet26", classes=5, widths=(4, 8, 8), **options):
    """A ResNet with one block in each of its three stages."""
    return build(architecture, classes, blocks=1, widths=widths, **options)


def vit(classes=4, width=8, depth=2, heads=2):
    """A ViT that cuts images of 8 × 8 pixels into four patches."""
    with seeded(0):
        model = VisionTransformer(
            img_size=8,
            patch_size=4,
            num_classes=classes,
            embed_dim=width,
            depth=depth,
            num_heads=heads,
        )
    return model.eval()


def linear(weight, bias):
    outputs, inputs = weight.shape
    layer = nn.Linear(inputs, outputs)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def pixels(*shape):
    """Random values from 0 to 1, which are the same at every call."""
    return torch.rand(shape, generator=generator())


def one_hot_images(labels):
    """Noisy images of eight channels and 2 × 2 pixels, in which class y lights channel y."""
    lit = 4 * torch.eye(8)[labels]
    return lit[..., None, None] + noise(len(labels), 8, 2, 2) / 4


def run(model, batches):
    """The logits of all the batches, which the model is given in turn."""
    return torch.cat([model(images) for images in batches])


def entropy(logits):
    """The entropy of each row's softmax, by torch's own code."""
    return torch.distributions.Categorical(logits=logits).entropy()


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


def assert_near(actual, expected):
    """Allow what a few steps make of sums that were taken in another order."""
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
