"""The schema of params.yaml."""

import re
from functools import cache
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.data.specs import Corruption
from shiftlab.engine.streams import Order, canonical_order
from shiftlab.errors import ShiftlabError
from shiftlab.schema import Folded, Name, Precision, Strict, fold
from shiftlab.study.yaml_file import read_yaml

LARGEST_SWEEP = 1000
MOST_ROUNDS = 100
MOST_VARIED = 50
# Characters that would end a formula or begin a comment, and all that is not printable ASCII.
_UNSAFE_IN_TEX = re.compile(r"[$%#&\n]|\^\^|[^ -~]|\\\\")
# What `vary` takes beside a method's settings, each with the comparison's key for it.
VARIABLE = {
    "batch_size": "batch_size",
    "severity": "severities",
    "images": "images",
    "concentration": "concentration",
    "model": "model",
    "stats_images": "stats_images",
    "imbalance": "imbalance",
}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("the list is empty. Give at least one value.")
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f"{value} is listed twice. Remove one.")
    return values


def _mapping(value: Any) -> Any:
    """A key with nothing after it is an empty mapping. Two spellings of a key are refused."""
    if isinstance(value, dict) and value:
        _distinct(tuple(map(fold, value)))
    return {} if value is None else value


def _choice(value: Any) -> Any:
    """A method's name alone stands for a row with that method."""
    return {"method": value} if isinstance(value, str) else value


Listed = BeforeValidator(_listed)
Distinct = AfterValidator(_distinct)
Mapped = BeforeValidator(_mapping)
Count = Annotated[int, Field(strict=True, gt=0)]
Names = Annotated[tuple[Name, ...], Listed, Distinct]
Values = Annotated[tuple[Any, ...], Listed, Distinct]
Sections = Annotated[dict[Name, Annotated[dict[str, Any], Mapped]], Mapped]
Seeds = Annotated[tuple[Annotated[int, Field(strict=True, ge=0, lt=2**32)], ...], Listed, Distinct]
Severities = Annotated[tuple[Annotated[Count, Field(le=8)], ...], Listed, Distinct]
Corruptions = Annotated[tuple[Corruption, ...], Listed, Distinct]


class Thinning(Strict):
    """How much of a grid is run, and how. A key left out is inherited."""

    seeds: Seeds = (1, 2, 3)
    corruptions: Corruptions = tuple(CORRUPTIONS)
    severities: Severities = (1, 2, 3, 4, 5, 6, 7, 8)
    images: PositiveInt | None = None
    precision: Precision = "fp32"
    rate_factor: PositiveFloat = 1.0
    confidences: bool = True  # whether a run keeps one for each image, which triples its size
    skip: Annotated[tuple[Name, ...], Listed] = ()  # methods and roles whose runs are left out
    one_seed: Annotated[tuple[Name, ...], Listed] = ()  # methods that run with the first seed alone


class Grid(Thinning):
    methods: Sections = Field(default_factory=dict)
    thin: Annotated[dict[Name, Thinning], Mapped] = Field(default_factory=dict)


class Scale(Strict):
    """What a study runs, and on what. With `like`, it starts from a scale in `scales.yaml`."""

    tables: Names
    roles: Annotated[dict[Name, Name], Mapped]
    grid: Annotated[Grid, Mapped]
    keep_results: bool = False  # in results/<scale>, to be committed
    verdicts: bool = True  # false where the stand-ins are too small to test a claim
    left_out: Annotated[dict[Name, str], Mapped] = Field(default_factory=dict)  # name → reason
    see_also: Annotated[dict[str, str], Mapped] = Field(default_factory=dict)  # title → link
    like: Annotated[Literal["quick", "real", "paper"], Folded] | None = None

    @model_validator(mode="before")
    @classmethod
    def _inherit(cls, values: Any) -> Any:
        like = fold(values.get("like")) if isinstance(values, dict) else None
        if not isinstance(like, str) or like not in shipped_scales():
            return values
        return _laid_over(shipped_scales()[like], values, depth=3)


@cache
def shipped_scales() -> dict[str, Any]:
    return dict(read_yaml(Path(__file__).with_name("scales.yaml")))


def _laid_over(shipped: Any, own: Any, depth: int) -> Any:
    """Mappings merge key by key, down to the entries of `thin` and `methods`, which are whole."""
    if isinstance(shipped, dict) and own is None:  # a key with nothing after it
        return shipped
    if not (depth and isinstance(shipped, dict) and isinstance(own, dict)):
        return own
    return shipped | {key: _laid_over(shipped.get(key), own[key], depth - 1) for key in own}


class Maths(Strict):
    """A formula in a label. matplotlib must be able to draw it, so it holds no other TeX."""

    math: str

    @field_validator("math")
    @classmethod
    def _is_a_formula(cls, text: str) -> str:
        from matplotlib.mathtext import MathTextParser

        try:
            if _UNSAFE_IN_TEX.search(text) or not text.strip():
                raise ValueError(text)
            MathTextParser("path").parse(f"${text}$")
        except ValueError:
            raise ValueError(
                f"{text!r} is not a plain formula. Write it in ASCII and single quotes, without "
                "dollar signs, as in '\\tau = 0.5'."
            ) from None
        return text.strip()


