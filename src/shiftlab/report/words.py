"""Numbers, lists and settings as they read in a sentence."""

from collections.abc import Iterable
from typing import Any


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(words: Iterable[object]) -> str:
    """`a, b and c`, without repeats."""
    *most, last = dict.fromkeys(map(str, words))
    return f"{', '.join(most)} and {last}" if most else last


def spell(value: Any) -> str:
    """A setting's value, as params.yaml would have it."""
    if isinstance(value, list | tuple):
        return " + ".join(map(spell, value))
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)
