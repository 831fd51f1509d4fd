"""Numbers, lists and settings as they are printed."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(words: Iterable[object]) -> str:
    """Join words as `a, b and c`, without repeats."""
    *others, last = dict.fromkeys(map(str, words))
    return f"{', '.join(others)} and {last}" if others else last


def spell(value: object) -> str:
    """A setting's value, as params.yaml would have it."""
    if isinstance(value, list | tuple):
        return " + ".join(map(spell, value))
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return f"{value:g}" if isinstance(value, float) else str(value)


def signed(points: float, decimals: int = 2) -> str:
    sign = "+" if points else ""
    return f"{points:{sign}z.{decimals}f}".replace("-", "−")
