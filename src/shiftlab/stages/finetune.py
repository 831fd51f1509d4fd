"""Turn every model of the study into a weights file: trained by its recipe, or as published."""

import sys

from shiftlab.errors import ShiftlabError
from shiftlab.models.weights.card import Card, captioned, read_card, warning
from shiftlab.study import manifests
from shiftlab.study.study import Study
from shiftlab.study.work import Work


def run(study: Study) -> dict[str, Card]:
    """Returns the card of each model."""
    if changed := list(manifests.changed_weights(study)):
        raise ShiftlabError("\n".join(changed))
    work, models = Work(study), study.models_of(study.items)
    work.complete(trainings := work.trainings(models), "models")
    work.complete(scorings := work.scorings(models), "clean errors", quietly=True)
    cards = {}
    for name, training, scoring in zip(models, trainings, scorings, strict=True):
        clean_error = study.store.get(scoring.key)[1]["clean_error"]
        facts = {"name": name, "clean_error": clean_error, "class_names": work.class_names(name)}
        news = captioned(facts, study.models.spec(name))
        study.store.export(training.key, study.layout.weights(name), **news)
        cards[name] = read_card(study.layout.weights(name))
        if message := warning(cards[name]):
            print(f"Warning: {message}", file=sys.stderr)
    return cards
