"""The settings that methods share. A method's own `Settings` extends one of these."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from shiftlab.errors import suggest
from shiftlab.schema import Folded, Precision, Strict, fold, unrecorded

STAGES = ("stage1", "stage2", "stage3")
PARAMETER_SETS = ("norms", "main_norms", "cls", "feature", "all", *STAGES, "none")
_CONTAINS = {
    "norms": {"main_norms"},
    "feature": {"norms", "main_norms", "cls", *STAGES},
    "all": {"feature", "norms", "main_norms", "cls", *STAGES},
}


def _union(value: Any) -> tuple[str, ...]:
    """One spelling for each union of parameter sets, so that equal runs have equal settings."""
    given = re.split(r"[,+]", value) if isinstance(value, str) else value
    if not isinstance(given, list | tuple | set | frozenset) or not given:
        raise ValueError(f"give a name or a list of names from: {', '.join(PARAMETER_SETS)}.")
    names = {"norms" if fold(name) == "ln" else fold(str(name)) for name in given}
    if "bn" in names:
        raise ValueError(
            "the papers give 'bn' two meanings. Write 'norms' for every normalisation layer, "
            "or 'main_norms' to leave out those of the shortcuts."
        )
    if unknown := sorted(names.difference(PARAMETER_SETS)):
        cure = suggest(unknown[0], PARAMETER_SETS)
        raise ValueError(f"there is no parameter set '{unknown[0]}'. {cure}")
    names = names.difference({"none"}, *(_CONTAINS.get(name, ()) for name in names))
    return tuple(sorted(names)) or ("none",)


def _off(value: Any) -> Any:
    return None if fold(value) in ("off", "none", "null") else value


def _share_of_entropy(value: float) -> float:
    if value > 1:
        raise ValueError(
            f"{value:g} is more than any entropy. It is a share of ln C, for C classes, so divide "
            "a threshold in nats by ln C."
        )
    return value


def _share_kept(value: float) -> float:
    if 0 < value < 0.5:
        raise ValueError(
            f"it is the share of its weights that the teacher keeps at each step. For a teacher "
            f"that takes {value:g} of the student's, write {1 - value:g}."
        )
    return value


def _share_replaced(value: float) -> float:
    if 0.5 < value < 1:
        raise ValueError(
            f"it is the share that each step replaces, and not a momentum. For a momentum of "
            f"{value:g}, write {1 - value:g}."
        )
    return value


Modulate = Annotated[tuple[str, ...], BeforeValidator(_union)]
Optimizer = Annotated[Literal["sgd", "adam"], Folded]
Rate = Annotated[float, Field(ge=0, le=1e30)]
Weight = Annotated[float, Field(ge=0)]
Clip = Annotated[Annotated[float, Field(gt=0)] | None, BeforeValidator(_off)]
Share = Annotated[float, Field(ge=0, le=1)]
# Other programs give these three in other units, or as their complements.
Margin = Annotated[Weight, AfterValidator(_share_of_entropy)]
ShareKept = Annotated[Share, AfterValidator(_share_kept)]
ShareReplaced = Annotated[Share, AfterValidator(_share_replaced)]
Views = Annotated[Literal["random", "fixed"], Folded]

# The loop obeys the settings with this mark. A method's own setting of the same name is its own.
PACE = "read by the loop"
Period = Annotated[Annotated[int, Field(ge=1)] | None, BeforeValidator(_off), PACE]
Window = Annotated[Annotated[int, Field(ge=2)] | None, BeforeValidator(_off), PACE]


class MethodSettings(Strict):
    batch_stats: bool = False
    precision: Precision = "fp32"
    steps: Annotated[PositiveInt, PACE] = unrecorded(1)
    reset_every: Period = unrecorded(None)
    window: Window = unrecorded(None)


class GradientSettings(MethodSettings):
    """The defaults are the CFA paper's."""

    batch_stats: bool = True
    modulate: Modulate = ("main_norms",)
    optimizer: Optimizer = "sgd"
    lr: Rate = 1e-3
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    clip: Clip = 1.0
