"""Turn every model of the study into a weights file: trained by its recipe, or as published."""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from shiftlab.engine.training import low_rank
from shiftlab.engine.training.finetune import train
from shiftlab.errors import ShiftlabError
from shiftlab.files import keep_folder, value_digest, writable
from shiftlab.models import checkpoint
from shiftlab.models.builtin import BUILT_IN
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import update
from shiftlab.models.weights.card import Card, captioned, warning
from shiftlab.models.weights.pretrained import assemble
from shiftlab.schema import fold
from shiftlab.stages import compute
from shiftlab.store.code import READS, TRAINS, Code
from shiftlab.store.devices import choose
from shiftlab.study import clean_error, outputs
from shiftlab.study.keys import Tasks
from shiftlab.study.study import Study


def run(study: Study) -> dict[str, Card]:
    """Returns the card of each model."""
    tasks = compute.begin(study)
    models = study.used_models()
    compute.complete(tasks, map(tasks.training, models), "models")
    tasks = Tasks(study, check_files=False)
    compute.complete(tasks, map(tasks.scoring, models), "clean errors")
    # A committed card stands for a model whose files are not here, or that takes a training.
    at_hand = [name for name in models if not study.models.problems(name)]
    at_hand = [name for name in at_hand if study.models.present(name)]
    untrained = [tasks.training(name) for name in at_hand if not tasks.training(name).train]
    compute.make_whole(tasks, untrained, "models")

    cards = {name: _export(tasks, name) for name in models}
    keep_folder(study.layout.outputs / "models")
    scores = [tasks.scoring(name).key for name in models]
    outputs.export(study.store, scores, study.layout.entries("finetune"))
    for card in cards.values():
        if message := warning(card):
            print(f"Warning: {message}", file=sys.stderr)
    return cards


def _export(tasks: Tasks, name: str) -> Card:
    """Write the model's weights file if the weights are on this machine, and return its card."""
    study = tasks.study
    spec = study.models.spec(name)
    training = tasks.training(name)
    scoring = tasks.scoring(name)
    facts = {"name": name, "class_names": tasks.class_names(name), **study.store.info(scoring.key)}
    training.commit()
    if study.store.holds(training.key):
        compute.make_whole(tasks, [training], "models")  # which compares them with their card
        outputs.export_whole(study.store, training.key, study.layout.weights(name), **facts)
        own = name not in BUILT_IN and not spec.recipe
        suspect = facts["clean_error"] > 100 * clean_error.SUSPECT
        if own and suspect and study.data.present(spec.source):
            classifier = checkpoint.load(study.layout.weights(name), choose("auto"))
            clean_error.check(
                classifier, scoring.test.open(), f"{spec.source}, the source of {name}"
            )
    return captioned(study.store.info(training.key) | facts, spec)


def train_update(study: Study, name: str, out: Path) -> None:
    """Train the model again, whether or not it has a `trained` file, and write such a file."""
    own = dict(study.params.models)
    own[fold(name)] = {**own.get(study.models.spec(name).name, {}), "trained": None}
    models = ModelCatalog(own, study.models.root, study.models.base)
    if (spec := models.spec(name)).recipe is None:
        raise ShiftlabError(f"{name} has no recipe. Give it one under models.{name}.recipe.")
    if out.exists() or not writable(out):
        raise ShiftlabError(f"{out} exists, or cannot be written. Name another file.")
    manifest = study.data.prepare(spec.source)
    images = study.data.open(spec.source, "train")
    start = assemble(models, name, len(images.classes))
    start.module.to(replace(compute.workers(study), threads=torch.get_num_threads()).prepare())
    # A killed training is resumed only on the same images, and by the same code.
    inputs = value_digest([manifest, Code.of([*READS, *TRAINS]).parts])
    resume = out.with_name(f".{out.name}.{inputs[:8]}.resume")
    learner = train(start, spec.recipe, images, resume)
    update.save(out, low_rank.changes(learner.module), learner.card, spec.recipe, images.classes)
    resume.unlink(missing_ok=True)
