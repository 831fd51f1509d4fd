"""What the schema cannot see: whether the names in params.yaml exist and fit together."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.methods import METHODS
from shiftlab.papers import CLAIMS, PAPERS
from shiftlab.papers.declare import CLEAN, OWN, Item, Need
from shiftlab.study.binding import Binding
from shiftlab.study.params import VARIABLE, Comparison, Thinning
from shiftlab.study.sweeps import trials

GROUPS = (*PAPERS, OWN)


class _Given(NamedTuple):
    """Settings of a method, as one place in params.yaml has them."""

    place: str
    method: str
    settings: Mapping[str, Any]


def check(study: Binding, items: Sequence[Item]) -> None:
    """Each check assumes that those before it passed, and reports all its faults at once."""
    _refuse(
        *_unknown_methods(study),
        *_unknown_names_in_scale(study),
        *_unknown_names_in_comparisons(study),
        *_unplayed_roles(study, items),
    )
    _refuse(*_unknown_varied_keys(study), *_bad_settings(study))
    _refuse(*_bad_streams(study, items))
    _refuse(*_tuning_on_reported_data(study, items))


def _refuse(*faults: str) -> None:
    if faults:
        raise ShiftlabError("\n".join(dict.fromkeys(faults)))


def _unknown(place: str, what: str, names: Iterable[str], known: Collection[str]) -> Iterator[str]:
    for name in names:
        if name not in known:
            yield f"{place}: unknown {what} '{name}'. {suggest(name, known)}"


def _methods(study: Binding) -> list[str]:
    return [*METHODS, *study.params.own_methods]


def _unknown_methods(study: Binding) -> Iterator[str]:
    params = study.params
    place = f"scales.{study.name}.grid.methods"
    yield from _unknown("methods", "method", params.methods, METHODS)
    yield from _unknown(place, "method", study.scale.grid.methods, _methods(study))
    for name in study.scale.grid.methods.keys() & params.own_methods.keys():
        yield (
            f"{place}.{name}: these settings reach only the papers' tables. Move them to "
            f"own_methods.{name}, or to the method's row of a comparison."
        )
    for name in params.own_methods.keys() & METHODS.keys():
        yield f"own_methods.{name}: a built-in method has that name. Choose another."


def _unknown_names_in_scale(study: Binding) -> Iterator[str]:
    scale = study.scale
    here = f"scales.{study.name}"
    yield from _unknown(f"{here}.tables", "table", scale.tables, [*GROUPS, *study.catalogue])

    items = [item for item in study.catalogue.values() if item.group != OWN]
    needs = [need for item in items for need in item.needs()]
    experiments = {need.experiment for need in needs}
    experiments |= {f"{need.experiment}_{need.target}" for need in needs}
    thinnable = sorted({*GROUPS, *experiments})
    yield from _unknown(f"{here}.grid.thin", "experiment", scale.grid.thin, thinnable)

    model_roles = {role for item in items for role in item.models()}
    data_roles = {need.target for need in needs} | {role for item in items for role in item.images}
    roles = model_roles | data_roles
    skippable = sorted({*_methods(study), *roles, *study.models.names, *study.data.names})
    for place, grid in _grids(study).items():
        yield from _unknown(f"{place}.skip", "method or role", grid.skip, skippable)
        yield from _unknown(f"{place}.one_seed", "method", grid.one_seed, _methods(study))
    explicable = [*GROUPS, *study.catalogue, *(claim.name for claim in CLAIMS), *skippable]
    yield from _unknown(f"{here}.left_out", "name", scale.left_out, explicable)

    yield from _unknown(f"{here}.roles", "role", scale.roles, sorted(roles))
    for role, name in scale.roles.items():
        if role in model_roles:
            yield from _unknown(f"{here}.roles.{role}", "model", [name], study.models.names)
        elif role in data_roles:
            yield from _unknown(f"{here}.roles.{role}", "data set", [name], study.data.names)


def _grids(study: Binding) -> dict[str, Thinning]:
    """Every grid that reaches the scale, by its place in params.yaml."""
    place = f"scales.{study.name}.grid"
    grids: dict[str, Thinning] = {place: study.scale.grid}
    grids |= {f"{place}.thin.{name}": grid for name, grid in study.scale.grid.thin.items()}
    grids |= {f"comparisons.{name}": grid for name, grid in study.params.comparisons.items()}
    return grids


def _unknown_names_in_comparisons(study: Binding) -> Iterator[str]:
    datasets = [*study.data.names, CLEAN]
    for name, comparison in study.params.comparisons.items():
        place = f"comparisons.{name}"
        models = {variant.model or "" for variant in comparison.variants(place)}
        methods = [row.method for row in comparison.methods]
        yield from _unknown(place, "model", sorted(models), study.models.names)
        yield from _unknown(place, "data set", comparison.targets, datasets)
        yield from _unknown(place, "data set", comparison.choose_on or (), datasets)
        yield from _unknown(place, "method", methods, _methods(study))
    for name in study.params.models:
        source = study.models.spec(name).source
        yield from _unknown(f"models.{name}.source", "data set", [source], study.data.names)


def _unplayed_roles(study: Binding, items: Sequence[Item]) -> Iterator[str]:
    played = {*study.scale.roles, *study.models.names, *study.data.names, CLEAN}
    for item in items:
        if item.group == OWN:
            continue
        roles = {*item.models(), *(need.target for need in item.needs())}
        for role in sorted(roles - played):
            yield (
                f"scales.{study.name}.roles: nothing plays '{role}', which {item.name} needs. "
                "Add it."
            )


def _unknown_varied_keys(study: Binding) -> Iterator[str]:
    for name, comparison in study.params.comparisons.items():
        if varied := comparison.vary.keys() - VARIABLE.keys():
            settings = (study.method(row.method).defaults for row in comparison.methods)
            known = dict.fromkeys([*VARIABLE, *(key for each in settings for key in each)])
            yield from _unknown(f"comparisons.{name}.vary", "key or setting", varied, known)


def _bad_settings(study: Binding) -> Iterator[str]:
    usual = study.params.methods | study.params.own_methods
    faulty: set[str] = set()
    for place, method, settings in _given_settings(study):
        if method in faulty:
            continue  # or the same fault would return under every later place
        try:
            study.method(method).complete({**usual.get(method, {}), **settings}, place)
        except ShiftlabError as error:
            faulty.add(method)
            yield str(error)


def _given_settings(study: Binding) -> Iterator[_Given]:
    sections = {
        "methods": study.params.methods,
        "own_methods": study.params.own_methods,
        f"scales.{study.name}.grid.methods": study.scale.grid.methods,
    }
    for place, section in sections.items():
        for method, settings in section.items():
            yield _Given(f"{place}.{method}", method, settings)
    for name, comparison in study.params.comparisons.items():
        yield from _given_in_comparison(study, f"comparisons.{name}", comparison)


def _given_in_comparison(study: Binding, place: str, comparison: Comparison) -> Iterator[_Given]:
    for number, row in enumerate(comparison.methods):
        yield _Given(f"{place}.methods.{number}.settings", row.method, row.settings)
        for key, values in row.sweep.items():
            for value in values:
                swept = row.settings | {key: value}
                yield _Given(f"{place}.methods.{number}.sweep", row.method, swept)
    for key in comparison.vary.keys() - VARIABLE.keys():
        for row, value in product(comparison.methods, comparison.vary[key]):
            if key in study.method(row.method).defaults:
                yield _Given(f"{place}.vary", row.method, row.settings | {key: value})


def _bad_streams(study: Binding, items: Sequence[Item]) -> Iterator[str]:
    if not items:
        yield f"scales.{study.name}.tables: it selects nothing. Add a table or a comparison."
    # The method and its settings have no say in these faults.
    distinct = {
        repr(replace(need, method="", settings={}, varied={}, sweep=None)): need
        for need in study.needs_of(items)
    }
    for need in distinct.values():
        place = f"comparisons.{need.comparison}" if need.comparison else f"scales.{study.name}.grid"
        yield from (f"{place}: {fault}" for fault in _faults_of_streams(study, need))


def _faults_of_streams(study: Binding, need: Need) -> Iterator[str]:
    for stream in {run.stream for run in study.runs(need)}:
        if "gradual" in stream.order and not stream.corruptions:
            yield f"{stream.data} has no severities for a gradual stream. Choose another `order`."
        for data, corruption, severity in stream.passes:
            count = study.data.count(data) or math.inf
            if (stream.images or 0) > count:
                yield (
                    f"`images` asks for {stream.images}, but {data} has {count}. "
                    f"Ask for at most {count}, or null for all."
                )
            if not study.data.spec(data).offers(corruption, severity):
                yield (
                    f"{data} has no severity {severity} of {corruption}. "
                    "Leave it out of `severities`, or use another data set."
                )
    source = study.model_spec(need).source
    count = study.data.count(source, "train") or math.inf
    if (need.stats_images or 0) > count:
        yield (
            f"`stats_images` asks for {need.stats_images}, but {source} has {count} training "
            "images. Ask for fewer."
        )
    if study.params.compute.ray and study.grid(need).precision == "auto":
        yield "`precision: auto` may differ between Ray nodes. Name fp32, tf32 or bf16."


def _tuning_on_reported_data(study: Binding, items: Sequence[Item]) -> Iterator[str]:
    """A sweep may not be chosen on any stream of a selected table, at any severity or size."""
    shown = [need for item in items for need in item.needs()]
    swept = [need for need in shown if need.sweep and study.runs(need)]
    if not swept:
        return
    reported = _shifts(study, shown)
    for need in swept:
        place = f"comparisons.{need.comparison}.choose_on"
        held_out = trials(need)[0]
        for data in sorted({data for data, _ in _shifts(study, held_out) & reported}):
            yield (
                f"{place}: a selected table reports '{data}', so choosing on it would tune on test "
                "labels. Name other data. To see every setting there, set `sensitivity: true`."
            )
        if not all(map(study.runs, held_out)):
            yield f"{place}: this grid has no runs on it. Widen `corruptions` or `severities`."


def _shifts(study: Binding, needs: Iterable[Need]) -> set[tuple[str, str | None]]:
    """The data set and the corruption of all the images that the needs' runs read."""
    return {(data, corruption) for run in study.runs_of(needs) for data, corruption, _ in run.reads}
