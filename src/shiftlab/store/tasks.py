"""The tasks of a study, each with its key and all that it reads. The workers compute them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.engine.numbering import Numbering
from shiftlab.engine.spec import Run
from shiftlab.keys.code import Code
from shiftlab.keys.key import Key
from shiftlab.models.catalog import ModelCatalog
from shiftlab.store.entries import Store
from shiftlab.store.parts import Part, narrowed

RUNS_IN_A_BUNDLE = 6
SHARED = ", shared with other runs"  # ends the `hardware` of a run that shared its GPU


@dataclass(frozen=True)
class Training:
    """A model's weights: trained by its recipe, or as published."""

    key: Key
    store: Store
    code: Code
    models: ModelCatalog
    train: Part | None  # None if the model is not trained here
    class_names: tuple[str, ...]

    def commit(self) -> None:
        """Commit the weights, or only their card if any machine can make them from their files."""
        self.store.commit(self.key, as_card=self.train is None)


@dataclass(frozen=True)
class Scoring:
    """A model's error on the test split of its source."""

    key: Key
    store: Store
    code: Code
    weights: Key
    test: Part


@dataclass(frozen=True)
class Measuring:
    """A model's source statistics."""

    key: Key
    store: Store
    code: Code
    weights: Key
    train: Part
    fisher_images: int
    layers: tuple[str, ...] = ()


@dataclass(frozen=True)
class Adapting:
    """One run."""

    key: Key
    code: Code
    run: Run
    method: Path | str  # the file of a user's method, or a built-in one as "module:Class"
    weights: Key
    stats: Key | None
    parts: tuple[Part, ...]  # one for each of `run.reads`
    numberings: tuple[Numbering, ...]  # one for each part


Task = Part | Training | Scoring | Measuring | Adapting


@dataclass(frozen=True)
class Bundle:
    """Runs of one method on the same model and images, so that a worker loads these once."""

    runs: tuple[Adapting, ...]
    store: Store
    upcoming: tuple[Part, ...] = ()  # the images that the study needs next
    gib: float = 0  # of GPU memory, if it may share a GPU
    shared: bool = False  # whether it does, which makes its seconds worthless


@dataclass(frozen=True)
class Failure:
    """A run that raised an error."""

    run: Run
    cause: str  # with its cure


def bundle(runs: Iterable[Adapting], store: Store) -> list[Bundle]:
    """Group runs into bundles. Those on the same images stay close, while the cache has these."""
    ordered = sorted(runs, key=_what_it_loads)
    groups = [tuple(group) for _, group in groupby(ordered, _what_it_loads)]
    parts_in_order = dict.fromkeys(group[0].parts for group in groups)
    following = dict(pairwise(parts_in_order))
    bundles = []
    for group in groups:
        upcoming = following.get(group[0].parts, ())
        for start in range(0, len(group), RUNS_IN_A_BUNDLE):
            bundles.append(Bundle(group[start : start + RUNS_IN_A_BUNDLE], store, upcoming))
    return bundles


def file_run(
    store: Store,
    key: Key,
    run: Run,
    arrays: Mapping[str, np.ndarray],
    info: Mapping[str, Any],
    label_digests: Sequence[str],
) -> None:
    """File a run's outcome. The entry says which run it is, and has the digests of the labels of
    `run.reads`, so it can be scored without the study that made it."""
    arrays = dict(arrays)
    for name in arrays.keys() & {"predictions", "clean_predictions"}:
        arrays[name] = narrowed(arrays[name])
    if not run.confidences:
        arrays.pop("confidences", None)
    store.put(key, arrays, {**info, "run": run.to_json(), "label_digests": label_digests})


def _what_it_loads(task: Adapting) -> tuple[str, ...]:
    run = task.run
    images = [run.reads, run.stream.images, run.stream.clean, run.stream.imbalance]
    return repr(images), run.model, run.method, str(run.stats_images)
