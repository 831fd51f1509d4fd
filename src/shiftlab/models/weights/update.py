"""What a training changed in a network, in a file small enough to commit.

A tensor is kept whole under its own name, or as two thin factors, `NAME.up` and `NAME.down`, whose
product is added to the starting weights. Matrices are kept in half precision.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest
from shiftlab.models.weights.card import Card

KIND, VERSION = "update", 1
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


def save(path: Path, update: Update, card: Card) -> None:
    tensorfile.write(path, KIND, VERSION, {k: v.numpy() for k, v in update.items()}, card)


def load(path: Path, module: nn.Module, card: Card) -> Card:
    """Apply the file to the module, and return the card with the training's history."""
    arrays, made = tensorfile.read(path, KIND, VERSION, CURE)
    for key in ("architecture", "options", "classes", "size", "mean", "std", "sha256"):
        if made[key] != card[key]:
            raise ShiftlabError(
                f"{path} was trained with the {key} {made[key]}, not {card[key]}. {CURE}"
            )
    apply(module, {name: torch.from_numpy(array) for name, array in arrays.items()})
    return card | {"history": made["history"], "trained": file_digest(path)}
