"""Typed settings: one base class, and validation errors that name their place and cure."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from shiftlab.errors import ShiftlabError, suggest


def fold(value: Any) -> Any:
    """Read a name as it was meant: `CFA` is `cfa`, and `SHOT-IM` is `shot_im`."""
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


Folded = BeforeValidator(fold)
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$", max_length=60), Folded]
PRECISIONS = ("fp32", "tf32", "bf16", "auto")
Precision = Annotated[Literal["fp32", "tf32", "bf16", "auto"], Folded]


def unrecorded(default: Any) -> Any:
    """A default that dumps leave out, so that work from before it existed keeps its key."""
    return Field(default, exclude_if=lambda value: value == default)


class Strict(BaseModel):
    """A frozen value that refuses unknown keys, NaN, infinity, and `true` for a number."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key, value in values.items():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), cls.model_fields)}")
            kind = str(cls.model_fields[key].annotation)
            if isinstance(value, bool) and "bool" not in kind and "Any" not in kind:
                raise ValueError(f"'{key}' is not a switch. Give it a value, not {value}.")
        return values

    @classmethod
    def parse(cls, values: Any, place: str = "") -> Self:
        """Validate `values`. Every fault is reported at once, under its dotted `place`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = dict.fromkeys(_explain(fault, place) for fault in error.errors())
            raise ShiftlabError("\n".join(faults)) from None


def _explain(fault: ErrorDetails, place: str) -> str:
    # pydantic also lists the branches of a union, such as `list[int]`: those are not keys.
    keys = [str(key) for key in fault["loc"] if "[" not in str(key)]
    where = ".".join(filter(None, [place, *keys]))
    if fault["type"] == "value_error":
        cure = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        cure = "this key is required. Add it."
    elif fault["type"] == "string_pattern_mismatch":
        cure = f"{fault['input']!r} is not a name. Start with a letter; use letters, digits and _."
    else:
        cure = f"{fault['msg'].replace('Input should', 'should')}, but is {fault['input']!r}."
    return f"{where}: {cure}" if where else cure
