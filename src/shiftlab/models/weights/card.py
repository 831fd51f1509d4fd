"""A weights file's card: what the model is and how it was made. It imports no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from shiftlab import tensorfile
from shiftlab.models.spec import ModelSpec

KIND = "weights"
VERSION = 1
CURE = "Run `dvc repro` or `dvc pull` to get it again."
TOLERANCE = 2.0  # points of error; the CFA paper's ResNets are 0.9 from torchvision's own figures
BARELY_TRAINED = 0.9  # the last loss over the first

# The keys of a card that, with the tensors, decide a prediction.
NETWORK: tuple[Literal["architecture", "options", "classes", "size", "mean", "std"], ...] = (
    "architecture",
    "options",
    "classes",
    "size",
    "mean",
    "std",
)


class HistoryPoint(TypedDict):
    """One point of a training curve, which stands for the steps since the point before."""

    step: int  # the last of those steps, counted from 1
    loss: float  # their mean
    lr: float  # at the last


class Adaptation(TypedDict):
    """How `shiftlab adapt` changed a model's weights."""

    method: str
    settings: dict[str, Any]
    seed: int


class Card(TypedDict, total=False):
    """A card gains keys as its model is built, trained and scored. A saved one has NETWORK's."""

    # The network
    architecture: str
    options: dict[str, Any]  # for its constructor
    classes: int
    class_names: list[str] | None

    # Its input
    size: int
    mean: list[float]
    std: list[float]
    crop_pct: float | None  # the crop's side over the resized image's short side
    crop_mode: str | None  # "center", or "squash" if both sides are resized alike

    # Words about it, which decide no number
    name: str
    label: str
    origin: str
    published_error: float | None

    # How it was made
    weights: str | None  # the name of its starting weights
    entry: str | None  # which set of them, if their file has several
    sha256: str | None  # of their file
    trained: str  # the SHA-256 of the update that was applied to them
    history: list[HistoryPoint]
    adapted: Adaptation

    # What was measured
    clean_error: float | None
    digest: str  # of the tensors and the keys of NETWORK


def read_card(path: Path) -> Card:
    """The card alone, without reading the weights."""
    header = tensorfile.peek(path)
    if header.get("format") == KIND and header.get("version") == VERSION and "info" in header:
        return header["info"]
    # Reading the whole file raises an error that says what is wrong with it.
    _, info = tensorfile.read(path, KIND, VERSION, CURE)
    return cast(Card, info)


def captioned(card: Mapping[str, Any], spec: ModelSpec) -> Card:
    """The card with today's words from params.yaml, which a weights file may not have yet."""
    return cast(Card, card) | {
        "label": spec.label,
        "origin": spec.origin,
        "published_error": spec.published_error,
    }


def digested(card: Mapping[str, Any], arrays: tensorfile.Arrays) -> Card:
    """The card with a digest of all that decides a prediction: tensors, network, preprocessing."""
    network = {key: card[key] for key in NETWORK}
    return cast(Card, card) | {"digest": tensorfile.arrays_digest(arrays, network)}


def starting_digests(card: Mapping[str, Any]) -> str:
    """The digests of the files that a model was made from, by its card or its manifest."""
    weights = card.get("sha256") or ""
    update = card.get("trained") or ""
    return weights + update


def warning(card: Mapping[str, Any]) -> str | None:
    """Words for a training that barely began, or a clean error far from the published one."""
    return _barely_trained(cast(Card, card)) or _far_from_published(cast(Card, card))


def _barely_trained(card: Card) -> str | None:
    if not (history := card.get("history")):
        return None
    first = history[0]
    last = history[-1]
    if last["loss"] <= BARELY_TRAINED * first["loss"]:
        return None
    return (
        f"{card['label']} has learnt little: in {last['step']:,} steps its loss went from "
        f"{first['loss']:.2f} to {last['loss']:.2f}. Give its recipe more `steps` or `epochs`, or "
        "another `lr`."
    )


def _far_from_published(card: Card) -> str | None:
    measured = card.get("clean_error")
    published = card.get("published_error")
    if measured is None or published is None or abs(measured - published) <= TOLERANCE:
        return None
    return (
        f"{card['label']} has a clean error of {measured:.1f} %, and the published one is "
        f"{published:.1f} %. Check its weights, its normalisation and the labels of its source "
        "data before comparing its results with the paper's."
    )
