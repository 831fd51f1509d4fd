"""The one error that shiftlab raises for a problem that its user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class ShiftlabError(ValueError):
    """Bad input or a bad environment. The message names the cause and the cure."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The cure for an unknown name: the nearest known one, or else all of them."""
    known = list(choices)
    if not known:
        return "Remove it."
    if nearest := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(known)}."
