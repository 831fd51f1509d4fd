"""Typed settings: one base class, and validation errors that name their place and cure."""

from typing import Annotated, Any, Literal, Self, get_args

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
    if not isinstance(value, str):
        return value
    return value.strip().lower().replace("-", "_")


Folded = BeforeValidator(fold)
Name = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]*$", max_length=60), Folded]

_PrecisionName = Literal["fp32", "tf32", "bf16", "auto"]
Precision = Annotated[_PrecisionName, Folded]
PRECISIONS: tuple[str, ...] = get_args(_PrecisionName)


def unrecorded(default: Any) -> Any:
    """A default that dumps leave out, so that work from before it existed keeps its key."""
    return Field(default, exclude_if=lambda value: value == default)


class Strict(BaseModel):
    """A frozen value that refuses unknown keys, NaN, infinity, and `true` for a number."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_default=True,
        defer_build=True,  # so that a command pays only for the validators that it uses
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        fields = cls.model_fields
        for key, value in values.items():
            if key not in fields:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), fields)}")
            if isinstance(value, bool) and not _takes_a_switch(fields[key].annotation):
                raise ValueError(f"'{key}' is not a switch. Give it a value, not {value}.")
        return values

    @classmethod
    def parse(cls, values: Any, place: str = "") -> Self:
        """Validate `values`. Every fault is reported at once, under its dotted `place`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            messages = [_explain(fault, place) for fault in error.errors()]
            distinct = dict.fromkeys(messages)
            raise ShiftlabError("\n".join(distinct)) from None


def _takes_a_switch(annotation: object) -> bool:
    """Whether `bool` or `Any` occurs in a type. Elsewhere pydantic would read `true` as 1."""
    if annotation is bool or annotation is Any:
        return True
    return any(_takes_a_switch(argument) for argument in get_args(annotation))


def _explain(fault: ErrorDetails, place: str) -> str:
    """One line with the dotted place of a fault, and what is wrong there."""
    # pydantic also lists the branches of a union, such as `list[int]`: those are not keys.
    keys = [str(key) for key in fault["loc"] if "[" not in str(key)]
    dotted_place = ".".join(key for key in [place, *keys] if key)
    if not dotted_place:
        return _describe(fault)
    return f"{dotted_place}: {_describe(fault)}"


def _describe(fault: ErrorDetails) -> str:
    given = fault["input"]
    if fault["type"] == "value_error":
        return str(fault["ctx"]["error"])
    if fault["type"] == "missing":
        return "this key is required. Add it."
    if fault["type"] == "string_pattern_mismatch":
        return f"{given!r} is not a name. Start with a letter; use letters, digits and _."
    expectation = fault["msg"].replace("Input should", "should")
    return f"{expectation}, but is {given!r}."
