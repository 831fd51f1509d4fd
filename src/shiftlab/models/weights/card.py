"""A weights file's card: what the model is and how it was made. It imports no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftlab import tensorfile
from shiftlab.models.spec import ModelSpec

KIND, VERSION = "weights", 1
CURE = "Run `dvc repro` or `dvc pull` to get it again."
TOLERANCE = 2.0  # points of error; the CFA paper's ResNets are 0.9 from torchvision's own figures
BARELY_TRAINED = 0.9  # the last loss over the first

Card = dict[str, Any]
CAPTIONS = ("label", "origin", "published_error")  # words about a model, which decide no number
NETWORK = ("architecture", "options", "classes", "size", "mean", "std")


def read_card(path: Path) -> Card:
    """The card alone, without reading the weights."""
    header = tensorfile.peek(path)
    if header.get("format") == KIND and header.get("version") == VERSION and "info" in header:
        return header["info"]
    return tensorfile.read(path, KIND, VERSION, CURE)[1]  # which says what is wrong


def captioned(card: Card, spec: ModelSpec) -> Card:
    """The card with today's words from params.yaml, which a weights file may not have yet."""
    return card | {name: getattr(spec, name) for name in CAPTIONS}


def digested(card: Card, arrays: tensorfile.Arrays) -> Card:
    """The card with a digest of all that decides a prediction: tensors, network, preprocessing."""
    network = {name: card[name] for name in NETWORK}
    return card | {"digest": tensorfile.arrays_digest(arrays, network)}


def start(card: Mapping[str, Any]) -> str:
    """The digests of the files that a model was made from."""
    return f"{card.get('sha256') or ''}{card.get('trained') or ''}"


def warning(card: Mapping[str, Any]) -> str | None:
    """Words for a training that barely began, or a clean error far from the published one."""
    history = card.get("history")
    if history and history[-1]["loss"] > BARELY_TRAINED * history[0]["loss"]:
        return (
            f"{card['label']} has learnt little: in {history[-1]['step']:,} steps its loss went "
            f"from {history[0]['loss']:.2f} to {history[-1]['loss']:.2f}. Give its recipe more "
            "`steps` or `epochs`, or another `lr`."
        )
    measured, published = card.get("clean_error"), card.get("published_error")
    if measured is None or published is None or abs(measured - published) <= TOLERANCE:
        return None
    return (
        f"{card['label']} has a clean error of {measured:.1f} %, and the published one is "
        f"{published:.1f} %. Check its weights, its normalisation and the labels of its source "
        "data before comparing its results with the paper's."
    )
