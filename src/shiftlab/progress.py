"""Progress bars slow enough to relay from a notebook to the terminal."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(
    steps: Iterable[Any] | None, label: str, *, quiet_for: float = 0, **options: Any
) -> "tqdm[Any]":
    """A bar that appears once the work has lasted `quiet_for` seconds. `options` are tqdm's.

    A bar that appears at once stays on the screen when the work ends, and a late one is erased.
    """
    return tqdm(
        steps,
        desc=label,
        mininterval=2,
        delay=quiet_for,
        leave=quiet_for == 0,
        ncols=90,
        **options,
    )
