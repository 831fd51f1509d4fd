"""Reads each paper's CSV file, and ties every number to the runs that would reproduce it."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from shiftlab.papers import benchmark, cfa, generated, later, nhl
from shiftlab.papers.declare import CLEAN, Need, PerWidth

# How the column `variant` of the CSV files spells some settings, and some of their values.
_SETTINGS = {
    "k": "moments",
    "bs": "batch_size",
    "lambda": "class_weight",
    "beta1": "mean_weight",
    "beta2": "covariance_weight",
}
_VALUES = {"": True, "off": None, "1/d": PerWidth(1), "1/d2": PerWidth(2)}


@dataclass(frozen=True)
class Published:
    """One cell of a published table."""

    table: str
    need: Need
    mean: float
    std: float | None = None
    unmatched: tuple[str, ...] = ()  # the fields in which no run of ours can match it
    is_printed: bool = True  # False for a mean that we took of printed cells
    measure: str = "error"


@cache
def cells() -> tuple[Published, ...]:
    return (*_cfa(), *_nhl(), *_others())


def _rows(file: str) -> Iterator[dict[str, str]]:
    return csv.DictReader(Path(__file__).with_name(file).read_text("utf-8").splitlines())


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
        choices[_SETTINGS.get(name, name)] = _value(text)
    return choices


def _value(text: str) -> object:
    if text in _VALUES:
        return _VALUES[text]
    return int(text) if text.isdigit() else float(text)


def _cfa() -> Iterator[Published]:
    for row in _rows("cfa.csv"):
        table = f"cfa_{int(row['table']):02}"
        model = f"{row['model']}_{row['source_data']}".removesuffix("_imagenet")
        target = CLEAN if row["target"] == "clean" else row["target"]
        if row["severity"] in ("6", "7", "8"):
            target = "imagenet_noise"
        need = cfa.need(table, row["method"], model, target, **_choices(row))
        std = float(row["error_std"]) if row["error_std"] else None
        yield Published(table, need, float(row["error_mean"]), std)


def _nhl() -> Iterator[Published]:
    model_by_source = {"cifar100": "wrn40_2_cifar100", "svhn": "resnet26_svhn"}
    for row in _rows("nhl.csv"):
        table = f"nhl_{row['table'].lower()}"
        model = model_by_source.get(row["source_data"], row["model"])
        target = row["target"].replace("imagenet_c", "imagenet_c_5000")
        choices = _choices(row)
        if "tau" in choices:  # 1/15 is stored as 0.0667
            choices["tau"] = float(Fraction(choices["tau"]).limit_denominator(20))
        need = nhl.need(table, row["method"], model, target, **choices)
        # TTT's rows on ImageNet-C follow an adversarially trained network, unlike TTT's own.
        is_known = row["model"] and need.model != "resnet18_ttt"
        unmatched = () if is_known else ("checkpoint (the published one is unknown)",)
        yield Published(table, need, float(row["error_mean"]), unmatched=unmatched)
    for row in _rows("nhl_time.csv"):
        need = nhl.need("nhl_s2", row["method"], corruptions=(row["corruption"],))
        unknown = ("setup (timed on one A100, with a model and severity that are not given)",)
        yield Published("nhl_s2", need, float(row["seconds"]), unmatched=unknown, measure="seconds")


def _others() -> Iterator[Published]:
    for row in _rows("generated.csv"):
        need = generated.need(severities=(int(row["severity"]),))
        yield Published("generated_01", need, float(row["error_mean"]))
    for row in _rows("later.csv"):
        yield Published("later_01", later.need(row["method"]), float(row["error_mean"]))
    for row in _rows("benchmark.csv"):
        need = benchmark.sorted_row(row["method"])
        yield Published("benchmark_01", need, float(row["error_mean"]))
