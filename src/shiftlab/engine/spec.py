"""A run as a frozen value: everything that a user can choose about it."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from shiftlab.engine.streams import Order, levels
from shiftlab.files import value_digest


@dataclass(frozen=True)
class Stream:
    """The target images and how they arrive."""

    data: str
    corruptions: tuple[str, ...] = ()  # empty for a set that has none
    severity: int | None = None
    images: int | None = None  # for each corruption; None is all of them
    order: Order = "shuffled"
    concentration: float | None = None  # of the Dirichlet order
    batch_size: int = 64

    @property
    def domains(self) -> list[tuple[str | None, int | None]]:
        """The corruption and severity of each pass over the set."""
        names: tuple[str | None, ...] = self.corruptions or (None,)
        return [(name, level) for name in names for level in levels(self.order, self.severity)]


@dataclass(frozen=True)
class Run:
    """One pass of one method over one stream, starting from the source weights."""

    model: str
    stream: Stream
    method: str
    settings_json: str  # every setting, defaults included, so that equal runs compare equal
    seed: int

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.settings_json))

    def __str__(self) -> str:
        stream = self.stream
        shift = [*stream.corruptions, *([f"severity {stream.severity}"] if stream.severity else [])]
        where = ", ".join([stream.data, *shift, f"seed {self.seed}"])
        return f"{self.method} with {self.model} on {where} (run {self.id})"

    @cached_property
    def id(self) -> str:
        return value_digest(asdict(self))[:16]