class Choice(Strict):
    """One row of a comparison."""

    method: Name
    label: str | Annotated[tuple[str | Maths, ...], Listed] | None = None
    settings: Annotated[dict[str, Any], Mapped] = Field(default_factory=dict)
    sweep: Annotated[dict[str, Values], Mapped] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _sweep_is_sound(self) -> Self:
        if both := self.sweep.keys() & self.settings.keys():
            raise ValueError(f"'{min(both)}' is under both `sweep` and `settings`. Remove one.")
        size = prod(len(values) for values in self.sweep.values())
        if size > LARGEST_SWEEP:
            raise ValueError(f"the sweep has {size:,} settings. Keep it to {LARGEST_SWEEP:,}.")
        return self


class Comparison(Thinning):
    """A table of the user's own: methods down, targets or corruptions across."""

    title: str | None = None
    model: Name | None = None  # which only `vary` can stand in for
    targets: Names
    methods: Annotated[tuple[Annotated[Choice, BeforeValidator(_choice)], ...], Listed, Distinct]
    severities: Severities = (5,)
    batch_size: PositiveInt = 64
    order: Annotated[Order, BeforeValidator(canonical_order)] = "shuffled"
    concentration: PositiveFloat = 0.01
    rounds: Annotated[Count, Field(le=MOST_ROUNDS)] = 1
    deadline: PositiveFloat | None = None  # unadapted forward passes between two batches
    forgetting: bool = False
    against: Annotated[tuple[str, ...], Listed, Distinct] | None = None  # rows' methods or labels
    choose_on: Names | None = None  # by default, the targets' held-out corruptions
    sensitivity: bool = False
    calibration: bool = False
    by_class: bool = False
    costs: bool = False
    stats_images: Annotated[Count, Field(ge=2)] | None = None
    imbalance: Annotated[float, Field(ge=1)] | None = None
    vary: Annotated[dict[Name, Values], Mapped] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _vary_is_sound(self) -> Self:
        if len(self.vary) > 1:
            raise ValueError("`vary` takes one key. Write a comparison for each.")
        if self.model is None and "model" not in self.vary:
            raise ValueError("the key `model` is required. Add it.")
        for key, values in self.vary.items():
            own_key = VARIABLE.get(key)
            if own_key in self.model_fields_set:
                raise ValueError(f"`vary` has '{key}', so '{own_key}' says it twice. Remove that.")
            if key == "concentration" and self.order != "dirichlet":
                raise ValueError("`vary` has 'concentration', so set `order` to dirichlet.")
            if any(key in row.settings or key in row.sweep for row in self.methods):
                raise ValueError(f"`vary` has '{key}', which a row sets too. Remove one.")
            if key == "images" and None in values:
                raise ValueError(
                    "`vary` takes numbers of images. In place of null, give the set's."
                )
            if len(values) > MOST_VARIED:
                raise ValueError(f"`vary` has {len(values)} values. Keep it to {MOST_VARIED}.")
        return self

    def variants(self, place: str) -> "list[Comparison]":
        """The comparison at each value of `vary`, checked as if that had been written in its place.
        A method's setting is no key of a comparison, and stays in `vary`."""
        if not self.vary:
            return [self]
        ((key, values),) = self.vary.items()
        given = {name: getattr(self, name) for name in self.model_fields_set - {"vary"}}
        variants = []
        for value in values:
            change = {VARIABLE[key]: value} if key in VARIABLE else {"vary": {key: [value]}}
            variants.append(Comparison.parse(given | change, f"{place}.vary"))
        return variants


class Compute(Strict):
    """Where the work runs. None of it decides which stages are stale."""

    device: Annotated[Literal["auto", "cpu", "cuda"], Folded] = "auto"
    workers: PositiveInt | None = None
    threads: PositiveInt = 1
    ray: str | None = None
    deterministic: bool = False
    cache_gb: PositiveFloat = 20.0


class Params(Strict):
    scale: Name
    methods: Sections
    own_methods: Sections
    datasets: Sections
    models: Sections
    comparisons: Annotated[dict[Name, Comparison], Mapped]
    scales: Annotated[dict[Name, Scale], Mapped]
    compute: Annotated[Compute, Mapped] = Field(default_factory=Compute)


def read_params(path: Path) -> Params:
    values = read_yaml(path)
    if not isinstance(values, dict):
        raise ShiftlabError(f"{path} holds no keys. Start from the one `shiftlab init DIR` writes.")
    params = Params.parse(values)
    # These names become stage names and paths, which DVC takes letter for letter.
    used_in_paths = {
        "scale": [values["scale"]],
        "scales": values["scales"] or [],
        "own_methods": values["own_methods"] or [],
    }
    for place, names in used_in_paths.items():
        for name in names:
            if name != fold(name):
                raise ShiftlabError(f"{place}: '{name}' is used in paths. Write it '{fold(name)}'.")
    return params
