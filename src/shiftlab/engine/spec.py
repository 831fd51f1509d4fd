"""A run as a frozen value: everything that a user can choose about it."""

import json
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from itertools import product
from typing import Any

from shiftlab.engine.streams import Order, levels
from shiftlab.files import value_digest
from shiftlab.methods.core.settings import MethodSettings

Read = tuple[str, str | None, int | None]  # a data set's test split, its corruption and severity

# At these values a field is left out of a run's id, so that runs from before it keep theirs.
_UNRECORDED = {"then": (), "rounds": 1, "deadline": None, "clean": None, "imbalance": None}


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
    then: tuple[Read, ...] = ()  # passes over further data sets, with no reset
    rounds: int = 1  # how often the whole stream comes, with no reset
    deadline: float | None = None  # the time between two batches, in unadapted forward passes
    clean: str | None = None  # the data set on which forgetting is measured
    imbalance: float | None = None  # the commonest class over the rarest, in a long-tailed subset

    @property
    def passes(self) -> list[Read]:
        """All the passes of one round."""
        names: tuple[str | None, ...] = self.corruptions or (None,)
        return [*product([self.data], names, levels(self.order, self.severity)), *self.then]

    @property
    def protocol(self) -> dict[str, Any]:
        """The fields after `batch_size` that are in use."""
        values = {name: getattr(self, name) for name in _UNRECORDED}
        return {name: value for name, value in values.items() if value != _UNRECORDED[name]}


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
        stream = values["stream"]
        tuples = {
            "corruptions": tuple(stream["corruptions"]),
            "then": tuple(map(tuple, stream["then"])),
        }
        others = {name: value for name, value in values.items() if name != "stream"}
        return cls(stream=Stream(**stream | tuples), **others)

    def to_json(self) -> dict[str, Any]:
        """Without the fields that it does not use and that a release lacks."""
        values = asdict(self)
        if self.stats_images is None:
            del values["stats_images"]
        if self.stream.imbalance is None:
            del values["stream"]["imbalance"]
        return values

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.settings_json))

    @property
    def reads(self) -> list[Read]:
        """The stream's passes, and last the clean images if forgetting is measured."""
        stream = self.stream
        return [*stream.passes, (stream.clean, None, None)] if stream.clean else stream.passes

    @property
    def twin(self) -> "Run":
        """Source on the same stream, at the same precision. Source has the one seed 0, because
        the order of a stream cannot change what it predicts."""
        if self.method == "source":
            return self
        plain = MethodSettings(precision=self.settings.get("precision", "fp32"))
        settings = json.dumps(plain.model_dump(mode="json"), sort_keys=True)
        return replace(self, method="source", settings_json=settings, seed=0, stats_images=None)

    @property
    def spec(self) -> list[Any]:
        """What a key must hold of the run, beside its seed, weights, images and code. It has no
        names, so that a renamed model or data set computes nothing."""
        stream = self.stream
        arrival: list[Any] = [stream.order, stream.concentration, stream.batch_size]
        if stream.protocol.keys() - {"imbalance"}:  # which shows in the digest of the images
            arrival += [len(stream.then), stream.rounds, stream.deadline, bool(stream.clean)]
        return [arrival, self.settings, self.confidences]

    def __str__(self) -> str:
        stream = self.stream
        shift = [*stream.corruptions, *([f"severity {stream.severity}"] if stream.severity else [])]
        where = ", ".join([stream.data, *shift, f"seed {self.seed}"])
        return f"{self.method} with {self.model} on {where} (run {self.id})"

    @cached_property
    def id(self) -> str:
        stream = {name: v for name, v in vars(self.stream).items() if name not in _UNRECORDED}
        whole = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.confidences:  # as with _UNRECORDED
            del whole["confidences"]
        if self.stats_images is None:
            del whole["stats_images"]
        return value_digest(whole | {"stream": stream | self.stream.protocol})[:16]
