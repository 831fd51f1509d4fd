"""What a training changed in a network, in a file small enough to commit.

A tensor is kept whole under its own name, or as two thin factors, `NAME.up` and `NAME.down`, whose
product is added to the starting weights. Matrices are kept in half precision. The file records the
network, its starting weights, the recipe and the names of the classes, and serves no others.
"""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest
from shiftlab.models.spec import Recipe
from shiftlab.models.weights.card import NETWORK, Card, HistoryPoint

KIND = "update"
VERSION = 2
CURE = "Make it again with `shiftlab train`, or set the model's `trained` to null."

Update = Mapping[str, Tensor]


def apply(module: nn.Module, update: Update) -> None:
    """Change the module's starting weights into the trained ones."""
    state = module.state_dict()
    for name, tensor in state.items():
        if name in update:
            state[name] = update[name]
        elif f"{name}.up" in update:
            # Products of halves are exact in double precision, so every CPU gets the same weights.
            product = update[f"{name}.up"].double() @ update[f"{name}.down"].double()
            change = product.float().view(tensor.shape)
            state[name] = tensor + change.to(tensor.device)
    module.load_state_dict(state)


def save(path: Path, update: Update, card: Card, recipe: Recipe, classes: Sequence[str]) -> None:
    arrays = {name: tensor.numpy() for name, tensor in update.items()}
    record = {**card, "recipe": recipe.model_dump(mode="json"), "class_names": list(classes)}
    tensorfile.write(path, KIND, VERSION, arrays, record)


def load(path: Path, module: nn.Module, card: Card, recipe: Recipe) -> Card:
    """Apply the file to the module, and return the card with the training's history."""
    arrays, record = tensorfile.read(path, KIND, VERSION, CURE)
    for key in (*NETWORK, "entry", "sha256"):
        _refuse_unless_equal(path, key, record.get(key), card.get(key))
    if "recipe" in record:
        _check_recipe(path, Recipe(**record["recipe"]), recipe)
    else:
        _check_recipe_of_format_1(path, arrays, record["history"], recipe)
    apply(module, {name: torch.from_numpy(array) for name, array in arrays.items()})
    return card | {"history": record["history"], "trained": file_digest(path)}


def check_classes(path: Path, classes: Sequence[str]) -> None:
    """Refuse an update that was trained on other classes. A file of format 1 names none."""
    _, record = tensorfile.read(path, KIND, VERSION, CURE)
    for trained, wanted in zip(record.get("class_names") or (), classes, strict=False):
        if trained != wanted:
            raise ShiftlabError(
                f"{path} was trained with the class '{trained}' where the model's source has "
                f"'{wanted}'. {CURE}"
            )


def _check_recipe(path: Path, trained: Recipe, wanted: Recipe) -> None:
    for key in Recipe.model_fields:
        if key != "precision":  # `auto` follows the machine that trains, so it may differ
            name = f"recipe's {key}"
            _refuse_unless_equal(path, name, getattr(trained, key), getattr(wanted, key))


def _check_recipe_of_format_1(
    path: Path, arrays: tensorfile.Arrays, history: list[HistoryPoint], wanted: Recipe
) -> None:
    """A file of format 1 has no recipe, but its tensors and its history show a part of it."""
    ranks = (array.shape[1] for name, array in arrays.items() if name.endswith(".up"))
    _refuse_unless_equal(path, "recipe's rank", next(ranks, None), wanted.rank)
    if wanted.steps:
        _refuse_unless_equal(path, "recipe's steps", history[-1]["step"], wanted.steps)
    print(
        f"Warning: {path} does not record its classes or all of its recipe, so those cannot be "
        "checked. `shiftlab train` writes a file that does.",
        file=sys.stderr,
    )


def _refuse_unless_equal(path: Path, name: str, trained: object, wanted: object) -> None:
    if trained != wanted:
        raise ShiftlabError(f"{path} was trained with the {name} {trained}, not {wanted}. {CURE}")
