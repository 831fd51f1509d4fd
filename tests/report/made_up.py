"""Studies whose results are made up by a known rule, so that nothing has to run."""

import copy
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build
from shiftlab.report.results import Results
from shiftlab.store import table
from shiftlab.study.params import Params, shipped_scales
from shiftlab.study.study import Study
from shiftlab.study.yaml_file import read_yaml

ROOT = Path(__file__).resolve().parents[2]
ERRORS = {"source": 50.0, "cfa": 30.0, "tent": 60.0}
IMAGES = 100


@cache
def _shipped():
    return read_yaml(ROOT / "params.yaml")


def study(tables, grid=(), scale=(), base="quick", root=ROOT, **params):
    """The `base` scale's roles, on a grid of the test's own. It gives verdicts."""
    values = copy.deepcopy(_shipped())
    values |= {key: (values[key] or {}) | change for key, change in params.items()}
    own = values["scales"][base] = copy.deepcopy(shipped_scales()[base])
    small = {"seeds": [1, 2], "corruptions": ["gaussian_noise", "fog"]}
    grid = (own["grid"] if base == "paper" else small) | dict(grid)
    own |= {"tables": tables, "grid": grid, "verdicts": True} | dict(scale)
    return Study.of(Params.parse(values), root, base)


def summary(study, run):
    stream = run.stream
    size = stream.images or study.data.count(stream.data)
    return {
        **{"id": run.id, "model": run.model, "data": stream.data, "method": run.method},
        **{"corruption": "+".join(stream.corruptions), "severity": stream.severity or 0},
        **{"seed": run.seed, "order": stream.order, "batch_size": stream.batch_size},
        **{"rounds": stream.rounds, "images": size * len(stream.passes) * stream.rounds},
        **{"settings": run.settings_json, "precision": run.settings["precision"]},
        **{"error": 50.0, "status": "ok", "diagnostics": '{"stepped": 1.0}'},
        **{"seconds": 1.0 + len(run.method), "memory_mb": 10.0, "hardware": "an abacus"},
    }


def results(study, change=lambda run: {}):
    """With no predictions. Every error is 50, but for `change`."""
    return of_rows(study, [summary(study, run) | change(run) for run in study.all_runs()])


def with_predictions(folder, tables, grid=(), change=lambda run: {}, done=lambda run: True, **more):
    """All predictions are 7, and the first `error` images of each pass are of class 0."""
    made = study(tables, {"images": IMAGES} | dict(grid), root=folder, **more)
    return of_rows(made, [_record(made, run, change(run)) for run in made.all_runs() if done(run)])


def of_rows(study, rows):
    frame = pd.DataFrame(rows, columns=table.SUMMARY + table.COSTS.names[1:]).set_index("id")
    return Results(study, frame, {row["id"]: row for row in rows}.get, {})


def _record(study, run, change):
    row = summary(study, run) | {"error": ERRORS.get(run.method, 40.0) + run.seed} | change
    images, rounds = row["images"], run.stream.rounds
    batches = rounds * -(-images // rounds // run.stream.batch_size)
    arrays = {
        "status": "collapsed" if run.method == "tent" and run.seed == 1 else "ok",
        "curve": np.array([10.0 * (batch % 10) + run.seed for batch in range(batches)]),
        "pass_data": [data for data, _, _ in run.stream.passes],
        "pass_corruptions": [name or "" for _, name, _ in run.stream.passes],
        "pass_sizes": [images // rounds // len(run.stream.passes)] * len(run.stream.passes),
        "predictions": np.full(images, 7, "i4"),
        "confidences": np.full(images, 0.75, "f2"),
        "labels": np.where(np.arange(images) % IMAGES < row["error"], 0, 7).astype("i4"),
        "first_layer": [],
    }
    return row | arrays | change


def save_weights(study):
    name = study.bind("resnet26")
    spec = study.models.spec(name)
    network = build(spec.architecture, 10, **spec.options)
    Classifier(network, spec.model_dump(mode="json") | {"classes": 10}).save(
        study.layout.weights(name)
    )
    for other in set(study.used_models()) - {name}:
        shutil.copy(study.layout.weights(name), study.layout.weights(other))
