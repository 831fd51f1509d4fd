"""Studies whose results are made up by a known rule, so that nothing has to run."""

import copy
import shutil
from functools import cache
from pathlib import Path

import numpy as np

from shiftlab.keys.key import Key
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build
from shiftlab.report.results import Results
from shiftlab.store.records import Measurements, Outputs, Record, Truth
from shiftlab.study.params import Params, shipped_scales
from shiftlab.study.study import Study
from shiftlab.study.yaml_file import read_yaml

ROOT = Path(__file__).resolve().parents[2]
ERRORS = {"source": 50.0, "cfa": 30.0, "tent": 60.0}
IMAGES = 100


@cache
def _shipped_params():
    return read_yaml(ROOT / "params.yaml")


def study(tables, grid=(), scale=(), base="quick", root=ROOT, **params):
    """A study with the `base` scale's roles, on a grid of the test's own. It gives verdicts."""
    values = copy.deepcopy(_shipped_params())
    for section, change in params.items():
        values[section] = (values[section] or {}) | change
    own = copy.deepcopy(shipped_scales()[base])
    if base != "paper":
        own["grid"] = {"seeds": [1, 2], "corruptions": ["gaussian_noise", "fog"]}
    own["grid"] |= dict(grid)
    own |= {"tables": tables, "verdicts": True}
    values["scales"][base] = own | dict(scale)
    return Study.of(Params.parse(values), root, base)


def results(study, change=lambda run: {}, is_done=lambda run: True):
    """Results with no predictions. Every error is 50, unless `change` says otherwise."""
    runs = filter(is_done, study.all_runs())
    return Results(study, {run: record(study, run, **change(run)) for run in runs}.get)


def with_predictions(
    folder, tables, grid=(), change=lambda run: {}, is_done=lambda run: True, **params
):
    """All predictions are 7, and the first `error` images of each pass are of class 0."""
    small = study(tables, {"images": IMAGES} | dict(grid), root=folder, **params)

    def with_arrays(run):
        error = change(run).get("error", ERRORS.get(run.method, 40.0) + run.seed)
        images = IMAGES * len(run.stream.passes) * run.stream.rounds
        usual = {
            "error": error,
            "status": "collapsed" if run.method == "tent" and run.seed == 1 else "ok",
            "predictions": np.full(images, 7),
            "confidences": np.full(images, 0.75, "f2"),
            "labels": np.where(np.arange(images) % IMAGES < error, 0, 7),
        }
        return usual | change(run)

    return results(small, with_arrays, is_done)


def record(study, run, predictions=None, confidences=None, labels=None, **changes):
    """`changes` name measurements, or values that a record would derive, such as `error`."""
    stream = run.stream
    pass_size = stream.images or study.data.count(stream.data)
    images = pass_size * len(stream.passes) * stream.rounds
    measured = Measurements(
        images=images,
        diagnostics={"stepped": 1.0},
        versions={},
        seconds=1.0 + len(run.method),
        memory_mb=10.0,
        hardware="an abacus",
        precision=run.settings["precision"],
    )
    derived = {"error": 50.0, "status": "ok"}
    for name, value in changes.items():
        if name in Measurements._fields:
            measured = measured._replace(**{name: value})
        else:
            derived[name] = value
    order, batch_sizes = _in_order(images, stream.batch_size)
    made = Record(
        run=run,
        key=Key("run", run.id, {"weights": run.model}),
        measured=measured,
        outputs=Outputs(predictions, confidences),
        truth=Truth((), labels, [pass_size] * len(stream.passes), order, batch_sizes, None),
    )
    vars(made).update(derived)  # where a cached property keeps its value
    return made


@cache
def _in_order(images, batch_size):
    """The images arrive by their numbers, and only the last batch may be short."""
    edges = [*range(0, images, batch_size), images]
    return np.arange(images), np.diff(edges)


def save_weights(study):
    """Give every model of the study the same untrained ResNet."""
    name = study.bind("resnet26")
    spec = study.models.spec(name)
    network = build(spec.architecture, 10, **spec.options)
    card = spec.model_dump(mode="json") | {"classes": 10}
    Classifier(network, card).save(study.layout.weights(name))
    for other in set(study.used_models()) - {name}:
        shutil.copy(study.layout.weights(name), study.layout.weights(other))
