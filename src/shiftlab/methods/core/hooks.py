"""The hooks on a model. torch gives each a number that is unique, and that a copy keeps."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

Hooks = dict[int, Callable[..., Any]]  # by number

_KINDS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def on(model: nn.Module) -> Hooks:
    """Every hook on the model's layers and parameters."""
    hooks: Hooks = {}
    for table in _tables(model):
        hooks.update(table)
    return hooks


def remove(model: nn.Module, numbers: Collection[int]) -> None:
    for table in _tables(model):
        for number in table.keys() & numbers:
            del table[number]


@contextmanager
def only(model: nn.Module, numbers: Collection[int]) -> Iterator[None]:
    """Inside, the model has no hooks but those with these `numbers`."""
    backups = [(table, dict(table)) for table in _tables(model)]
    remove(model, on(model).keys() - numbers)
    try:
        yield
    finally:
        for table, backup in backups:
            table.clear()
            table.update(backup)


def _tables(model: nn.Module) -> Iterator[Hooks]:
    """The dictionaries in which torch keeps the model's hooks, without the empty ones."""
    for module in model.modules():
        for kind in _KINDS:
            if table := vars(module)[kind]:
                yield table
        for parameter in module._parameters.values():  # every step asks, and `parameters` is slow
            if parameter is not None and parameter._backward_hooks:
                yield parameter._backward_hooks
