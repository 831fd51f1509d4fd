"""Turn every model of the study into a weights file: trained by its recipe, or as published."""

import sys

from shiftlab.files import keep_folder
from shiftlab.models.builtin import BUILT_IN
from shiftlab.models.weights.card import Card, captioned, warning
from shiftlab.stages import compute
from shiftlab.store.tasks import Scoring
from shiftlab.study import outputs
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks
from shiftlab.workers import devices


def run(study: Study) -> dict[str, Card]:
    """Make the models that the store lacks, and return the card of each model."""
    tasks = compute.begin(study)
    compute.complete(tasks, tasks.trainings(), "models")
    tasks = Tasks(study, check_files=False)
    compute.complete(tasks, tasks.scorings(), "clean errors")
    # A committed card stands for a model whose files are not here, or that takes a training.
    easily_made = [
        task for task in tasks.trainings() if not task.train and _has_files(study, task.key.name)
    ]
    compute.make_whole(tasks, easily_made, "models")

    cards = {name: _export(tasks, name) for name in study.used_models()}
    keep_folder(study.layout.outputs / "models")
    scores = [scoring.key for scoring in tasks.scorings()]
    outputs.export(study.store, scores, study.layout.entries("finetune"))
    for card in cards.values():
        if message := warning(card):
            print(f"Warning: {message}", file=sys.stderr)
    return cards


def _has_files(study: Study, model: str) -> bool:
    return not study.models.problems(model) and study.models.present(model)


def _export(tasks: Tasks, model: str) -> Card:
    """Write the model's weights file if the weights are on this machine, and return its card."""
    study = tasks.study
    training = tasks.training(model)
    scoring = tasks.scoring(model)
    error = study.store.info(scoring.key)["clean_error"]
    facts = {"name": model, "class_names": tasks.class_names(model), "clean_error": error}
    training.commit()
    if study.store.holds(training.key):
        compute.make_whole(tasks, [training], "models")  # which compares them with their card
        outputs.export_whole(study.store, training.key, study.layout.weights(model), **facts)
        _explain_high_error(study, model, scoring, error)
    return captioned(study.store.info(training.key) | facts, study.models.spec(model))


def _explain_high_error(study: Study, model: str, scoring: Scoring, error: float) -> None:
    """A user's checkpoint that errs often probably has other classes or another input."""
    spec = study.models.spec(model)
    if model in BUILT_IN or spec.recipe or not study.data.present(spec.source):
        return
    from shiftlab.models import checkpoint  # both import torch
    from shiftlab.study import clean_error

    if error <= 100 * clean_error.SUSPECT:
        return
    classifier = checkpoint.load(study.layout.weights(model), devices.choose("auto"))
    clean_error.check(classifier, scoring.test.open(), f"{spec.source}, the source of {model}")
