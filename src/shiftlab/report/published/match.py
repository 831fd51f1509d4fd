"""Whether our runs are the published experiment, and if not, in which fields they differ."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from shiftlab.data.catalog import DataCatalog
from shiftlab.papers.declare import Need, PerWidth
from shiftlab.report.published import Published, reference
from shiftlab.study.study import Study

_CHECKPOINT = {"weights", "options", "recipe", "size"}


class Matcher:
    def __init__(self, study: Study) -> None:
        self.study, self.paper = study, reference()
        self._same_data = cache(self._compare_data)

    def differences(
        self, need: Need, records: Iterable[Mapping[str, Any]], published: Published | None = None
    ) -> list[str]:
        """The fields that keep `records`, the need's runs, from being a reproduction."""
        fields = [*self._model(need), *self._stream(need, list(records)), *self._settings(need)]
        return list(dict.fromkeys([*fields, *(published.unmatched if published else ())]))

    def _model(self, need: Need) -> Iterator[str]:
        ours = self.study.model_spec(need)
        theirs = self.paper.model_spec(need)
        official = ours.official and ours.name == theirs.name
        # A published file is the same under any name. A training recipe vouches for less.
        same_file = ours.model_dump(include=_CHECKPOINT) == theirs.model_dump(include=_CHECKPOINT)
        if not official and not (same_file and theirs.recipe is None):
            yield "checkpoint"
        elif theirs.recipe:
            yield "checkpoint (the authors' is not public, so ours is retrained)"
        if (ours.mean, ours.std) != (theirs.mean, theirs.std):
            yield "normalisation"
        stats_images = need.stats_images or ours.stats_images
        if stats_images != theirs.stats_images and self.study.method(need.method).needs_stats:
            yield "size of the source statistics"
        if not self._same_data(ours.source, theirs.source):
            yield "source data"

    def _stream(self, need: Need, records: list[Mapping[str, Any]]) -> Iterator[str]:
        data = self.paper.target(need)
        if not self._same_data(self.study.target(need), data):
            yield "data"
        elif self.study.target(need) in self.study.data.unverified:
            yield "data (an unverified copy)"
        joined = [(record["images"], record["corruption"].split("+")) for record in records]
        if {images // len(names) for images, names in joined} != {self.paper.data.count(data)}:
            yield "size"
        if offered := self.paper.data.spec(data).corruptions:
            if {name for _, names in joined for name in names} != set(need.corruptions or offered):
                yield "corruptions"
            if {record["severity"] for record in records} != set(need.severities):
                yield "severities"
        # On the authors' GPUs, torch used TF32 wherever float32 was asked for.
        if not {record["precision"] for record in records} <= {"fp32", "tf32"}:
            yield "precision"

    def _settings(self, need: Need) -> Iterator[str]:
        ours, theirs = self.study.settings(need), self.paper.settings(need)
        # A weight of 1/D follows the model, which is compared on its own.
        skipped = {"precision", *(k for k, v in need.settings.items() if isinstance(v, PerWidth))}
        for name, value in ours.items():
            if name not in skipped and value != theirs.get(name):
                yield f"setting {name}"

    def _compare_data(self, ours: str, theirs: str) -> bool:
        return _recipe(self.study.data, ours) == _recipe(self.paper.data, theirs)


def _recipe(catalog: DataCatalog, name: str) -> list[tuple[str, dict[str, Any]]]:
    """All that decides a set's images, down through the sets that it is made from."""
    offered = dict.fromkeys(["corruptions", "severities"])  # a part of a set is still that set
    return [(each, catalog.settings(each) | offered) for each in catalog.lineage(name)]
