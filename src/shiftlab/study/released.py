"""What earlier releases stored, read as it is or filed again in today's form.

A converted entry keeps the digest of the code that made it. So it is outdated work like any other,
until `shiftlab adopt` or the shipped ledger vouches for that code.

- 0.3 filed an entry under one digest of its key, and wrote the key into it.
- 0.2 did the same, but knew source statistics by their contents.
- 0.1 wrote no key. Today's inputs, with the digests of that release's files in `released.json`,
  give the names under which it would have filed them.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from funcy import group_values, omit, project

from shiftlab import tensorfile
from shiftlab.data.folders.photo_sets import FolderProvider
from shiftlab.data.folders.trees import bounded_digest, size_digest
from shiftlab.data.readers.imagenet import ImageFolders
from shiftlab.engine.spec import Run
from shiftlab.files import file_digest, read_json, value_digest
from shiftlab.keys.key import Key, Kind, Maker
from shiftlab.models.weights import card
from shiftlab.store import table
from shiftlab.store.entries import VERSIONS, Contents, Entry
from shiftlab.store.parts import file_labels
from shiftlab.store.records import JSON
from shiftlab.store.tasks import Adapting, Training, file_run
from shiftlab.study.study import Study
from shiftlab.study.tasks import DECIDE_TRAINING, Tasks

if TYPE_CHECKING:
    import pandas as pd

FILES = Path(__file__).with_suffix(".json")
FIRST = Maker("0.1", "")
ROUNDING = 1e-4  # relative
DEVICES = ("cpu", "cuda")
LAYER = "layer."  # began the name of an inner layer's statistics in a released moment file
# The fields that a stream had in 0.1.
_FIRST_STREAM = (
    "data",
    "corruptions",
    "severity",
    "images",
    "order",
    "concentration",
    "batch_size",
)
_ARRAYS = {"predictions": "i4", "confidences": "f2", "first_layer": "f4", "clean_predictions": "i4"}
_PLAIN = ("images", "pass_sizes", "normalisation", "precision", "device", "served", *table.COUNTS)
_COSTS = table.COSTS.names[1:]


def is_release(maker: Maker) -> bool:
    """Whether an earlier release made the work. Those kept the whole SHA-256 of their code."""
    return maker.code == FIRST.code or len(maker.code) == 64


def results_files(study: Study) -> list[Path]:
    """The stages' results files, and the copies that 0.2 and 0.3 kept in the report."""
    folders = study.layout.outputs, study.layout.report
    return [path for folder in folders for path in sorted(folder.glob("results/[!.]*.parquet"))]


def read_results(path: Path, columns: Sequence[str]) -> "pd.DataFrame":
    """A results file of any format, with its costs. A column that it lacks is empty."""
    runs = table.read(path)
    costs = path.parents[1] / "costs" / path.name
    if costs.is_file():
        runs = runs.merge(table.read(costs), "left", "id")
    if "rounds" not in runs:
        runs["rounds"] = 1
    lacking = [name for name in (*columns, *_COSTS) if name not in runs]
    return runs.assign(**dict.fromkeys(lacking))[[*columns, *_COSTS]]


def entries(study: Study, kind: Kind) -> list[Entry]:
    """The files of this kind that an earlier release left in the store."""
    paths = (study.layout.store / kind).glob("*/[!.]*.safetensors")
    return [Entry(path, kind) for path in sorted(paths) if "-" not in path.name]


def unconverted(study: Study) -> list[Path]:
    """The weights, runs and kept results of earlier releases that have no entry of today's form."""
    earlier = [entry.path for kind in ("weights", "run") for entry in entries(study, kind)]
    earlier += [path for path in results_files(study) if study.layout.report in path.parents]
    if not earlier:
        return []
    today = (entry for kind in ("weights", "run") for entry in study.store.entries(kind))
    converted = {entry.info.get("converted") for entry in today}
    return [path for path in earlier if path.name not in converted]


def convert_weights(tasks: Tasks) -> None:
    """File the earlier weights that took a training. The others are made again from their files."""
    study = tasks.study
    for training in map(tasks.training, study.used_models()):
        if not training.train or study.store.find(training.key):
            continue
        for entry, maker in _earlier_weights(tasks, training):
            arrays, info = entry.read()
            info = card.digested(info, arrays) | {"converted": entry.path.name}
            key = training.key.made_by(_completed(maker, training.key, {}))
            study.store.put(key, arrays, info, commit=False)


def convert_runs(tasks: Tasks) -> None:
    """File the earlier runs. The images, weights and moment files of the study must be known."""
    store = tasks.store
    earlier = _EarlierRuns(tasks)
    for task in tasks.runs(every_setting=True):
        if store.find(task.key):
            continue
        for stored in earlier.candidates(task):
            arrays, info = stored.read()
            key = task.key.made_by(_completed(stored.maker, task.key, info["versions"]))
            if info["precision"] == task.run.settings["precision"] and not store.find(key):
                info["converted"] = stored.file.name
                file_run(store, key, task.run, arrays, info, _file_labels_of(tasks, task))


