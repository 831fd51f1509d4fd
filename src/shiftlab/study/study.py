"""A study: the selected tables and figures, bound by a scale to concrete runs."""

import json
import os
from collections.abc import Iterable
from copy import copy
from functools import cache
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from shiftlab import methods, papers
from shiftlab.data.catalog import DataCatalog
from shiftlab.data.corruptions import HELD_OUT
from shiftlab.data.kinds import held_out_name
from shiftlab.data.specs import Spec
from shiftlab.engine.spec import Read, Run, Stream
from shiftlab.engine.streams import in_turn, joins, levels
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.spec import ModelSpec
from shiftlab.papers.declare import CLEAN, Item, Need
from shiftlab.papers.table import Table
from shiftlab.store import ledger
from shiftlab.store.entries import Store
from shiftlab.study import comparisons
from shiftlab.study.check import check
from shiftlab.study.layout import Layout, find_root
from shiftlab.study.params import Params, Thinning, read_params
from shiftlab.study.settings import Setting, resolve
from shiftlab.study.sweeps import Sweeps, candidates, trials

if TYPE_CHECKING:
    from shiftlab.methods.core.method import Method

_THINNING = set(Thinning.model_fields)


class Study:
    def __init__(self, params: Params, root: Path, scale: str | None = None) -> None:
        self.params = params
        self.name = scale or params.scale
        if self.name not in params.scales:
            raise ShiftlabError(
                f"scale: unknown scale '{self.name}'. {suggest(self.name, params.scales)}"
            )
        self.scale = params.scales[self.name]
        self.layout = Layout(root.resolve(), self.name)
        committed = self.layout.committed if self.scale.keep_results else None
        self.store = Store(
            local=self.layout.store,
            committed=committed,
            others=tuple(each for each in self.layout.committed_folders() if each != committed),
            ledgers=(ledger.SHIPPED, self.layout.ledger),
            recompute=os.environ.get("SHIFTLAB_RECOMPUTE") == "1",
        )
        places = self.layout.downloads, self.layout.root
        self.data = DataCatalog(params.datasets, *places, self.layout.store / "files")
        self.models = ModelCatalog(params.models, *places)
        own = comparisons.items(params.comparisons, self._offered)
        self.catalogue = {item.name: item for item in (*papers.ITEMS, *own)}
        # The tables and figures that `tables` selects, by name or by group.
        chosen, every = set(self.scale.tables), self.catalogue.values()
        self.items = [item for item in every if {item.name, item.group, item.parent} & chosen]
        self._classes: dict[str, type[Method]] = {}
        self._settings: dict[str, dict[str, Setting]] = {}
        self._grids: dict[tuple[str, str], Thinning] = {}
        self.sweeps = Sweeps(self.runs)

    @classmethod
    def load(cls, root: Path = Path(), scale: str | None = None) -> "Study":
        """Read and check the params.yaml in `root`."""
        root = find_root(root)
        study = cls(read_params(root / "params.yaml"), root, scale)
        check(study)
        return study

    def only(self, items: Iterable[Item]) -> Self:
        """The same study, with these items selected in place of its own."""
        part = copy(self)
        part.items = list(items)
        return part

    def bind(self, role: str) -> str:
        if (whole := role.removesuffix(held_out_name(""))) in self.scale.roles:
            return role.replace(whole, self.scale.roles[whole], 1)
        return self.scale.roles.get(role, role)

    def model_spec(self, need: Need) -> ModelSpec:
        return self.models.spec(self.bind(need.model))

    def target_spec(self, need: Need) -> Spec:
        return self.data.spec(self.target(need))

    def target(self, need: Need) -> str:
        return self.targets(need)[0]

    def targets(self, need: Need) -> list[str]:
        """The data sets that the need's stream goes through."""
        roles = (need.target, *need.then)
        return [self.model_spec(need).source if x == CLEAN else self.bind(x) for x in roles]

    def grid(self, experiment: str, target: str = "") -> Thinning:
        """The scale's grid, thinned for the experiment's paper, the experiment and its target. Its
        `rate_factor` suits the stand-ins, so a user's comparison does not inherit that."""
        if (experiment, target) not in self._grids:
            grid, (group, _, rest) = self.scale.grid, experiment.partition("_")
            own = self.params.comparisons.get(rest) if group == "own" else None
            values = grid.model_dump(include=_THINNING - ({"rate_factor"} if own else set()))
            last = own or grid.thin.get(f"{experiment}_{target}")
            for layer in filter(None, [grid.thin.get(group), grid.thin.get(experiment), last]):
                values |= layer.model_dump(include=_THINNING, exclude_unset=True)
            if own and own.calibration:
                values["confidences"] = True
            self._grids[experiment, target] = Thinning(**values)
        return self._grids[experiment, target]

    def method(self, name: str) -> "type[Method]":
        if name not in self._classes:
            own = self.own_file(name)
            self._classes[name] = methods.load_file(own) if own else methods.lookup(name)
        return self._classes[name]

    def own_file(self, method: str) -> Path | None:
        return self.layout.own_method(method) if method in self.params.own_methods else None

    def resolved(self, need: Need) -> dict[str, Setting]:
        """Every setting of the need's runs, with where it came from."""
        need = self.sweeps.settled(need)
        key = repr(
            (need.experiment, need.target, need.model, need.method, need.settings, need.varied)
        )
        if key not in self._settings:
            self._settings[key] = resolve(self, need)
        return self._settings[key]

    def settings(self, need: Need) -> dict[str, Any]:
        return {name: setting.value for name, setting in self.resolved(need).items()}

    def skips(self, need: Need) -> bool:
        """Whether the grid's `skip` names the need's method, model or target."""
        names = {need.method, need.model, need.target}
        return not names.isdisjoint(self.grid(need.experiment, need.target).skip)

    def needs(self) -> list[Need]:
        """Those of the selected items, and the trials of their sweeps."""
        own = [need for item in self.items for need in item.needs() if not self.skips(need)]
        return [*own, *(trial for need in own for each in trials(need) for trial in each)]

    def runs(self, need: Need) -> list[Run]:
        """The need's runs that are on this scale's grid: none, if it is thinned away."""
        if self.skips(need):
            return []
        grid = self.grid(need.experiment, need.target)
        # The order of a stream cannot change what an unadapted model predicts.
        seeds = (0,) if need.method == "source" else grid.seeds[: 1 if need.one_seed else None]
        model, settings = self.bind(need.model), json.dumps(self.settings(need), sort_keys=True)
        stats_images = self._stats_images(need)
        return [
            Run(model, stream, need.method, settings, seed, grid.confidences, stats_images)
            for stream, seed in product(self._streams(need, grid), seeds)
        ]

    def all_runs(self, method: str | None = None, every_setting: bool = False) -> list[Run]:
        """The union of the items' runs, or one method's share of it."""
        needs = [need for need in self.needs() if method in (None, need.method)]
        if every_setting:
            needs = [each for need in needs for each in candidates(need)]
        return list(dict.fromkeys(run for need in needs for run in self.runs(need)))

    def timed_runs(self) -> set[Run]:
        """Those whose seconds a selected table shows."""
        tables = (item for item in self.items if isinstance(item, Table))
        return {run for table in tables for need in table.timed() for run in self.runs(need)}

    def images_of(self, runs: Iterable[Run]) -> int:
        """A user's set counts as empty here, as only its files can tell its size."""
        count, streams = cache(self.data.count), [run.stream for run in runs]
        return sum(
            (stream.images or count(data) or 0) * stream.rounds
            for stream in streams
            for data, _, _ in stream.passes
        )

    def used_methods(self) -> set[str]:
        return {need.method for need in self.needs()}

    def used_models(self) -> list[str]:
        return sorted({self.bind(role) for item in self.items for role in self.roles_of(item)})

    def roles_of(self, item: Item) -> set[str]:
        """The model roles that must exist to make the item."""
        if any(item.needs()):
            return {need.model for need in self.only([item]).needs()}
        return set(item.models()) - set(self.grid(item.group).skip)

    def measured_models(self) -> list[str]:
        """The models whose source statistics some run reads."""
        return sorted({model for model, _ in self.measurements()})

    def measurements(self) -> list[tuple[str, int | None]]:
        """Each of those, with a run's `stats_images`."""
        readers = (need for need in self.needs() if self.method(need.method).needs_stats)
        found = {(self.bind(need.model), self._stats_images(need)) for need in readers}
        return sorted(found, key=lambda pair: (pair[0], pair[1] or 0))

    def layers_of(self, model: str) -> tuple[str, ...]:
        """The inner layers whose source statistics the model's runs read."""
        names = {need.method for need in self.needs() if self.bind(need.model) == model}
        readers = [method for method in map(self.method, names) if method.needs_stats]
        return tuple(sorted({layer for method in readers for layer in method.inner_layers}))

    def used_datasets(self) -> list[str]:
        """Every data set that the items touch, each after those that it derives from."""
        names = {self.models.spec(model).source for model in self.used_models()}
        names |= {data for need in self.needs() for data in self.targets(need)}
        names |= {self.bind(role) for item in self.items for role in item.images}
        return self.with_bases(names)

    def with_bases(self, datasets: Iterable[str]) -> list[str]:
        names = {base for name in datasets for base in self.data.lineage(name)}
        return sorted(names, key=lambda name: (len(self.data.lineage(name)), name))

    def classes_from(self, model: str) -> tuple[str, str | None, int | None]:
        """The set, corruption and severity whose classes a model that is not trained here has."""
        return self.models.spec(model).source, None, None

    def _stats_images(self, need: Need) -> int | None:
        """None where it changes nothing, so that such a run is the one without the key."""
        if need.stats_images is None or not self.method(need.method).needs_stats:
            return None
        usual = self.model_spec(need).stats_images
        return None if need.stats_images == usual else need.stats_images

    def _offered(self, role: str) -> tuple[str, ...]:
        """The corruptions that a target comes in."""
        name = self.bind(role)
        return tuple(self.data.spec(name).corruptions) if name in self.data.names else ()

    def _streams(self, need: Need, grid: Thinning) -> list[Stream]:
        def corruptions(data: str) -> list[str]:
            offered = need.corruptions or self.data.spec(data).corruptions
            listed = (*grid.corruptions, *HELD_OUT)
            if in_turn(need.order):
                return [name for name in listed if name in offered]
            return [name for name in offered if name in listed]

        def passes(data: str, severity: int | None) -> list[Read]:
            if not self.data.spec(data).corrupted:
                return [(data, None, None)]
            return [(data, c, k) for c in corruptions(data) for k in levels(need.order, severity)]

        first, *others = self.targets(need)
        corrupted = [self.data.spec(data).corrupted for data in (first, *others)]
        severities = [k for k in need.severities if k in grid.severities] if any(corrupted) else [0]
        groups: list[tuple[str, ...]] = [()]
        if corrupted[0]:
            names = corruptions(first)
            groups = [tuple(names)] if joins(need.order) and names else [(c,) for c in names]
        images = need.images or grid.images
        whole = all(images == self.data.count(data) for data in (first, *others))
        return [
            Stream(
                data=first,
                corruptions=group,
                severity=severity if group else None,
                images=None if whole and not need.imbalance else images,
                order=need.order,
                concentration=need.concentration if need.order == "dirichlet" else None,
                batch_size=need.batch_size,
                then=tuple(read for data in others for read in passes(data, severity)),
                rounds=need.rounds,
                deadline=need.deadline,
                clean=self.model_spec(need).source if need.forgetting else None,
                imbalance=need.imbalance,
            )
            for severity, group in product(severities, groups)
        ]
