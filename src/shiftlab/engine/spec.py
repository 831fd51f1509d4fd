"""A run as a frozen value: everything that a user can choose about it. It imports no torch."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from typing import Any

from shiftlab.engine.streams import PROTOCOL_DEFAULTS, Read, Stream
from shiftlab.files import value_digest
from shiftlab.methods.core.settings import MethodSettings


@dataclass(frozen=True)
class Run:
    """One pass of one method over one stream, starting from the source weights."""

    model: str
    stream: Stream
    method: str
    settings_json: str  # every setting, defaults included, so that equal runs compare equal
    seed: int
    confidences: bool = True  # whether its result keeps one for each image
    stats_images: int | None = None  # behind its source statistics, if not as many as the model's

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Run":
        stream = dict(values["stream"])
        # JSON has turned the tuples into lists.
        stream["corruptions"] = tuple(stream["corruptions"])
        stream["then"] = tuple(tuple(read) for read in stream["then"])
        others = {name: value for name, value in values.items() if name != "stream"}
        return cls(stream=Stream(**stream), **others)

    def to_json(self) -> dict[str, Any]:
        """The run as plain values. Unused fields that an earlier release lacks are left out."""
        values = asdict(self)
        if self.stats_images is None:
            del values["stats_images"]
        if self.stream.imbalance is None:
            del values["stream"]["imbalance"]
        return values

    @property
    def settings(self) -> dict[str, Any]:
        return json.loads(self.settings_json)

    @property
    def reads(self) -> list[Read]:
        """The stream's passes, and last the clean images if forgetting is measured."""
        if self.stream.clean:
            return [*self.stream.passes, (self.stream.clean, None, None)]
        return self.stream.passes

    @property
    def source_run(self) -> "Run":
        """The run of Source on the same stream, at the same precision.

        Source has the one seed 0, because the order of a stream cannot change what it predicts.
        """
        if self.method == "source":
            return self
        settings = _source_settings(self.settings.get("precision", "fp32"))
        return replace(self, method="source", settings_json=settings, seed=0, stats_images=None)

    @property
    def key_parts(self) -> list[Any]:
        """What a key must hold of the run, beside its seed, weights, images and code.

        It has no names, so that a renamed model or data set computes nothing.
        """
        stream = self.stream
        arrival: list[Any] = [stream.order, stream.concentration, stream.batch_size]
        # An imbalance shows in the digest of the images.
        if any(name != "imbalance" for name in stream.protocol):
            arrival += [len(stream.then), stream.rounds, stream.deadline, bool(stream.clean)]
        return [arrival, self.settings, self.confidences]

    def __str__(self) -> str:
        where = [self.stream.data, *self.stream.corruptions]
        if self.stream.severity:
            where.append(f"severity {self.stream.severity}")
        where.append(f"seed {self.seed}")
        return f"{self.method} with {self.model} on {', '.join(where)} (run {self.id})"

    @cached_property
    def id(self) -> str:
        """A digest of the run. Later fields count only where they are used, so old ids hold."""
        stream = vars(self.stream)
        first_fields = {name: stream[name] for name in stream if name not in PROTOCOL_DEFAULTS}
        values: dict[str, object] = {
            "model": self.model,
            "stream": first_fields | self.stream.protocol,
            "method": self.method,
            "settings_json": self.settings_json,
            "seed": self.seed,
        }
        if not self.confidences:
            values["confidences"] = self.confidences
        if self.stats_images is not None:
            values["stats_images"] = self.stats_images
        return value_digest(values)[:16]


@cache
def _source_settings(precision: str) -> str:
    settings = MethodSettings.model_validate({"precision": precision})
    return json.dumps(settings.model_dump(mode="json"), sort_keys=True)
