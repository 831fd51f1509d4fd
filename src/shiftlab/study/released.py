"""How shiftlab 0.1 filed its work, so that its store can be taken over.

Its entries do not say what they were made of. But today's inputs, with the digests of that
release's files in `released.json`, give the keys under which it would have filed them. An entry
found there was therefore made from the same inputs.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import asdict
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

from shiftlab.data.folders.photo_sets import FolderProvider
from shiftlab.data.folders.trees import bounded_digest
from shiftlab.files import file_digest, read_json, value_digest
from shiftlab.models.weights import card
from shiftlab.store.code import library_versions
from shiftlab.store.entries import Entry, Kind
from shiftlab.store.tasks import Job
from shiftlab.study.standing import Index
from shiftlab.study.work import Work, moments_digest

FILES = Path(__file__).with_suffix(".json")
DEVICES = ("cpu", "cuda")


class Released:
    def __init__(self, work: Work, index: Index) -> None:
        self.work, self.study, self.files = work, work.study, read_json(FILES)
        self.entries: dict[Kind, dict[str, Entry]] = {
            kind: {entry.path.stem: entry for entry in entries if not entry.key}
            for kind, entries in index.entries.items()
        }
        seen = [entry.info.get("versions") for entry in self.entries["run"].values()]
        self.versions = list({repr(v): v for v in [library_versions(), *seen] if v}.values())
        self._data, self._code = cache(self._data_digest), cache(self._code_digest)
        self._recorded = cache(lambda name: self._manifest(work.dataset(name).manifest))

    def weights(self, model: str) -> Entry | None:
        """Its card also has the clean error, on a test split that is still the same."""
        spec = self.study.models.spec(model)
        start = read_json(self.study.layout.weights_manifest(model))
        keys = (
            [model, spec.model_dump(mode="json"), start, self._data(spec.source, at), code, device]
            for at, device in product(range(len(self.versions)), DEVICES)
            for code in [self._code("finetune", at)]
        )
        return self._find("weights", keys) if self.entries["weights"] else None

    def run(self, job: Job, alike: Collection[str]) -> Entry | None:
        """`alike` has the digests of the moments that may stand for the job's."""
        if not self.entries["run"]:
            return None
        run, precision = job.run, job.run.settings["precision"]
        moments: list[Any] = (
            [file for each in alike for file in self._files[each]] if job.stats else [None]
        )
        keys = (
            [
                asdict(run),
                [weights, stats, self._data(run.stream.data, at)],
                self._code("run", at, run.method),
                [device, resolved],
            ]
            for at, weights, stats, device, resolved in product(
                range(len(self.versions)),
                self._files[job.weights.digest],
                moments,
                DEVICES,
                ("fp32", "bf16") if precision == "auto" else [precision],
            )
        )
        return self._find("run", keys)

    def _find(self, kind: Kind, keys: Iterator[Any]) -> Entry | None:
        return next(filter(None, map(self.entries[kind].get, map(value_digest, keys))), None)

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        """The SHA-256 of its weights and moment files, by today's digest of their contents."""
        found = defaultdict(list)
        for entry in self.entries["weights"].values():
            found[card.digest(entry.path)].append(file_digest(entry.path))
        for entry in self.entries["moments"].values():
            found[moments_digest(entry.path)].append(file_digest(entry.path))
        return found

    def _code_digest(self, work: str, at: int, method: str | None = None) -> str:
        files = self.files[work]
        if method:
            own = self.study.own_file(method)
            files = [
                [own.name, file_digest(own)] if own else self.files["methods"].get(method),
                *files,
            ]
        return value_digest([files, self.versions[at]])

    def _data_digest(self, name: str, at: int) -> str:
        return value_digest([self._recorded(name), self._code("data", at)])

    def _manifest(self, today: dict[str, Any]) -> dict[str, Any]:
        if "base" in today:
            return today | {"base": self._manifest(today["base"])}
        files = dict(today["files"])
        today = today | {"spec": {k: v for k, v in today["spec"].items() if k != "always_resize"}}
        if isinstance(provider := self.study.data.provider(today["name"]), FolderProvider):
            for split in provider.splits:  # it knew a large folder by names and sizes alone
                files[split] = bounded_digest(provider.path(split), provider.listing(split).paths)
        return today | {"files": files}
