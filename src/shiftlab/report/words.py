"""Numbers, lists and settings as they read in a sentence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from funcy import group_values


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


def span(values: Iterable[float], form: str = ",") -> str:
    """`3`, or `1 to 5`."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(f"{value:{form}}" for value in (ordered[0], ordered[-1])))


def signed(points: float, decimals: int = 2) -> str:
    return f"{points:+z.{decimals}f}".replace("-", "−") if points else f"{0:.{decimals}f}"


def named(fields: Iterable[str]) -> str:
    """The fields in which runs differ, such as "checkpoint, number of images and settings (lr)"."""
    fields = ["number of images" if field == "size" else field for field in fields]
    plain = [field for field in fields if not field.startswith("setting ")]
    settings = [field.removeprefix("setting ") for field in fields if field not in plain]
    return listing(plain + ([f"settings ({listing(settings)})"] if settings else []))


def cited(numbers: Iterable[str]) -> str:
    """Such as "CFA Tables 1 and 3; CFA Figure 2"."""
    kinds = group_values(each.rpartition(" ")[::2] for each in numbers)
    return "; ".join(f"{k}{'s' if len(n) > 1 else ''} {listing(n)}" for k, n in kinds.items())


def absences(
    opening: str, reasons: Iterable[Sequence[str]], join: Callable[[list[str]], str] = listing
) -> Iterator[str]:
    """From pairs of what is absent and why: a line for each reason, after `opening`."""
    names = group_values((why, name) for name, why in reasons)
    return (f"{opening}: {join(each)}. {why}".strip() for why, each in names.items())
