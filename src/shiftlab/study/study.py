"""A study: the selected tables and figures, bound by a scale to concrete runs."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from shiftlab import papers
from shiftlab.data.catalog import DataCatalog
from shiftlab.engine.spec import Read, Run
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.keys import ledger
from shiftlab.models.catalog import ModelCatalog
from shiftlab.papers.declare import Item, Need
from shiftlab.papers.table import Table
from shiftlab.store.entries import Store
from shiftlab.study import comparisons
from shiftlab.study.binding import Binding, bind
from shiftlab.study.check import check
from shiftlab.study.layout import Layout, find_root
from shiftlab.study.params import Params, Scale, read_params
from shiftlab.study.sweeps import candidates


@dataclass(frozen=True, eq=False, kw_only=True)
class Study(Binding):
    items: tuple[Item, ...]  # the selected tables and figures
    store: Store
    # If so, a model's source data is left alone unless a training, statistics or a run reads it.
    targets_only: bool = False

    @classmethod
    def load(cls, root: Path = Path(), scale: str | None = None) -> Self:
        """Read and check the params.yaml in `root`."""
        root = find_root(root)
        study = cls.of(read_params(root / "params.yaml"), root, scale)
        study.check()
        return study

    @classmethod
    def of(cls, params: Params, root: Path, scale: str | None = None) -> Self:
        """The study of these parameters, unchecked."""
        name = scale or params.scale
        if name not in params.scales:
            raise ShiftlabError(f"scale: unknown scale '{name}'. {suggest(name, params.scales)}")
        chosen = params.scales[name]
        layout = Layout.of(root, name)
        data = DataCatalog(params.datasets, layout.downloads, layout.root, layout.store / "files")

        def corruptions_of(role: str) -> tuple[str, ...]:
            dataset = bind(chosen.roles, role)
            return tuple(data.spec(dataset).corruptions) if dataset in data.names else ()

        items = [*papers.ITEMS, *comparisons.items(params.comparisons, corruptions_of)]
        return cls(
            params=params,
            name=name,
            layout=layout,
            data=data,
            models=ModelCatalog(params.models, layout.downloads, layout.root),
            catalogue={item.name: item for item in items},
            items=tuple(item for item in items if _is_selected(item, chosen)),
            store=_open_store(layout, chosen.keep_results),
        )

    def check(self) -> None:
        """Refuse names that do not exist, and settings or streams that cannot work."""
        check(self, self.items)

    def only(self, items: Iterable[Item]) -> Self:
        """A copy of the study, with these items selected in place of its own."""
        return replace(self, items=tuple(items))

    def writing_to(self, outputs: Path) -> Self:
        """A copy of the study, with the stages' outputs in another folder."""
        return replace(self, layout=replace(self.layout, outputs=outputs))

    def needs(self) -> list[Need]:
        """What the selected items need, the trials of their sweeps included."""
        return list(self._needs)

    def all_runs(self, method: str | None = None, every_setting: bool = False) -> list[Run]:
        """The union of the items' runs, or one method's share of it. With `every_setting`, a sweep
        has the runs of all its settings, and not only of the chosen one."""
        needs = [need for need in self._needs if method in (None, need.method)]
        if every_setting:
            needs = [candidate for need in needs for candidate in candidates(need)]
        return self.runs_of(needs)

    def timed_runs(self) -> set[Run]:
        """The runs whose seconds a selected table shows."""
        tables = (item for item in self.items if isinstance(item, Table))
        return set(self.runs_of(need for table in tables for need in table.timed()))

    def images_of(self, runs: Iterable[Run]) -> int:
        """How many images the runs predict. A user's set counts as empty here, as only its files
        can tell its size."""
        size_of = cache(self.data.count)
        total = 0
        for run in runs:
            stream = run.stream
            for data, _, _ in stream.passes:
                total += stream.rounds * (stream.images or size_of(data) or 0)
        return total

    def used_methods(self) -> set[str]:
        return {need.method for need in self._needs}

    def used_models(self) -> list[str]:
        return list(self._used_models)

    def used_datasets(self) -> list[str]:
        """Every data set that the items touch, each after those that it derives from."""
        return list(self._used_datasets)

    def roles_of(self, item: Item) -> set[str]:
        """The model roles that must exist to make the item."""
        if any(item.needs()):
            return {need.model for need in self.needs_of([item])}
        return set(item.models()) - set(self.paper_grid(item.group).skip)

    def measured_models(self) -> list[str]:
        """The models whose source statistics some run reads."""
        return sorted({model for model, _ in self.measurements()})

    def measurements(self) -> list[tuple[str, int | None]]:
        """The model and the `stats_images` of each moment file that some run reads."""
        readers = (need for need in self._needs if self.method(need.method).needs_stats)
        distinct = {(self.bind(need.model), self.stats_images(need)) for need in readers}
        return sorted(distinct, key=lambda pair: (pair[0], pair[1] or 0))

    def layers_of(self, model: str) -> tuple[str, ...]:
        """The inner layers whose source statistics the model's runs read."""
        layers: set[str] = set()
        for name in {need.method for need in self._needs if self.bind(need.model) == model}:
            if self.method(name).needs_stats:
                layers.update(self.method(name).inner_layers)
        return tuple(sorted(layers))

    def with_bases(self, datasets: Iterable[str]) -> list[str]:
        """The data sets, each after those that it derives from."""
        names = {base for name in datasets for base in self.data.lineage(name)}
        return sorted(names, key=lambda name: (len(self.data.lineage(name)), name))

    def images_with_classes_of(self, model: str) -> Read:
        """Some images from which to read the classes of a model that is not trained here."""
        if self.targets_only:
            return next(run.stream.passes[0] for run in self.all_runs() if run.model == model)
        return self.models.spec(model).source, None, None

    @cached_property
    def _needs(self) -> list[Need]:
        return self.needs_of(self.items)

    @cached_property
    def _used_models(self) -> list[str]:
        return sorted({self.bind(role) for item in self.items for role in self.roles_of(item)})

    @cached_property
    def _used_datasets(self) -> list[str]:
        models = self._models_whose_source_is_read() if self.targets_only else self._used_models
        names = {self.models.spec(model).source for model in models}
        names |= {data for need in self._needs for data in self.targets(need)}
        names |= {self.bind(role) for item in self.items for role in item.images}
        return self.with_bases(names)

    def _models_whose_source_is_read(self) -> list[str]:
        trained = [name for name in self._used_models if self.models.spec(name).needs_training]
        forgetting = [run.model for run in self.all_runs() if run.stream.clean]
        return [*trained, *self.measured_models(), *forgetting]


def _is_selected(item: Item, scale: Scale) -> bool:
    """A group does not bring in an item that the scale says it leaves out."""
    if item.name in scale.left_out:
        return item.name in scale.tables
    return item.is_selected_by(scale.tables)


def _open_store(layout: Layout, keep_results: bool) -> Store:
    committed = layout.committed if keep_results else None
    return Store(
        local=layout.store,
        committed=committed,
        others=tuple(folder for folder in layout.committed_folders() if folder != committed),
        ledgers=(ledger.SHIPPED, layout.ledger),
        recompute=os.environ.get("SHIFTLAB_RECOMPUTE") == "1",
    )
