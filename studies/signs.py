"""How often each of the command's warnings is right, on CIFAR-10 under generated corruptions.

    python studies/signs.py > studies/signs.md

It needs CIFAR-10 under SHIFTLAB_DATA, as `make real` leaves it.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import shiftlab
from shiftlab.data.catalog import DataCatalog
from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.engine import passes
from shiftlab.engine.feeding import in_batches
from shiftlab.files import downloads
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights.pretrained import assemble
from shiftlab.photos.warnings import signs

IMAGES, SHORT, BATCH = 640, 192, 64
ADAM = {"optimizer": "adam", "clip": None, "precision": "auto"}
METHODS = [("source", {"precision": "auto"}), ("norm", {"precision": "auto"})]
METHODS += [("tent", ADAM | {"lr": rate}) for rate in (0.001, 0.1)]
HEADING = f"""# How often the warnings are right

`studies/signs.py` wrote this page from {{}} streams of CIFAR-10 with our 15 corruptions, at
severity 3 or 5, on the shipped ResNet-26. They hold all ten classes or two, and {IMAGES} or {SHORT}
images in batches of {BATCH}. The methods are NORM, and Tent with Adam at 0.001 and 0.1. *Harm* is a
higher error than the unadapted model's. *No gain* is Tent less than a point better than NORM.
Other models and shifts will give other shares.
"""


def runs():
    data = DataCatalog({}, downloads(Path()))
    model = assemble(ModelCatalog({}, downloads(Path())), "resnet26_short", 10)
    for number, (corruption, classes) in enumerate(product(CORRUPTIONS, (10, 2))):
        rng = np.random.default_rng(number)
        whole = data.open("cifar10_generated", "test", corruption, 3 + 2 * (number // 2 % 2))
        kept = np.flatnonzero(np.isin(whole.labels, rng.permutation(10)[:classes]))
        target = whole.take(rng.permutation(kept)[:IMAGES])
        adapted = [shiftlab.adapt(model.module, name, **settings) for name, settings in METHODS]
        before, *after = passes.stream(
            adapted, model, target, in_batches(np.arange(IMAGES), BATCH), ""
        )
        # A short stream is the start of a long one.
        for size, (method, answers) in product(
            (IMAGES, SHORT), zip(adapted[1:], after, strict=True)
        ):
            source, norm, ours = (
                100 * (each.predictions != target.labels)[:size].mean()
                for each in (before, after[0], answers)
            )
            shown = signs(method, True, in_batches(np.arange(size), BATCH), before, answers)
            row = {
                "worse": ours > source,
                "idle": norm - ours < 1,
                "learns": method.title != "NORM",
            }
            yield row | dict.fromkeys(shown, True)


def main():
    names = ["few classes", "falling confidence", "collapse", "short stream"]
    frame = (
        pd.DataFrame(runs())
        .reindex(columns=["worse", "idle", "learns", *names])
        .fillna(False)
        .astype(bool)
    )
    frame["any of the first three"] = frame[names[:3]].any(axis=1)
    rows = []
    for name in [*names[:3], "any of the first three", names[3]]:
        some, fact = (frame[frame.learns], "idle") if name == names[3] else (frame, "worse")
        shares = (
            f"{side[fact].sum()} of {len(side)}" for side in (some[some[name]], some[~some[name]])
        )
        rows.append([name, "no gain" if fact == "idle" else "harm", *shares])
    print(HEADING.format(len(frame)))
    columns = ["Warning", "Foretells", "True when warned", "True when not warned"]
    print(pd.DataFrame(rows, columns=columns).to_markdown(index=False))


if __name__ == "__main__":
    main()
