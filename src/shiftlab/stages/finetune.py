"""Turn every model of the study into a weights file: trained by its recipe, or as published."""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from shiftlab.engine.training import low_rank
from shiftlab.engine.training.finetune import train
from shiftlab.errors import ShiftlabError
from shiftlab.files import writable
from shiftlab.models import checkpoint
from shiftlab.models.builtin import BUILT_IN
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import update
from shiftlab.models.weights.card import Card, captioned, read_card, warning
from shiftlab.models.weights.pretrained import assemble
from shiftlab.schema import fold
from shiftlab.stages import compute
from shiftlab.store.devices import choose
from shiftlab.study import clean_error
from shiftlab.study.study import Study


def run(study: Study) -> dict[str, Card]:
    """Returns the card of each model."""
    tasks, models, cards = compute.begin(study), study.used_models(), {}
    compute.complete(study, list(map(tasks.training, models)), "models")
    compute.complete(study, list(map(tasks.scoring, models)), "clean errors")
    for name in models:
        score = tasks.scoring(name).key
        facts = {"name": name, "class_names": tasks.class_names(name), **study.store.info(score)}
        study.store.export(tasks.training(name).key, study.layout.weights(name), **facts)
        study.store.export(score, study.layout.score(name))
        cards[name] = captioned(read_card(study.layout.weights(name)), study.models.spec(name))
        own = name not in BUILT_IN and not study.models.spec(name).recipe
        if own and (facts["clean_error"] or 0) > 100 * clean_error.SUSPECT:
            classifier = checkpoint.load(study.layout.weights(name), choose("auto"))
            where = f"{study.models.spec(name).source}, the source of {name}"
            clean_error.check(classifier, tasks.scoring(name).test.open(), where)
        if message := warning(cards[name]):
            print(f"Warning: {message}", file=sys.stderr)
    return cards


def train_update(study: Study, name: str, out: Path) -> None:
    """Train the model again, whether or not it has a `trained` file, and write such a file."""
    own = dict(study.params.models)
    own[fold(name)] = {**own.get(study.models.spec(name).name, {}), "trained": None}
    models = ModelCatalog(own, study.models.root, study.models.base)
    if (spec := models.spec(name)).recipe is None:
        raise ShiftlabError(f"{name} has no recipe. Give it one under models.{name}.recipe.")
    if out.exists() or not writable(out):
        raise ShiftlabError(f"{out} exists, or cannot be written. Name another file.")
    study.data.prepare(spec.source)
    images, resume = study.data.open(spec.source, "train"), out.with_name(f".{out.name}.resume")
    start = assemble(models, name, len(images.classes))
    start.module.to(replace(compute.workers(study), threads=torch.get_num_threads()).prepare())
    learner = train(start, spec.recipe, images, resume)
    update.save(out, low_rank.changes(learner.module), learner.card)
    resume.unlink(missing_ok=True)
