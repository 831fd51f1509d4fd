"""What the schema cannot see: whether the names in params.yaml exist and fit together."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.methods import METHODS
from shiftlab.papers import CLAIMS, PAPERS
from shiftlab.papers.declare import CLEAN, Need
from shiftlab.study.params import VARIABLE
from shiftlab.study.sweeps import trials

if TYPE_CHECKING:
    from shiftlab.study.study import Study

GROUPS = (*PAPERS, "own")


def check(study: Study) -> None:
    """Each check assumes that those before it passed, and reports all its faults at once."""
    for find in (_unknown_names, _bad_settings, _bad_streams, _tuning_on_reported_data):
        if faults := dict.fromkeys(find(study)):
            raise ShiftlabError("\n".join(faults))


def _unknown(place: str, what: str, names: Iterable[str], known: Collection[str]) -> Iterator[str]:
    for name in names:
        if name not in known:
            yield f"{place}: unknown {what} '{name}'. {suggest(name, known)}"


def _unknown_names(study: Study) -> Iterator[str]:
    params, scale, here = study.params, study.scale, f"scales.{study.name}"
    methods = [*METHODS, *params.own_methods]
    yield from _unknown("methods", "method", params.methods, METHODS)
    yield from _unknown(f"{here}.grid.methods", "method", scale.grid.methods, methods)
    for name in scale.grid.methods.keys() & params.own_methods.keys():
        yield (
            f"{here}.grid.methods.{name}: these settings reach only the papers' tables. Move them "
            f"to own_methods.{name}, or to the method's row of a comparison."
        )
    for name in params.own_methods.keys() & METHODS.keys():
        yield f"own_methods.{name}: a built-in method has that name. Choose another."
    yield from _unknown(f"{here}.tables", "table", scale.tables, [*GROUPS, *study.catalogue])

    papers = [item for item in study.catalogue.values() if item.group != "own"]
    needs = [need for item in papers for need in item.needs()]
    models = {role for item in papers for role in item.models()}
    data = {need.target for need in needs} | {role for item in papers for role in item.images}
    columns = (f"{need.experiment}_{need.target}" for need in needs if not need.comparison)
    experiments = sorted({*GROUPS, *(need.experiment for need in needs), *columns})
    yield from _unknown(f"{here}.grid.thin", "experiment", scale.grid.thin, experiments)
    skippable = sorted({*methods, *models, *data, *study.models.names, *study.data.names})
    grids = {f"{here}.grid.thin.{name}": grid for name, grid in scale.grid.thin.items()}
    grids |= {f"comparisons.{name}": grid for name, grid in params.comparisons.items()}
    for place, grid in ({f"{here}.grid": scale.grid} | grids).items():
        yield from _unknown(f"{place}.skip", "method or role", grid.skip, skippable)
    explicable = [*GROUPS, *study.catalogue, *(claim.name for claim in CLAIMS), *skippable]
    yield from _unknown(f"{here}.left_out", "name", scale.left_out, explicable)
    yield from _unknown(f"{here}.roles", "role", scale.roles, sorted(models | data))
    for role, name in scale.roles.items():
        if role in models | data:
            what, known = ("model", study.models) if role in models else ("data set", study.data)
            yield from _unknown(f"{here}.roles.{role}", what, [name], known.names)

    for name, comparison in params.comparisons.items():
        unknown = partial(_unknown, f"comparisons.{name}")
        models = {each.model or "" for each in comparison.variants(f"comparisons.{name}")}
        yield from unknown("model", sorted(models), study.models.names)
        yield from unknown("data set", comparison.targets, [*study.data.names, CLEAN])
        yield from unknown("data set", comparison.choose_on or (), [*study.data.names, CLEAN])
        yield from unknown("method", (choice.method for choice in comparison.methods), methods)
    for name in params.models:
        source = study.models.spec(name).source
        yield from _unknown(f"models.{name}.source", "data set", [source], study.data.names)

    known_roles = {*scale.roles, *study.models.names, *study.data.names, CLEAN}
    for item in study.items:
        if item.group != "own":
            for role in {*item.models(), *(need.target for need in item.needs())} - known_roles:
                yield f"{here}.roles: nothing plays '{role}', which {item.name} needs. Add it."


def _bad_settings(study: Study) -> Iterator[str]:
    params = study.params
    sections = {
        "methods": params.methods,
        "own_methods": params.own_methods,
        f"scales.{study.name}.grid.methods": study.scale.grid.methods,
    }
    given = [(f"{place}.{k}", k, v) for place, each in sections.items() for k, v in each.items()]
    for name, comparison in params.comparisons.items():
        for row, choice in enumerate(comparison.methods):
            place, method = f"comparisons.{name}.methods.{row}", choice.method
            swept = ({key: value} for key, values in choice.sweep.items() for value in values)
            given.append((f"{place}.settings", method, choice.settings))
            given += [(f"{place}.sweep", method, choice.settings | each) for each in swept]
        for key in comparison.vary.keys() - VARIABLE.keys():
            place = f"comparisons.{name}.vary"
            fields = {
                x.method: study.method(x.method).Settings.model_fields for x in comparison.methods
            }
            known = dict.fromkeys(
                [*VARIABLE, *(each for names in fields.values() for each in names)]
            )
            yield from _unknown(place, "key or setting", [key], known)
            for choice, value in product(comparison.methods, comparison.vary[key]):
                if key in fields[choice.method]:
                    given.append((place, choice.method, choice.settings | {key: value}))
    base = params.methods | params.own_methods
    seen: set[str] = set()
    for place, name, values in given:
        try:
            if name not in seen:
                study.method(name).Settings.parse(base.get(name, {}) | values, place)
        except ShiftlabError as error:
            seen.add(name)  # or the same fault would return under every later place
            yield str(error)


def _bad_streams(study: Study) -> Iterator[str]:
    if not study.items:
        yield f"scales.{study.name}.tables: it selects nothing. Add a table or a comparison."
    # The method and its settings have no say in these faults.
    distinct = {
        repr(replace(need, method="", settings={}, varied={}, sweep=None)): need
        for need in study.needs()
    }
    for need in distinct.values():
        yield from _bad_stream(study, need)


def _bad_stream(study: Study, need: Need) -> Iterator[str]:
    place = f"comparisons.{need.comparison}" if need.comparison else f"scales.{study.name}.grid"
    for stream in {run.stream for run in study.runs(need)}:
        if "gradual" in stream.order and not stream.corruptions:
            yield (
                f"{place}: {stream.data} has no severities for a gradual stream. "
                "Choose another `order`."
            )
        for data, corruption, severity in stream.passes:
            count = study.data.count(data) or math.inf
            if (stream.images or 0) > count:
                yield (
                    f"{place}: `images` asks for {stream.images}, but {data} has {count}. "
                    f"Ask for at most {count}, or null for all."
                )
            if not study.data.spec(data).offers(corruption, severity):
                yield (
                    f"{place}: {data} has no severity {severity} of {corruption}. "
                    "Leave it out of `severities`, or use another data set."
                )
    source = study.model_spec(need).source
    count = study.data.count(source, "train") or math.inf
    if (need.stats_images or 0) > count:
        yield (
            f"{place}: `stats_images` asks for {need.stats_images}, but {source} has {count} "
            "training images. Ask for fewer."
        )
    if study.params.compute.ray and study.grid(need.experiment, need.target).precision == "auto":
        yield f"{place}: `precision: auto` may differ between Ray nodes. Name fp32, tf32 or bf16."


def _tuning_on_reported_data(study: Study) -> Iterator[str]:
    """A sweep may not be chosen on any stream of a selected table, at any severity or size."""

    def shifts(needs: Iterable[Need]) -> set[tuple[str, str | None]]:
        streams = {run.stream for need in needs for run in study.runs(need)}
        clean = {(stream.clean, None) for stream in streams if stream.clean}
        return clean | {(data, name) for stream in streams for data, name, _ in stream.passes}

    shown = [need for item in study.items for need in item.needs()]
    swept = [need for need in shown if need.sweep and study.runs(need)]
    reported = shifts(shown) if swept else set()
    for need in swept:
        place, held_out = f"comparisons.{need.comparison}.choose_on", trials(need)[0]
        for data in sorted({data for data, _ in shifts(held_out) & reported}):
            yield (
                f"{place}: a selected table reports '{data}', so choosing on it would tune on test "
                "labels. Name other data. To see every setting there, set `sensitivity: true`."
            )
        if not all(map(study.runs, held_out)):
            yield f"{place}: this grid has no runs on it. Widen `corruptions` or `severities`."
