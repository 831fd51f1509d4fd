"""How well the rule of `shiftlab.study.fallback` chooses, with the labels as the judge.

    python studies/fallback.py CACHE.parquet > studies/fallback.md

It needs CIFAR-10 and CIFAR-100 under SHIFTLAB_DATA, and about ten minutes of one core. Runs that
the cache holds are not made again.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.corruptions import HELD_OUT
from shiftlab.engine import passes
from shiftlab.engine.feeding import in_batches
from shiftlab.files import downloads
from shiftlab.methods import lookup
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights.pretrained import assemble
from shiftlab.study.fallback import CANDIDATES, OWN_SCALE, judge

IMAGES, CORRUPTIONS = 512, HELD_OUT[:3]  # spatter cannot be generated
HIGH = "tent, high rate"
SETTINGS = {HIGH: {"optimizer": "adam", "lr": 0.1, "clip": None}}
# A set-up is the share of the classes, whether they arrive sorted, the batch size and the methods.
RESNET = {
    "shuffled": (1, False, 64, ["norm", "t3a", "lame", "neo", "tent", "cfa", HIGH]),
    "half of the classes": (0.5, False, 64, ["norm", "t3a", "lame", "neo", "cfa"]),
    "a fifth of the classes": (0.2, False, 64, ["norm", "t3a", "lame", "neo", "cfa"]),
    "sorted by class": (1, True, 64, ["norm", "t3a", "lame", "tent"]),
    "batch size 1": (1, False, 1, ["norm"]),
}
VIT = {
    "shuffled": (1, False, 64, ["t3a", "neo", "cfa", HIGH]),
    "6 % of the classes": (0.06, False, 64, ["neo", "cfa"]),
}
MODELS = {
    "resnet26_short": ("cifar10", (1, 3, 5), RESNET),
    "vit_ti16_cifar100": ("cifar100", (1, 5), VIT),
}
STREAM = ["model", "corruption", "severity", "setup"]
PAGE = """# How well the fallback chooses

`studies/fallback.py` wrote this page. All figures are points of top-1 error. A *gain* is over the
unadapted model, and a *regret* is what is lost to a choice made with the labels.

## Held-out corruptions, on which the rule was fixed

Each stream has 512 test images under our speckle noise, Gaussian blur or saturation: CIFAR-10 at
severities 1, 3 and 5, and CIFAR-100 at 1 and 5. The methods are among NORM, T3A, LAME, NEO, Tent
and CFA at their defaults, and Tent with Adam at 0.1. The rule's form and its constants were chosen
on these runs, so these figures flatter it.

Each method against the unadapted model:

{}

`--method auto`, among those of its candidates that were run on the stream. The best fixed method
is one that was run on all the streams of its row:

{}"""


def held_out_runs(name, done):
    source, severities, setups = MODELS[name]
    shifted = {"kind": "corrupted", "base": source, "constants": 32}
    data = DataCatalog({"shifted": shifted}, downloads(Path()))
    train, stats = data.open(source, "train"), None
    classes = len(train.classes)
    model = assemble(ModelCatalog({}, downloads(Path())), name, classes)
    for number, stream in enumerate(product([name], CORRUPTIONS, severities, setups)):
        share, by_class, batch_size, methods = setups[stream[3]]
        if not (methods := [m for m in ["source", *methods] if (*stream, m) not in done]):
            continue
        if "cfa" in methods and not stats:
            stats = passes.measure(model, train.sample(2000), 0, name)
        rng, whole = (
            np.random.default_rng(number),
            data.open("shifted_held_out", "test", *stream[1:3]),
        )
        kept = np.isin(whole.labels, rng.permutation(classes)[: int(share * classes)])
        target = whole.take(rng.permutation(np.flatnonzero(kept))[:IMAGES])
        order = np.argsort(target.labels, kind="stable") if by_class else np.arange(IMAGES)
        adapted = [
            lookup(m.partition(",")[0])(model.module, stats=stats, **SETTINGS.get(m, {}))
            for m in methods
        ]
        answers = passes.stream(adapted, model, target, in_batches(order, batch_size), name)
        for method, said in zip(methods, answers, strict=True):
            arrays = {"predictions": said.predictions, "confidences": said.confidences}
            yield dict(
                zip(STREAM, stream, strict=True), method=method, labels=target.labels, **arrays
            )


def held_out(cache, models=MODELS):
    runs = pd.read_parquet(cache).to_dict("records") if cache.exists() else []
    done = {tuple(run[key] for key in [*STREAM, "method"]) for run in runs}
    for name in models:
        for run in held_out_runs(name, done):
            runs.append(run)
            pd.DataFrame(runs).to_parquet(cache)
    return pd.DataFrame(runs)


def judged(runs):
    """Each run's gain over Source in points, and the rule's verdict on it."""
    rows = []
    for key, same in runs.groupby(["model", "setup", "stream"]):
        is_source = same["method"] == "source"
        others = same[~is_source].drop_duplicates("method")
        for source, run in product(same[is_source].itertuples(), others.itertuples()):
            assert np.array_equal(run.labels, source.labels)
            confidences = None if run.method in OWN_SCALE else run.confidences
            verdict = judge(source.predictions, source.confidences, run.predictions, confidences)
            right, before = (100 * (r.predictions == r.labels).mean() for r in (run, source))
            rows.append([*key, run.method, right - before, verdict.trusted, verdict.score])
    columns = ["model", "setup", "stream", "method", "gain", "trusted", "score"]
    return pd.DataFrame(rows, columns=columns).eval("kept = gain * trusted")


def each_method(runs):
    def row(some):
        return {
            "Runs": len(some),
            "Gain, always kept": some["gain"].mean(),
            "Gain, by the rule": some["kept"].mean(),
            "Regret": (some["gain"].clip(lower=0) - some["kept"]).mean(),
            "Worst, always kept": some["gain"].min(),
            "Worst, by the rule": some["kept"].min(),
            "Over 2 worse": (some["kept"] < -2).sum(),
        }

    return tabled(runs, row)


def auto(runs):
    def row(some):
        stream = ["model", "setup", "stream"]
        tried = some[some["method"].isin(CANDIDATES)]
        chosen = tried.sort_values(["trusted", "score"]).groupby(stream)["kept"].last()
        gains = some.pivot(index=stream, columns="method", values="gain").loc[chosen.index]
        fixed = gains.dropna(axis=1).assign(source=0).mean()
        best = gains.filter(CANDIDATES).max(axis=1).clip(lower=0)
        return {
            "Streams": len(chosen),
            "Gain": chosen.mean(),
            "Regret: best candidate": (best - chosen).mean(),
            "Regret: best of all": (gains.max(axis=1).clip(lower=0) - chosen).mean(),
            "Regret: best fixed": fixed.max() - chosen.mean(),
            "Which is": fixed.idxmax(),
            "Worst": chosen.min(),
        }

    tried = runs["method"].isin(CANDIDATES).groupby([runs["model"], runs["setup"]]).transform("any")
    return tabled(runs[tried], row)


def tabled(runs, row):
    groups = [*runs.groupby(["model", "setup"], sort=False), (("all", ""), runs)]
    rows = [{"Model": model, "Set-up": setup} | row(some) for (model, setup), some in groups]
    return pd.DataFrame(rows).to_markdown(index=False, floatfmt="z.1f")


def main():
    runs = held_out(Path(sys.argv[1]))
    tuning = judged(runs.assign(stream=runs["corruption"] + runs["severity"].astype(str)))
    print(PAGE.format(each_method(tuning), auto(tuning)))


if __name__ == "__main__":
    main()
