"""Measure the choices that the NHL paper leaves open, on two shifts that no table reports.

    python studies/nhl_defaults.py WEIGHTS.npz CIFAR10.npz [--images N] [--groups GROUP ...]

WEIGHTS.npz holds the state dict of a ResNet-20 (`cifar_resnet20`), and CIFAR10.npz has `images`
(uint8, N × 32 × 32 × 3) and `labels`. Prints a Markdown table; docs/nhl.md discusses it.
"""

import argparse
import copy
import time
from functools import cache

import numpy as np
import torch
from scipy.ndimage import gaussian_filter

import shiftlab
from shiftlab.models.nets.architectures import build

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
BATCH = 128

# The starting point, spelt out so that the study does not move with the defaults that it sets.
START = {
    "modulate": "stage1",
    "optimizer": "adam",
    "batch_stats": True,
    "hebbian_lr": 1e-3,
    "tau": 0.1,
    "reduction": "max_abs",
    "anti_hebbian": False,
    "input_scale": "none",
}
SETS = ("stage1", "stage1+stage2", "stage1+stage2+stage3", "norms", "stage1+norms")
GROUPS = {
    "modulate": [{"modulate": name} for name in (*SETS, "none")]
    + [{"modulate": name, "optimizer": "sgd"} for name in ("stage1", "stage1+stage2+stage3")],
    "rule": [
        {"reduction": "mean"},
        {"reduction": "per_filter"},
        {"anti_hebbian": True},
        {"input_scale": "batch"},
        {"input_scale": "pixels"},
        {"hebbian_lr": 0.01},
        {"hebbian_lr": 0.1},
        {"tau": 1.0},
        {"tau": 0.05},
        {"batch_stats": False},
        {"batch_stats": False, "modulate": "none"},
    ],
    # For the whole test set: the best parameter set again, then the step alone in stronger forms.
    "long": [{"modulate": "stage1"}, {"modulate": "stage1+stage2"}]
    + [
        {"modulate": "none", **change}
        for change in (
            {},
            {"hebbian_lr": 0.01},
            {"hebbian_lr": 0.01, "tau": 1.0},
            {"hebbian_lr": 0.01, "anti_hebbian": True},
            {"hebbian_lr": 0.01, "input_scale": "pixels"},
            {"shrink": 8},
            {"shrink": 8, "tau": 1.0},
            {"shrink": 8, "anti_hebbian": True},
            {"shrink": 8, "input_scale": "pixels"},
            {"shrink": 8, "reduction": "mean"},
        )
    ]
    + [{"modulate": "stage1+stage2", "shrink": 8}],
}
BASELINES = {
    "source": {},
    "norm": {},
    "tent": {"optimizer": "adam", "clip": None, "modulate": "norms"},
}


def shifted_streams(path, count):
    """Speckle noise of deviation 0.2 and Gaussian blur of 1 px, on the same shuffled images."""
    data = np.load(path)
    random = np.random.default_rng(0)
    if not 2 <= count <= len(data["labels"]):
        raise SystemExit(f"--images is {count}, but {path} has {len(data['labels'])} images.")
    order = random.permutation(len(data["labels"]))[:count]
    x = data["images"][order].astype(np.float32) / 255
    streams = []
    for pixels in (x + x * random.normal(0, 0.2, x.shape), gaussian_filter(x, (0, 1, 1, 0))):
        inputs = ((pixels.clip(0, 1) * 255).round() / 255 - MEAN) / STD
        streams.append(torch.from_numpy(inputs).float().permute(0, 3, 1, 2))
    return streams, torch.from_numpy(data["labels"][order])


@torch.no_grad()
def shrunk(model, factor):
    """The same function with smaller first filters: the BatchNorm after them makes up for it."""
    model = copy.deepcopy(model)
    model.conv1.weight /= factor
    model.bn1.running_mean /= factor
    model.bn1.running_var /= factor**2
    model.bn1.eps /= factor**2
    return model


def paired(wrong, other):
    """The difference in error, with a 95% interval over images. An image's shifts count as one."""
    difference = (wrong - other).mean(0)
    return f"{difference.mean():+.2f} ± {1.96 * difference.std() / len(difference) ** 0.5:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("weights")
    parser.add_argument("cifar10")
    parser.add_argument("--images", type=int, default=4000)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=["rule", "modulate"])
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="bf16")
    args = parser.parse_args()

    model = build("cifar_resnet20", 10)
    model.load_state_dict({name: torch.from_numpy(v) for name, v in np.load(args.weights).items()})
    model.pretrained_cfg = {"mean": MEAN, "std": STD}
    streams, labels = shifted_streams(args.cifar10, args.images)

    @cache
    def run(method, shrink=1, **settings):
        """100 for each wrong prediction (shifts × images), and how far the first filters moved."""
        source = shrunk(model, shrink)
        filters = source.conv1.weight.detach()
        adapted = shiftlab.adapt(source, method, precision=args.precision, **settings)
        wrong = []
        moved = 0.0
        for stream in streams:
            adapted.reset()
            predicted = torch.cat([adapted(images).argmax(1) for images in stream.split(BATCH)])
            wrong.append(100.0 * (predicted != labels))
            change = adapted.model.conv1.weight - filters
            moved += float(change.norm() / filters.norm()) / len(streams)
        return torch.stack(wrong), moved

    def row(name, wrong, *more):
        errors = (f"{error:.2f}" for error in (*wrong.mean(1), wrong.mean()))
        versus = paired(wrong, run("nhl", **START)[0])
        print("|", " | ".join([name, *errors, versus, *more]), "|", flush=True)

    print(
        "| | Speckle | Blur | Mean | Against the start | Without the step | Step's effect | Moved |"
    )
    print("|---" * 8 + "|")
    for method, settings in BASELINES.items():
        row(method, run(method, **settings)[0], "", "", "")
    for change in (change for group in args.groups for change in GROUPS[group]):
        settings = START | change
        wrong, moved = run("nhl", **settings)
        gradient = {key: settings[key] for key in ("modulate", "optimizer", "batch_stats")}
        without = run("nhl", **gradient, hebbian_lr=0)[0]
        name = ", ".join(f"`{key}={value}`" for key, value in change.items())
        row(name, wrong, f"{without.mean():.2f}", paired(wrong, without), f"{moved:.0%}")
    print(
        f"\n{args.images} images a shift, {args.precision}, {time.process_time():.0f} CPU seconds"
    )


if __name__ == "__main__":
    main()
