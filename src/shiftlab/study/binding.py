"""How a scale binds the roles in a need to models and data sets, and the need to runs."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, product
from pathlib import Path
from typing import Any

from shiftlab.data.catalog import DataCatalog
from shiftlab.data.corruptions import HELD_OUT
from shiftlab.data.kinds import held_out_name
from shiftlab.data.specs import Spec
from shiftlab.engine.spec import Read, Run, Stream
from shiftlab.engine.streams import in_turn, joins, levels
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.spec import ModelSpec
from shiftlab.papers.declare import CLEAN, OWN, Item, Need
from shiftlab.study import settings
from shiftlab.study.declarations import Declaration
from shiftlab.study.layout import Layout
from shiftlab.study.params import Params, Scale, Thinning
from shiftlab.study.settings import Setting
from shiftlab.study.sweeps import Sweeps, trials


@dataclass(frozen=True)
class _Cache:
    """What a binding has worked out. A report asks for each need's runs many times."""

    methods: dict[str, Declaration] = field(default_factory=dict)
    grids: dict[tuple[str, str], Thinning] = field(default_factory=dict)
    settings: dict[str, dict[str, Setting]] = field(default_factory=dict)
    runs: dict[str, list[Run]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, kw_only=True)
class Binding:
    params: Params
    name: str  # of the scale
    layout: Layout
    data: DataCatalog
    models: ModelCatalog
    catalogue: Mapping[str, Item]  # every table and figure that could be selected, by name
    sweeps: Sweeps = field(default_factory=Sweeps)
    _cache: _Cache = field(default_factory=_Cache, repr=False)

    @property
    def scale(self) -> Scale:
        return self.params.scales[self.name]

    def bind(self, role: str) -> str:
        """The model or data set that plays the role."""
        return bind(self.scale.roles, role)

    def model_spec(self, need: Need) -> ModelSpec:
        return self.models.spec(self.bind(need.model))

    def target_spec(self, need: Need) -> Spec:
        return self.data.spec(self.target(need))

    def target(self, need: Need) -> str:
        return self.targets(need)[0]

    def targets(self, need: Need) -> list[str]:
        """The data sets that the need's stream goes through."""
        return [
            self.model_spec(need).source if role == CLEAN else self.bind(role)
            for role in (need.target, *need.then)
        ]

    def method(self, name: str) -> Declaration:
        if name not in self._cache.methods:
            self._cache.methods[name] = Declaration(name, self.own_file(name))
        return self._cache.methods[name]

    def own_file(self, method: str) -> Path | None:
        """The file of a user's method, or None for a built-in one."""
        return self.layout.own_method(method) if method in self.params.own_methods else None

    def grid(self, need: Need) -> Thinning:
        """The scale's grid, thinned for the need's paper, then its experiment, then its target."""
        place = (need.experiment, need.target)
        if place not in self._cache.grids:
            self._cache.grids[place] = self._thinned_for(need)
        return self._cache.grids[place]

    def paper_grid(self, group: str) -> Thinning:
        """The scale's grid, thinned for a whole paper."""
        return _thinned(self.scale.grid, [self.scale.grid.thin.get(group)])

    def skips(self, need: Need) -> bool:
        """Whether the grid's `skip` names the need's method, model or target."""
        names = {need.method, need.model, need.target}
        return not names.isdisjoint(self.grid(need).skip)

    def resolved(self, need: Need) -> dict[str, Setting]:
        """Every setting of the need's runs, with where it came from."""
        need = self.sweeps.settled(need)
        key = repr(
            (need.experiment, need.target, need.model, need.method, need.settings, need.varied)
        )
        if key not in self._cache.settings:
            self._cache.settings[key] = settings.resolve(
                self.method(need.method),
                self._layers_of_settings(need),
                self.model_spec(need),
                self.grid(need).rate_factor,
                self.params.compute,
            )
        return self._cache.settings[key]

    def settings(self, need: Need) -> dict[str, Any]:
        return {name: setting.value for name, setting in self.resolved(need).items()}

    def needs_of(self, items: Iterable[Item]) -> list[Need]:
        """What the items need on this scale, the trials of their sweeps included."""
        shown = [need for item in items for need in item.needs() if not self.skips(need)]
        held_out = [trial for need in shown for trial in chain(*trials(need))]
        return shown + held_out

    def runs(self, need: Need) -> list[Run]:
        """The need's runs that are on this scale's grid: none, if it is thinned away."""
        key = repr(self.sweeps.settled(need))
        if key not in self._cache.runs:
            self._cache.runs[key] = [] if self.skips(need) else self._new_runs(need)
        return list(self._cache.runs[key])

    def runs_of(self, needs: Iterable[Need]) -> list[Run]:
        """The union of the needs' runs."""
        return list(dict.fromkeys(run for need in needs for run in self.runs(need)))

    def trial_runs(self, needs: Iterable[Need]) -> list[Run]:
        """The held-out runs by which the needs' sweeps are chosen."""
        return self.runs_of(trial for need in needs for trial in chain(*trials(need)))

    def stats_images(self, need: Need) -> int | None:
        """The need's `stats_images`, or None where the number changes nothing."""
        if need.stats_images is None or not self.method(need.method).needs_stats:
            return None
        if need.stats_images == self.model_spec(need).stats_images:
            return None
        return need.stats_images

    def _thinned_for(self, need: Need) -> Thinning:
        grid = self.scale.grid
        layers = [grid.thin.get(need.group), grid.thin.get(need.experiment)]
        comparison = self.params.comparisons.get(need.comparison)
        if comparison is None:
            return _thinned(grid, [*layers, grid.thin.get(f"{need.experiment}_{need.target}")])
        # The scale's `rate_factor` suits its stand-ins, so a user's comparison does not inherit it.
        thinned = _thinned(grid, [Thinning(rate_factor=1.0), *layers, comparison])
        if comparison.calibration:
            return thinned.model_copy(update={"confidences": True})
        return thinned

    def _layers_of_settings(self, need: Need) -> dict[str, Mapping[str, Any]]:
        name = need.method
        method = self.method(name)
        section = settings.section(method)
        if need.group == OWN:
            table = f"comparisons.{need.comparison}"
            for_stand_ins = {}
        else:
            table = f"table {need.experiment}"
            for_stand_ins = self.scale.grid.methods.get(name, {})
        varied = {key: value for key, value in need.varied.items() if key in method.defaults}
        return {
            "the grid": {"precision": self.grid(need).precision},
            f"{section}.{name}": getattr(self.params, section).get(name, {}),
            f"scales.{self.name}.grid.methods.{name}": for_stand_ins,
            table: need.settings,
            f"{table}.vary": varied,
        }

    def _new_runs(self, need: Need) -> list[Run]:
        grid = self.grid(need)
        if need.method == "source":
            seeds: tuple[int, ...] = (0,)  # the order of a stream cannot change what it predicts
        elif need.one_seed or need.method in grid.one_seed:
            seeds = grid.seeds[:1]
        else:
            seeds = grid.seeds
        model = self.bind(need.model)
        settings_json = json.dumps(self.settings(need), sort_keys=True)
        stats_images = self.stats_images(need)
        return [
            Run(model, stream, need.method, settings_json, seed, grid.confidences, stats_images)
            for stream, seed in product(self._streams(need), seeds)
        ]

    def _streams(self, need: Need) -> list[Stream]:
        grid = self.grid(need)
        targets = self.targets(need)
        severities = [0]
        if any(self.data.spec(data).corrupted for data in targets):
            severities = [severity for severity in need.severities if severity in grid.severities]
        images = need.images or grid.images
        if not need.imbalance and all(images == self.data.count(data) for data in targets):
            images = None  # so that a whole set is one stream, however it is asked for
        return [
            Stream(
                data=targets[0],
                corruptions=corruptions,
                severity=severity if corruptions else None,
                images=images,
                order=need.order,
                concentration=need.concentration if need.order == "dirichlet" else None,
                batch_size=need.batch_size,
                then=self._passes(need, targets[1:], severity),
                rounds=need.rounds,
                deadline=need.deadline,
                clean=self.model_spec(need).source if need.forgetting else None,
                imbalance=need.imbalance,
            )
            for severity, corruptions in product(severities, self._corruptions_by_stream(need))
        ]

    def _corruptions_by_stream(self, need: Need) -> list[tuple[str, ...]]:
        data = self.target(need)
        if not self.data.spec(data).corrupted:
            return [()]
        names = self._corruptions(need, data)
        if names and joins(need.order):
            return [tuple(names)]
        return [(name,) for name in names]

    def _corruptions(self, need: Need, data: str) -> list[str]:
        """The set's corruptions that are on the grid. Where they come in turn, the grid's order
        is theirs."""
        offered = need.corruptions or self.data.spec(data).corruptions
        on_the_grid = (*self.grid(need).corruptions, *HELD_OUT)
        if in_turn(need.order):
            return [name for name in on_the_grid if name in offered]
        return [name for name in offered if name in on_the_grid]

    def _passes(self, need: Need, datasets: Iterable[str], severity: int) -> tuple[Read, ...]:
        passes: list[Read] = []
        for data in datasets:
            if self.data.spec(data).corrupted:
                corruptions = self._corruptions(need, data)
                passes += product([data], corruptions, levels(need.order, severity))
            else:
                passes.append((data, None, None))
        return tuple(passes)


def bind(roles: Mapping[str, str], role: str) -> str:
    """What plays the role. A role's held-out corruptions are those of what plays it."""
    reported = role.removesuffix(held_out_name(""))
    if reported != role and reported in roles:
        return held_out_name(roles[reported])
    return roles.get(role, role)


def _thinned(grid: Thinning, layers: Iterable[Thinning | None]) -> Thinning:
    """The grid, with the keys that each layer sets laid over it."""
    keys = set(Thinning.model_fields)
    values = grid.model_dump(include=keys)
    for layer in layers:
        if layer:
            values |= layer.model_dump(include=keys, exclude_unset=True)
    return Thinning(**values)
