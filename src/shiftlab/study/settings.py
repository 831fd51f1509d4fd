"""The one way from params.yaml to a run's settings. docs/params.md states the same order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from shiftlab.errors import ShiftlabError
from shiftlab.papers.declare import Need, PerWidth, Times

if TYPE_CHECKING:
    from shiftlab.study.study import Study

DEFAULT = "default"


class Setting(NamedTuple):
    value: Any
    origin: str  # DEFAULT, a place in params.yaml, or a paper's table


def resolve(study: Study, need: Need) -> dict[str, Setting]:
    """Each setting has the value of the last layer that names it. Factors then multiply."""
    name, params, grid = need.method, study.params, study.grid(need.experiment, need.target)
    section = "own_methods" if name in params.own_methods else "methods"
    table = f"comparisons.{need.comparison}" if need.comparison else f"table {need.experiment}"
    stand_ins = {} if need.comparison else study.scale.grid.methods
    layers = {
        "the grid": {"precision": grid.precision},
        f"{section}.{name}": getattr(params, section).get(name, {}),
        f"scales.{study.name}.grid.methods.{name}": stand_ins.get(name, {}),
        table: need.settings,
    }
    known = study.method(name).Settings.model_fields
    layers[f"{table}.vary"] = {key: value for key, value in need.varied.items() if key in known}
    given = {}
    origins = {}
    factors = []
    for origin, layer in layers.items():
        for key, value in layer.items():
            if isinstance(value, Times):
                factors.append((key, value.factor, origin))
            elif isinstance(value, PerWidth):
                given[key], origins[key] = _width(study, need) ** -value.power, origin
            else:
                given[key], origins[key] = value, origin
    values = study.method(name).Settings.parse(given, f"{section}.{name}").model_dump(mode="json")
    if (precision := precision_here(study, values["precision"])) != values["precision"]:
        origins["precision"] += f", which says {values['precision']}"
        values["precision"] = precision
    if values.get("optimizer") == "sgd":
        factors.append(("lr", grid.rate_factor, "rate_factor"))
    for key, factor, origin in factors:
        values[key] *= factor
        if factor != 1:
            origins[key] = f"{origins.get(key, DEFAULT)}, times {factor:g} by {origin}"
    if values.get("optimizer") == "sgd":  # 25 × 0.001 must be the same run as 0.025
        values["lr"] = float(f"{values['lr']:.12g}")
    return {key: Setting(value, origins.get(key, DEFAULT)) for key, value in values.items()}


def precision_here(study: Study, asked: str) -> str:
    """What `auto` and `tf32` come to on the study's device, so that a key names the real one."""
    import torch

    from shiftlab.methods.core.precision import resolve

    if asked in ("fp32", "bf16"):
        return asked
    compute = study.params.compute
    if compute.device == "cpu":
        return resolve(asked, "cpu")
    if torch.cuda.is_available() and not compute.ray:
        return resolve(asked, "cuda")
    if compute.device == "cuda" or compute.ray:  # a GPU elsewhere, whose worker will check this
        return "bf16" if asked == "auto" else asked
    return resolve(asked, "cpu")


def _width(study: Study, need: Need) -> int:
    model = study.bind(need.model)
    if (width := study.models.spec(model).width) is None:
        raise ShiftlabError(
            f"models.{model}.width: {need.experiment} weighs its loss by the width of the "
            "model's features. Give that width."
        )
    return int(width)
