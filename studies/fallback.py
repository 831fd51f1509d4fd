"""How well `--method auto` chooses, on shifts that its rule was not fixed on.

    python studies/fallback.py > studies/fallback.md

It needs CIFAR-10 under SHIFTLAB_DATA, and about ten minutes of one core.
"""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.images import concatenate
from shiftlab.engine import passes
from shiftlab.engine.streams import in_batches
from shiftlab.files import downloads
from shiftlab.methods import lookup
from shiftlab.methods.auto import candidates, verdict
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.fallback import Guesses, Mix, read_mix
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights.pretrained import assemble

CLASSES = 10
MODELS = {"resnet26_short": "ResNet-26", "vit_ti16_cifar10": "ViT-Ti/16"}
SHIFTS = [None, "gaussian_noise", "contrast", "defocus_blur", "snow"]
# Each class's share, the commonest first.
MIXES = {
    "one class": np.eye(CLASSES)[0],
    "a 70 % class": np.array([0.7, *[0.3 / (CLASSES - 1)] * (CLASSES - 1)]),
    "a long tail": np.geomspace(100, 1, CLASSES),
    "even": np.ones(CLASSES),
}
# A folder's size → its shifts, and how many folders each gets.
SIZES = {40: (SHIFTS, 3), 200: (SHIFTS, 3), 2000: (SHIFTS[:3], 1)}
PAGE = """# How well `auto` chooses

`studies/fallback.py` wrote this page. A *gain* is in points of top-1 error over the unadapted
model, with no source statistics and in batches of 64. The folders hold CIFAR-10's test images and
their mirror images: clean, or at severity 5 under our Gaussian noise, contrast, defocus blur or
snow. The largest have the first three of those. In the long tail, the commonest class is 100 times
the rarest.

The rule was fixed beforehand on speckle noise, Gaussian blur and saturation. The last two columns
choose between NORM and NEO by the same score, without reading the mix of classes.

{}"""


def folder(images, shares, size, rng):
    """Which class is the commonest is drawn too."""
    counts = rng.multinomial(size, shares / shares.sum())
    rows = [
        rng.permutation(np.flatnonzero(images.labels == label))[:count]
        for label, count in zip(rng.permutation(CLASSES), counts, strict=True)
    ]
    return images.take(rng.permutation(np.concatenate(rows)))


def with_mirrors(images):
    mirrored = replace(images, read=lambda rows: images.read(rows)[:, :, ::-1])
    return concatenate([images, mirrored])


def gains(model, images):
    """Of `auto`, and of the same choice if every mix is taken to be even."""
    tried = candidates(batch_stats=bool(batch_norms(model.module)), source_stats=False)
    methods = {name: lookup(name)(model.module) for name in ["source", *tried, "neo"]}
    batches = in_batches(np.arange(len(images)), 64)
    answers = passes.stream(list(methods.values()), model, images, batches, "")
    said = {
        name: Guesses(each.predictions, each.confidences)
        for name, each in zip(methods, answers, strict=True)
    }

    def accuracy(name):
        return 100 * (said[name].predictions == images.labels).mean()

    def gain(names, mix):
        verdicts = {x: verdict(methods[x], said[x], said["source"], mix) for x in names}
        best = max(verdicts, key=verdicts.get)
        return accuracy(best) - accuracy("source") if verdicts[best].trusted else 0.0

    mix = read_mix(said["source"], said.get("early_norm"), CLASSES)
    return gain(tried, mix), gain(methods.keys() & {"norm", "neo"}, Mix(CLASSES, uneven=False))


def measure():
    data = DataCatalog({}, downloads(Path()))
    for name, title in MODELS.items():
        model = assemble(ModelCatalog({}, downloads(Path())), name, CLASSES)
        rng = np.random.default_rng(0)
        for mix, size in product(MIXES, SIZES):
            shifts, repeats = SIZES[size]
            for shift in shifts * repeats:
                whole = (
                    data.open("cifar10_generated", "test", shift, 5)
                    if shift
                    else data.open("cifar10")
                )
                images = folder(with_mirrors(whole), MIXES[mix], size, rng)
                yield title, mix, size, *gains(model, images)


def main():
    keys = ["Model", "Mix", "Images"]
    folders = pd.DataFrame(measure(), columns=[*keys, "auto", "unread"])
    columns = {
        "Folders": ("auto", "size"),
        "Mean gain": ("auto", "mean"),
        "Worst": ("auto", "min"),
        "Mean gain, mix unread": ("unread", "mean"),
        "Worst, mix unread": ("unread", "min"),
    }
    table = folders.groupby(keys, sort=False).agg(**columns).reset_index()
    print(PAGE.format(table.to_markdown(index=False, floatfmt="z.1f")))


if __name__ == "__main__":
    main()
