"""What a training changed in a network, in a file small enough to commit.

A tensor is kept whole under its own name, or as two thin factors, `NAME.up` and `NAME.down`, whose
product is added to the starting weights. Matrices are kept in half precision. The file records the
network, its starting weights, the recipe and the names of the classes, and serves no others.
"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest
from shiftlab.models.spec import Recipe
from shiftlab.models.weights.card import NETWORK, Card

KIND, VERSION = "update", 2
CURE = "Make it again with `shiftlab train`, or set the model's `trained` to null."

Update = Mapping[str, Tensor]


def apply(module: nn.Module, update: Update) -> None:
    state = module.state_dict()
    for name, tensor in state.items():
        if name in update:
            state[name] = update[name]
        elif f"{name}.up" in update:
            # Products of halves are exact in double precision, so every CPU gets the same weights.
            change = update[f"{name}.up"].double() @ update[f"{name}.down"].double()
            state[name] = tensor + change.float().view(tensor.shape).to(tensor.device)
    module.load_state_dict(state)


def save(path: Path, update: Update, card: Card, recipe: Recipe, classes: Sequence[str]) -> None:
    arrays = {name: tensor.numpy() for name, tensor in update.items()}
    record = card | {"recipe": recipe.model_dump(mode="json"), "class_names": list(classes)}
    tensorfile.write(path, KIND, VERSION, arrays, record)


def load(path: Path, module: nn.Module, card: Card, recipe: Recipe) -> Card:
    """Apply the file to the module, and return the card with the training's history."""
    arrays, made = tensorfile.read(path, KIND, VERSION, CURE)
    _check(path, "", made, {key: card.get(key) for key in (*NETWORK, "entry", "sha256")})
    if "recipe" in made:
        # `auto` follows the machine that trains, so the precision may differ.
        wanted = recipe.model_dump(mode="json", exclude={"precision"}) | {"rank": recipe.rank}
        _check(path, "recipe's ", Recipe(**made["recipe"]).model_dump(mode="json"), wanted)
    else:
        _check_what_shows(path, arrays, made, recipe)
    apply(module, {name: torch.from_numpy(array) for name, array in arrays.items()})
    return card | {"history": made["history"], "trained": file_digest(path)}


def check_classes(path: Path, classes: Sequence[str]) -> None:
    known = tensorfile.read(path, KIND, VERSION, CURE)[1].get("class_names") or classes
    for then, now in zip(known, classes, strict=False):
        if then != now:
            raise ShiftlabError(
                f"{path} was trained with the class '{then}' where the model's source has '{now}'. "
                f"{CURE}"
            )


def _check(path: Path, whose: str, made: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    for key, value in wanted.items():
        if made.get(key) != value:
            raise ShiftlabError(
                f"{path} was trained with the {whose}{key} {made.get(key)}, not {value}. {CURE}"
            )


def _check_what_shows(path: Path, arrays: tensorfile.Arrays, made: Card, recipe: Recipe) -> None:
    """A file of format 1 has no recipe, but its tensors and its history show a part of it."""
    ranks = (array.shape[1] for name, array in arrays.items() if name.endswith(".up"))
    shown = {"rank": next(ranks, None), "steps": made["history"][-1]["step"]}
    _check(path, "recipe's ", shown, {"rank": recipe.rank, "steps": recipe.steps or shown["steps"]})
    print(
        f"Warning: {path} does not record its classes or all of its recipe, so those cannot be "
        "checked. `shiftlab train` writes a file that does.",
        file=sys.stderr,
    )
