"""The settings that methods share. A method's own `Settings` extends one of these."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from shiftlab.errors import suggest
from shiftlab.schema import Folded, Precision, Strict, fold, unrecorded

STAGES = ("stage1", "stage2", "stage3")
PARAMETER_SETS = ("norms", "main_norms", "cls", "feature", "all", *STAGES, "none")
# The other sets that a set contains.
_SUBSETS = {
    "norms": {"main_norms"},
    "feature": {"norms", "main_norms", "cls", *STAGES},
    "all": {"feature", "norms", "main_norms", "cls", *STAGES},
}


def _union(value: Any) -> tuple[str, ...]:
    """One spelling for each union of parameter sets, so that equal runs have equal settings."""
    names = _set_names(value)
    redundant = {"none"}
    for name in names:
        redundant.update(_SUBSETS.get(name, ()))
    needed = sorted(names - redundant)
    return tuple(needed) if needed else ("none",)


def _set_names(value: Any) -> set[str]:
    """The parameter sets in a list, or in text such as "norms+cls"."""
    if isinstance(value, str):
        value = re.split(r"[,+]", value)
    if not isinstance(value, list | tuple | set | frozenset) or not value:
        raise ValueError(f"give a name or a list of names from: {', '.join(PARAMETER_SETS)}.")
    names = {fold(str(name)) for name in value}
    if "ln" in names:
        names.remove("ln")
        names.add("norms")
    if "bn" in names:
        raise ValueError(
            "the papers give 'bn' two meanings. Write 'norms' for every normalisation layer, "
            "or 'main_norms' to leave out those of the shortcuts."
        )
    for name in sorted(names):
        if name not in PARAMETER_SETS:
            raise ValueError(f"there is no parameter set '{name}'. {suggest(name, PARAMETER_SETS)}")
    return names


def _off_as_none(value: Any) -> Any:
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
Clip = Annotated[PositiveFloat | None, BeforeValidator(_off_as_none)]
Share = Annotated[float, Field(ge=0, le=1)]
Momentum = Annotated[float, Field(ge=0, lt=1)]
TwoOrMore = Annotated[int, Field(ge=2)]
Views = Annotated[Literal["random", "fixed"], Folded]

# Other programs give these three in other units, or as their complements.
Margin = Annotated[Weight, AfterValidator(_share_of_entropy)]
ShareKept = Annotated[Share, AfterValidator(_share_kept)]
ShareReplaced = Annotated[Share, AfterValidator(_share_replaced)]

# The loop obeys only the settings with this mark. So a method that declares `steps` anew, without
# the mark, gives the name a meaning of its own.
PACE = "read by the loop"
Steps = Annotated[PositiveInt, PACE]
Period = Annotated[Annotated[int, Field(ge=1)] | None, BeforeValidator(_off_as_none), PACE]
Window = Annotated[TwoOrMore | None, BeforeValidator(_off_as_none), PACE]


class MethodSettings(Strict):
    """The settings of every method."""

    batch_stats: bool = False
    precision: Precision = "fp32"
    steps: Steps = unrecorded(1)
    reset_every: Period = unrecorded(None)
    window: Window = unrecorded(None)


class GradientSettings(MethodSettings):
    """The settings of every method with an optimiser."""

    batch_stats: bool = True
    modulate: Modulate = ("main_norms",)
    optimizer: Optimizer = "sgd"
    lr: Rate = 1e-3
    momentum: Momentum = 0.9
    clip: Clip = 1.0