def _file_labels_of(tasks: Tasks, task: Adapting) -> list[str]:
    digests = []
    for numbering, part in zip(task.numberings, task.parts, strict=True):
        labels = numbering.labels(tasks.image_info(part).labels)
        digests.append(file_labels(tasks.store, labels, numbering.classes))
    return digests


def _completed(maker: Maker, today: Key, versions: dict[str, str]) -> Maker:
    """Releases had fewer libraries in their keys. One that is not on record counts as today's."""
    recorded = {name: version.partition("+")[0] for name, version in versions.items()}
    recorded |= _releases(maker)
    libraries = [
        f"{name} {recorded.get(name, now)}" for name, now in _releases(today.maker).items()
    ]
    return Maker(maker.code, ", ".join(libraries))


def _releases(maker: Maker) -> dict[str, str]:
    """The release of each library, from the text in a key."""
    return dict(library.split() for library in maker.libraries.split(", ") if library)


def _earlier_weights(tasks: Tasks, training: Training) -> Iterator[tuple[Entry, Maker]]:
    study = tasks.study
    model = training.key.name
    recipe = study.models.spec(model).model_dump(mode="json", include=DECIDE_TRAINING)
    wanted = {**training.key.parts, "recipe": value_digest(recipe)}
    stored = [*entries(study, "weights"), Entry(study.layout.weights(model), "weights")]
    for entry in stored:
        if entry.key is None or not is_release(entry.key.maker):
            continue
        if all(entry.key.parts[part] == wanted[part] for part in ("recipe", "start", "images")):
            yield entry, entry.key.maker
            return
    if entries(study, "weights"):
        for name in _FirstRelease(tasks).weights_names(model):
            yield from ((entry, FIRST) for entry in stored if entry.path.stem == name)


class _Stored(NamedTuple):
    """A run of an earlier release: an entry of its store, or a row of a results file."""

    file: Path
    key: Key | None

    @property
    def maker(self) -> Maker:
        return self.key.maker if self.key else FIRST

    def read(self) -> Contents:
        return self._read_row() if self.file.suffix == ".parquet" else self._read_entry()

    def _read_entry(self) -> Contents:
        arrays, info = tensorfile.read(self.file, "run", VERSIONS["run"], "Delete it.")
        if self.key is None:  # 0.1 also stored what is derived today
            info = project(info, [*_PLAIN, *JSON, *_COSTS])
        return project(arrays, _ARRAYS), omit(info, ["adopted"])

    def _read_row(self) -> Contents:
        assert self.key is not None
        costs = self.file.parents[1] / "costs" / self.file.name
        (results,) = table.read_arrow(self.file, ids=[self.key.name]).to_pylist()
        (cost,) = table.read_arrow(costs, ids=[self.key.name]).to_pylist()
        row = {name: value for name, value in (results | cost).items() if value is not None}
        arrays = {name: np.array(row[name], kind) for name, kind in _ARRAYS.items() if name in row}
        info = project(row, [*_PLAIN, *_COSTS])
        info |= {name: json.loads(row[name]) for name in JSON}
        return arrays, info


class _EarlierRuns:
    """Finds what earlier releases computed from the inputs of one of today's runs."""

    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        study = tasks.study
        stored = [_Stored(entry.path, entry.key) for entry in entries(study, "run")]
        stored += [each for path in results_files(study) for each in _rows(path)]
        self._by_id = group_values((each.key.name, each) for each in stored if each.key)
        self._unkeyed = {each.file.stem: each for each in stored if not each.key}
        self._first = _FirstRelease(tasks)
        self._alike = cache(self._alike_moments)

    def candidates(self, task: Adapting) -> Iterator[_Stored]:
        """The earlier runs on the same inputs, whatever precision they came to."""
        today = task.key.parts
        moments = {today["moments"]}
        alike = self._alike(task.run.model) if task.stats else {}
        layers = self.tasks.study.method(task.run.method).inner_layers
        moments.update(_digest_of_what_is_read(arrays, layers) for arrays in alike.values())
        for run in _as_asked(task.run):
            for stored in self._by_id.get(run.id, ()):
                assert stored.key is not None
                then = stored.key.parts
                same = all(then[part] == today[part] for part in ("weights", "images"))
                if same and then["moments"] in moments:
                    yield stored
            if self._unkeyed:
                moment_files: Iterable[str | None] = alike if task.stats else [None]
                names = self._first.run_names(run, today["weights"], moment_files)
                yield from filter(None, map(self._unkeyed.get, names))

    def _alike_moments(self, model: str) -> dict[str, tensorfile.Arrays]:
        """By its SHA-256, each earlier moment file that is today's but for rounding."""
        study = self.tasks.study
        key = self.tasks.measuring(model).key
        if not study.store.holds(key):
            return {}
        now, info = study.store.get(key)
        alike = {}
        for entry in entries(study, "moments"):
            if entry.info.get("digest") == info["digest"]:  # of the weights
                then, _ = entry.read()
                shared = [name for name in then if name in now or not name.startswith(LAYER)]
                if all(name in now and _close(then[name], now[name]) for name in shared):
                    alike[file_digest(entry.path)] = then
        return dict(alike)


