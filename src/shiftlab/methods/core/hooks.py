"""The hooks on a model. torch gives each a number that is unique, and that a copy keeps."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn

_KINDS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def on(model: nn.Module) -> dict[int, Callable[..., Any]]:
    """Those of its layers and of its parameters, by number."""
    return {number: hook for table in _tables(model) for number, hook in table.items()}


def remove(model: nn.Module, numbers: Collection[int]) -> None:
    for table in _tables(model):
        for number in table.keys() & numbers:
            del table[number]


@contextmanager
def only(model: nn.Module, numbers: Collection[int]) -> Iterator[None]:
    """Inside, the model has no hooks but these."""
    tables = [(table, dict(table)) for table in _tables(model)]
    remove(model, on(model).keys() - numbers)
    try:
        yield
    finally:
        for table, before in tables:
            table.clear()
            table.update(before)


def _tables(model: nn.Module) -> Iterator[dict[int, Callable[..., Any]]]:
    for module in model.modules():
        yield from filter(None, (vars(module)[kind] for kind in _KINDS))
        yield from filter(None, (p._backward_hooks for p in module.parameters(recurse=False)))
