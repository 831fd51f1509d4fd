"""Turn every model of the study into a weights file: trained by its recipe, or as published."""

import sys

from shiftlab.models.weights.card import Card, captioned, read_card, warning
from shiftlab.stages import compute
from shiftlab.study.study import Study


def run(study: Study) -> dict[str, Card]:
    """Returns the card of each model."""
    tasks, models, cards = compute.begin(study), study.models_of(study.items), {}
    compute.complete(study, list(map(tasks.training, models)), "models")
    compute.complete(study, list(map(tasks.scoring, models)), "clean errors")
    for name in models:
        score = tasks.scoring(name).key
        facts = {"name": name, "class_names": tasks.class_names(name), **study.store.info(score)}
        study.store.export(tasks.training(name).key, study.layout.weights(name), **facts)
        study.store.export(score, study.layout.score(name))
        cards[name] = captioned(read_card(study.layout.weights(name)), study.models.spec(name))
        if message := warning(cards[name]):
            print(f"Warning: {message}", file=sys.stderr)
    return cards
