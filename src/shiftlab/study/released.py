"""How earlier releases filed their work, so that `shiftlab adopt` can take their stores over.

The entries of shiftlab 0.1 do not say what they were made of. But today's inputs, with the digests
of that release's files in `released.json`, give the keys under which it would have filed them.
Those of 0.2 have today's keys, except that they know source statistics by their contents.
"""

from collections.abc import Iterator
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from funcy import group_values

from shiftlab import tensorfile
from shiftlab.data.folders.photo_sets import FolderProvider
from shiftlab.data.folders.trees import bounded_digest, size_digest
from shiftlab.data.readers.imagenet import ImageFolders
from shiftlab.engine import meters
from shiftlab.files import file_digest, read_json, value_digest
from shiftlab.methods.core.stats import LAYER
from shiftlab.models.weights import card
from shiftlab.store.entries import Entry, Kind
from shiftlab.store.tasks import Adapting
from shiftlab.study.keys import Tasks
from shiftlab.study.state import Index

ROUNDING = 1e-4  # relative
FILES = Path(__file__).with_suffix(".json")
DEVICES = ("cpu", "cuda")


class Released:
    def __init__(self, tasks: Tasks, index: Index) -> None:
        self.tasks, self.study, self.index = tasks, tasks.study, index
        self.files, self._alike = read_json(FILES), cache(self._alike_moments)
        self.entries: dict[Kind, dict[str, Entry]] = {
            kind: {entry.path.stem: entry for entry in entries if not entry.key}
            for kind, entries in index.entries.items()
        }
        seen = [entry.info.get("versions") for entry in self.entries["run"].values()]
        self.versions = list({repr(v): v for v in [meters.versions(), *seen] if v}.values())
        self._data, self._code = cache(self._data_digest), cache(self._code_digest)
        self._recorded = cache(lambda name: self._manifest(tasks.dataset(name).manifest))

    def weights(self, model: str) -> Entry | None:
        spec = self.study.models.spec(model)
        start = read_json(self.study.layout.weights_manifest(model))
        del start["trained"]
        fields = spec.model_dump(mode="json", exclude={"trained"})
        keys = (
            [model, fields, start, self._data(spec.source, at), code, device]
            for at, device in product(range(len(self.versions)), DEVICES)
            for code in [self._code("finetune", at)]
        )
        return self._find("weights", keys) if self.entries["weights"] else None

    def run(self, task: Adapting) -> Entry | None:
        run, precision = task.run, task.run.settings["precision"]
        alike = self._alike(run.model) if task.stats else []
        for _, moments in alike:
            digest = _contents(moments, self.study.method(run.method).inner_layers)
            then = replace(task.key, parts={**task.key.parts, "moments": digest})
            if found := self.index.predecessor(then):
                return found
        if not self.entries["run"] or run.stream.protocol:
            return None
        fields = asdict(run)
        fields["stream"] = dict(list(fields["stream"].items())[:7])  # it had no protocols
        keys = (
            [
                fields,
                [weights, stats, self._data(run.stream.data, at)],
                self._code("run", at, run.method),
                [device, resolved],
            ]
            for at, weights, stats, device, resolved in product(
                range(len(self.versions)),
                self._weights_files[task.key.parts["weights"]],
                [file for file, _ in alike] if task.stats else [None],
                DEVICES,
                ("fp32", "bf16") if precision == "auto" else [precision],
            )
        )
        return self._find("run", keys)

    def _alike_moments(self, model: str) -> list[tuple[str, Any]]:
        """The SHA-256 and the arrays of each moment file that is today's but for rounding."""
        key, found = self.tasks.measuring(model).key, []
        now, info = self.study.store.get(key) if self.study.store.holds(key) else ({}, {})
        for entry in self.index.entries["moments"]:
            if now and entry.info.get("digest") == info["digest"]:  # of the weights
                then, _ = entry.read()
                shared = [name for name in then if name in now or not name.startswith(LAYER)]
                if all(name in now and _close(then[name], now[name]) for name in shared):
                    found.append((file_digest(entry.path), then))
        return found

    def _find(self, kind: Kind, keys: Iterator[Any]) -> Entry | None:
        return next(filter(None, map(self.entries[kind].get, map(value_digest, keys))), None)

    @cached_property
    def _weights_files(self) -> dict[str, list[str]]:
        """The SHA-256 of its weights files, by today's digest of their contents."""
        files = ((entry.path, *entry.read()) for entry in self.entries["weights"].values())
        return group_values(
            (card.digested(info, arrays)["digest"], file_digest(path))
            for path, arrays, info in files
        )

    def _code_digest(self, work: str, at: int, method: str | None = None) -> str:
        files = self.files[work]
        if method:
            own = self.study.own_file(method)
            its = [own.name, file_digest(own)] if own else self.files["methods"].get(method)
            files = [its, *files]
        return value_digest([files, self.versions[at]])

    def _data_digest(self, name: str, at: int) -> str:
        return value_digest([self._recorded(name), self._code("data", at)])

    def _manifest(self, today: dict[str, Any]) -> dict[str, Any]:
        if today["spec"].get("constants") == 32:  # its noise ended at severity 5
            levels = [level for level in today["spec"]["severities"] if level <= 5]
            today = today | {"spec": today["spec"] | {"severities": levels}}
        if "base" in today:
            return today | {"base": self._manifest(today["base"])}
        files, provider = dict(today["files"]), self.study.data.provider(today["name"])
        today = today | {"spec": {k: v for k, v in today["spec"].items() if k != "always_resize"}}
        if isinstance(provider, FolderProvider):
            for split in provider.splits:  # it knew a large folder by names and sizes alone
                paths = provider.listing(split).paths
                files[split] = bounded_digest(provider.source(split), paths)
        elif isinstance(provider, ImageFolders):  # and ImageNet's folders always
            files = {entry: size_digest(*provider.images(entry)) for entry in files}
        return today | {"files": files}


def _contents(moments: tensorfile.Arrays, layers: tuple[str, ...]) -> str:
    """The digest of what a method with these inner layers reads."""

    def read(name: str) -> bool:
        return not name.startswith(LAYER) or any(fnmatchcase(name, LAYER + n) for n in layers)

    return tensorfile.arrays_digest({name: array for name, array in moments.items() if read(name)})


def _close(then: np.ndarray, now: np.ndarray) -> bool:
    if then.shape != now.shape or now.dtype.kind != "f":
        return np.array_equal(then, now)
    return bool(np.linalg.norm(then - now) <= ROUNDING * np.linalg.norm(now))
