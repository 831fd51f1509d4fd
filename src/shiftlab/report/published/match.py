"""Whether our runs are the published experiment, and if not, in which fields they differ."""

from collections.abc import Iterator, Sequence
from functools import cache

from shiftlab.data.catalog import DataCatalog
from shiftlab.papers.declare import Need, PerWidth
from shiftlab.report.published import Published, reference
from shiftlab.store.records import Record
from shiftlab.study.study import Study

_CHECKPOINT = {"weights", "options", "recipe", "size"}


class Matcher:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.paper = reference()
        self._is_same_data = cache(self._compare_data)

    def differences(self, need: Need, records: Sequence[Record], published: Published) -> list[str]:
        """The fields that keep `records`, the need's runs, from being a reproduction."""
        fields = [*self._model(need), *self._stream(need, records), *self._settings(need)]
        return [*fields, *published.unmatched]

    def _model(self, need: Need) -> Iterator[str]:
        ours = self.study.model_spec(need)
        theirs = self.paper.model_spec(need)
        is_official = ours.official and ours.name == theirs.name
        # A published file is the same under any name. A training recipe vouches for less.
        is_alike = ours.model_dump(include=_CHECKPOINT) == theirs.model_dump(include=_CHECKPOINT)
        is_same_file = is_alike and theirs.recipe is None
        if not (is_official or is_same_file):
            yield "checkpoint"
        elif theirs.recipe:
            yield "checkpoint (the authors' is not public, so ours is retrained)"
        if (ours.mean, ours.std) != (theirs.mean, theirs.std):
            yield "normalisation"
        stats_images = need.stats_images or ours.stats_images
        if stats_images != theirs.stats_images and self.study.method(need.method).needs_stats:
            yield "size of the source statistics"
        if not self._is_same_data(ours.source, theirs.source):
            yield "source data"

    def _stream(self, need: Need, records: Sequence[Record]) -> Iterator[str]:
        data = self.paper.target(need)
        if not self._is_same_data(self.study.target(need), data):
            yield "data"
        elif self.study.target(need) in self.study.data.unverified:
            yield "data (an unverified copy)"
        if {record.truth.pass_sizes[0] for record in records} != {self.paper.data.count(data)}:
            yield "number of images"
        if offered := self.paper.data.spec(data).corruptions:
            streams = [record.run.stream for record in records]
            corruptions = {name for stream in streams for name in stream.corruptions}
            if corruptions != set(need.corruptions or offered):
                yield "corruptions"
            if {stream.severity for stream in streams} != set(need.severities):
                yield "severities"
        # On the authors' GPUs, torch used TF32 wherever float32 was asked for.
        if any(record.measured.precision not in ("fp32", "tf32") for record in records):
            yield "precision"

    def _settings(self, need: Need) -> Iterator[str]:
        theirs = self.paper.settings(need)
        for name, value in self.study.settings(need).items():
            # A weight of 1/D follows the model, which is compared on its own.
            follows_the_model = isinstance(need.settings.get(name), PerWidth)
            if name != "precision" and not follows_the_model and value != theirs.get(name):
                yield f"setting {name}"

    def _compare_data(self, ours: str, theirs: str) -> bool:
        return _recipe(self.study.data, ours) == _recipe(self.paper.data, theirs)


def _recipe(catalog: DataCatalog, name: str) -> list[tuple[str, object]]:
    """All that decides a set's images, down through the sets that it is made from."""
    ignored = dict.fromkeys(["corruptions", "severities"])  # a part of a set is still that set
    return [(each, catalog.settings(each) | ignored) for each in catalog.lineage(name)]
