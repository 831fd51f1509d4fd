"""The one way from params.yaml to a run's settings. docs/params.md states the same order."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shiftlab.errors import ShiftlabError
from shiftlab.models.spec import ModelSpec
from shiftlab.papers.declare import PerWidth, Times
from shiftlab.study.declarations import Declaration
from shiftlab.study.params import Compute

DEFAULT = "default"


class Setting(NamedTuple):
    value: Any
    origin: str  # DEFAULT, a place in params.yaml, or a paper's table


class Factor(NamedTuple):
    setting: str
    factor: float
    origin: str


def resolve(
    method: Declaration,
    layers: Mapping[str, Mapping[str, Any]],
    model: ModelSpec,
    rate_factor: float,
    compute: Compute,
) -> dict[str, Setting]:
    """Each setting has the value of the last of the `layers` that names it, and factors then
    multiply. `layers` has each layer's settings under its origin."""
    given = {}
    origins = {}
    factors = []
    for origin, layer in layers.items():
        for name, value in layer.items():
            if isinstance(value, Times):
                factors.append(Factor(name, value.factor, origin))
                continue
            given[name] = _for_model(value, model, origin)
            origins[name] = origin
    values = method.complete(given, f"{section(method)}.{method.name}")

    asked = values["precision"]
    values["precision"] = precision_here(asked, compute)
    if values["precision"] != asked:
        origins["precision"] += f", which says {asked}"

    uses_sgd = values.get("optimizer") == "sgd"
    if uses_sgd:
        factors.append(Factor("lr", rate_factor, "rate_factor"))
    for name, factor, origin in factors:
        values[name] *= factor
        if factor != 1:
            origins[name] = f"{origins.get(name, DEFAULT)}, times {factor:g} by {origin}"
    if uses_sgd:  # 25 × 0.001 must be the same run as 0.025
        values["lr"] = float(f"{values['lr']:.12g}")
    return {name: Setting(value, origins.get(name, DEFAULT)) for name, value in values.items()}


def section(method: Declaration) -> str:
    """The key of params.yaml under which the method has its settings."""
    return "own_methods" if method.own_file else "methods"


def precision_here(asked: str, compute: Compute) -> str:
    """What `auto` and `tf32` come to on the study's device, so that a key names the real one."""
    if asked in ("fp32", "bf16"):
        return asked
    import torch

    from shiftlab.methods.core import precision

    if compute.device == "cpu":
        return precision.resolve(asked, "cpu")
    if torch.cuda.is_available() and not compute.ray:
        return precision.resolve(asked, "cuda")
    if compute.device == "cuda" or compute.ray:  # a GPU elsewhere, whose worker will check this
        return "bf16" if asked == "auto" else asked
    return precision.resolve(asked, "cpu")


def _for_model(value: Any, model: ModelSpec, origin: str) -> Any:
    if not isinstance(value, PerWidth):
        return value
    if model.width is None:
        raise ShiftlabError(
            f"models.{model.name}.width: {origin} weighs its loss by the width of the model's "
            "features. Give that width."
        )
    return model.width**-value.power
