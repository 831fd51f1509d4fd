"""The published numbers, each tied to the runs that would reproduce it. README.md credits them."""

import csv
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from importlib.resources import files
from pathlib import Path
from statistics import fmean
from typing import Any

from shiftlab.papers import PAPERS, benchmark, cfa, generated, later, nhl
from shiftlab.papers.declare import CLEAN, Need, PerWidth
from shiftlab.study.params import Params
from shiftlab.study.study import Study

_VARIANTS = {
    "k": "moments",
    "bs": "batch_size",
    "lambda": "class_weight",
    "beta1": "mean_weight",
    "beta2": "covariance_weight",
}
_VALUES = {"": True, "off": None, "1/d": PerWidth(1), "1/d2": PerWidth(2)}


@dataclass(frozen=True)
class Published:
    """One printed cell."""

    table: str
    need: Need
    mean: float
    std: float | None = None
    unmatched: tuple[str, ...] = ()  # the fields in which no run of ours can match it
    is_printed: bool = True  # False for a mean that we took of printed cells


@cache
def reference() -> Study:
    """The published experiments, whatever a user's params.yaml says."""
    roles = {"later_vit": "vit_b16_augreg2", "later_data": "imagenet_c"}
    scale = {"tables": list(PAPERS), "roles": roles, "grid": {}}
    values: dict[str, Any] = {"methods": {}, "own_methods": {}, "datasets": {}, "comparisons": {}}
    values |= {"models": {}, "scales": {"paper": scale}}
    return Study.of(Params.parse(values | {"scale": "paper"}), Path())


@cache
def cells() -> tuple[Published, ...]:
    return (*_cfa(), *_nhl(), *_nhl_times(), *_others())


def lookup(table: str, need: Need) -> Published | None:
    """The number that the paper prints in `table` for these runs."""
    index = _index(table)
    return index.get(_key(need)) if index else None


def over(whole: Published, streams: Collection[tuple[str, int]]) -> Published | None:
    """A published mean, taken again over these corruptions and severities alone. It is None if
    the paper does not print each of them."""
    parts = []
    for corruption, severity in streams:
        key = _key(replace(whole.need, corruptions=(corruption,), severities=(severity,)))
        if (part := _index(whole.table).get(key) or _index_of_all().get(key)) is None:
            return None
        parts.append(part.mean)
    corruptions = tuple(dict.fromkeys(corruption for corruption, _ in streams))
    severities = tuple(dict.fromkeys(severity for _, severity in streams))
    need = replace(whole.need, corruptions=corruptions, severities=severities)
    return replace(whole, need=need, mean=fmean(parts), std=None, is_printed=False)


@cache
def _index(table: str) -> dict[tuple[Any, ...], Published]:
    return {_key(cell.need): cell for cell in cells() if cell.table == table}


@cache
def _index_of_all() -> dict[tuple[Any, ...], Published]:
    """The errors of every table. Seconds are no errors."""
    return {_key(cell.need): cell for cell in cells() if cell.table != "nhl_s2"}


def _key(need: Need) -> tuple[Any, ...]:
    stream = (need.target, need.corruptions, need.severities, need.order, need.batch_size)
    return (need.model, *stream, need.method, repr(reference().settings(need)))


def _rows(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((files(__name__) / name).read_text("utf-8").splitlines()))


def _choices(row: dict[str, str]) -> dict[str, Any]:
    """A row's corruption, severity and departures from the default settings."""
    choices: dict[str, Any] = {}
    if row["corruption"] not in ("", "mean"):
        choices["corruptions"] = (row["corruption"],)
    if severity := row["severity"]:
        choices["severities"] = cfa.SEVERITIES if severity == "mean" else (int(severity),)
    if row["modulate"] not in ("", "ln", "bn"):
        choices["modulate"] = row["modulate"]
    for departure in filter(None, row["variant"].split(";")):
        name, _, text = departure.partition("=")
        value = _VALUES[text] if text in _VALUES else int(text) if text.isdigit() else float(text)
        choices[_VARIANTS.get(name, name)] = value
    return choices


def _cfa() -> Iterator[Published]:
    for row in _rows("cfa.csv"):
        table, choices = f"cfa_{int(row['table']):02}", _choices(row)
        source, target = row["source_data"], row["target"]
        model = row["model"] if source == "imagenet" else f"{row['model']}_{source}"
        if row["severity"] in ("6", "7", "8"):
            target = "imagenet_noise"
        need = cfa.need(
            table, row["method"], model, CLEAN if target == "clean" else target, **choices
        )
        std = float(row["error_std"]) if row["error_std"] else None
        yield Published(table, need, float(row["error_mean"]), std)


def _nhl() -> Iterator[Published]:
    for row in _rows("nhl.csv"):
        table, choices = f"nhl_{row['table'].lower()}", _choices(row)
        if "tau" in choices:  # 1/15 is stored as 0.0667
            choices["tau"] = float(Fraction(choices["tau"]).limit_denominator(20))
        twins = {"cifar100": "wrn40_2_cifar100", "svhn": "resnet26_svhn"}
        model = twins.get(row["source_data"], row["model"])
        target = row["target"].replace("imagenet_c", "imagenet_c_5000")
        need = nhl.need(table, row["method"], model, target, **choices)
        # TTT's rows on ImageNet-C follow an adversarially trained network, unlike TTT's own.
        known = row["model"] and need.model != "resnet18_ttt"
        unmatched = () if known else ("checkpoint (the published one is unknown)",)
        yield Published(table, need, float(row["error_mean"]), unmatched=unmatched)


def _nhl_times() -> Iterator[Published]:
    unmatched = ("setup (timed on one A100, with a model and severity that are not given)",)
    for row in _rows("nhl_time.csv"):
        need = nhl.need("nhl_s2", row["method"], corruptions=(row["corruption"],))
        yield Published("nhl_s2", need, float(row["seconds"]), unmatched=unmatched)


def _others() -> Iterator[Published]:
    needs: dict[str, Callable[[dict[str, str]], Need]] = {
        "generated": lambda row: generated.need(severities=(int(row["severity"]),)),
        "later": lambda row: later.need(row["method"]),
        "benchmark": lambda row: benchmark.sorted_row(row["method"]),
    }
    for name, need in needs.items():
        for row in _rows(f"{name}.csv"):
            yield Published(f"{name}_01", need(row), float(row["error_mean"]))