class _FirstRelease:
    """The names under which 0.1 filed its work."""

    def __init__(self, tasks: Tasks) -> None:
        self.tasks = tasks
        self.study = tasks.study
        self._files = read_json(FILES)
        self._manifest = cache(
            lambda name: self._as_recorded(dict(tasks.dataset(name).manifest or {}))
        )

    def weights_names(self, model: str) -> Iterator[str]:
        spec = self.study.models.spec(model)
        start = read_json(self.study.layout.weights_manifest(model))
        del start["trained"]
        fields = spec.model_dump(mode="json", exclude={"trained"})
        for versions, device in product(self._versions, DEVICES):
            data = self._data(spec.source, versions)
            yield value_digest(
                [model, fields, start, data, self._code("finetune", versions), device]
            )

    def run_names(self, run: Run, weights: str, moments: Iterable[str | None]) -> Iterator[str]:
        if run.stream.protocol or run.stats_images:  # it had none of those
            return
        fields = run.to_json()
        del fields["confidences"]
        fields["stream"] = {name: fields["stream"][name] for name in _FIRST_STREAM}
        asked = run.settings["precision"]
        precisions = ("fp32", "bf16") if asked == "auto" else [asked]
        for versions in self._versions:
            data = self._data(run.stream.data, versions)
            code = self._code("run", versions, run.method)
            files = product(self._weights_files.get(weights, ()), moments)
            for inputs, device, precision in product(files, DEVICES, precisions):
                yield value_digest([fields, [*inputs, data], code, [device, precision]])

    @cached_property
    def _versions(self) -> list[dict[str, str]]:
        """Today's libraries, and each set that some run records."""
        from shiftlab.engine import meters  # which imports torch

        versions = [meters.versions()]
        for entry in entries(self.study, "run"):
            if not entry.key and entry.info.get("versions", versions[0]) not in versions:
                versions.append(entry.info["versions"])
        return versions

    @cached_property
    def _weights_files(self) -> dict[str, list[str]]:
        """The SHA-256 of its weights files, by today's digest of their contents."""
        pairs = []
        for entry in entries(self.study, "weights"):
            if not entry.key:
                arrays, info = entry.read()
                pairs.append((card.digested(info, arrays)["digest"], file_digest(entry.path)))
        return group_values(pairs)

    def _code(self, work: str, versions: dict[str, str], method: str | None = None) -> str:
        files = self._files[work]
        if method:
            own = self.study.own_file(method)
            method_file = (
                [own.name, file_digest(own)] if own else self._files["methods"].get(method)
            )
            files = [method_file, *files]
        return value_digest([files, versions])

    def _data(self, name: str, versions: dict[str, str]) -> str:
        return value_digest([self._manifest(name), self._code("data", versions)])

    def _as_recorded(self, today: dict[str, Any]) -> dict[str, Any]:
        """A data set's manifest of today, as 0.1 would have written it."""
        if today["spec"].get("constants") == 32:  # its noise ended at severity 5
            levels = [level for level in today["spec"]["severities"] if level <= 5]
            today = today | {"spec": today["spec"] | {"severities": levels}}
        if "base" in today:
            return today | {"base": self._as_recorded(today["base"])}
        files = dict(today["files"])
        provider = self.study.data.provider(today["name"])
        today = today | {"spec": omit(today["spec"], ["always_resize"])}
        if isinstance(provider, FolderProvider):
            for split in provider.splits:  # it knew a large folder by names and sizes alone
                paths = provider.listing(split).paths
                files[split] = bounded_digest(provider.source(split), paths)
        elif isinstance(provider, ImageFolders):  # and ImageNet's folders always
            files = {entry: size_digest(*provider.images(entry)) for entry in files}
        return today | {"files": files}


def _rows(path: Path) -> Iterator[_Stored]:
    """The runs of a results file that an earlier release wrote. Those of 0.1 have no key."""
    rows = table.read_arrow(path)
    for stamp in rows["key"].to_pylist() if "key" in rows.column_names else ():
        key = Key.stamped("run", json.loads(stamp or "null"))
        if key and "spec" in key.parts:
            yield _Stored(path, key)


def _as_asked(run: Run) -> Iterator[Run]:
    """The runs that an earlier release knew this one as. It did not resolve the precision."""
    for precision in dict.fromkeys([run.settings["precision"], "auto", "tf32"]):
        settings = json.dumps(run.settings | {"precision": precision}, sort_keys=True)
        yield replace(run, settings_json=settings, confidences=True)


def _digest_of_what_is_read(moments: tensorfile.Arrays, layers: tuple[str, ...]) -> str:
    """The digest of the statistics that a method with these inner layers reads."""

    def is_read(name: str) -> bool:
        return not name.startswith(LAYER) or any(fnmatchcase(name, LAYER + n) for n in layers)

    return tensorfile.arrays_digest({k: array for k, array in moments.items() if is_read(k)})


def _close(then: np.ndarray, now: np.ndarray) -> bool:
    if then.shape != now.shape or now.dtype.kind != "f":
        return np.array_equal(then, now)
    return bool(np.linalg.norm(then - now) <= ROUNDING * np.linalg.norm(now))
