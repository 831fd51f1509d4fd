"""The command's model, with the input and the class names that its options give it."""

from pathlib import Path

from shiftlab.data.classes import Classes
from shiftlab.data.folders.labels import read_names
from shiftlab.errors import ShiftlabError
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights.card import Card
from shiftlab.models.weights.pretrained import open_model
from shiftlab.photos.request import ModelOptions
from shiftlab.workers.devices import choose


def open_classifier(options: ModelOptions) -> Classifier:
    """The model on the best device. Its card always has a `crop_pct`."""
    classifier = open_model(options.model, options.architecture, options.size, options.entry)
    card = classifier.card.copy()
    if options.mean:
        card["mean"] = _per_channel("--mean", options.mean, may_be_zero=True)
    if options.std:
        card["std"] = _per_channel("--std", options.std, may_be_zero=False)
    if options.classes:
        card["class_names"] = _class_names(options.classes, card["classes"])
    if card.get("class_names"):  # those that repeat are told apart
        card["class_names"] = list(Classes.of(card["class_names"], card["classes"]).given)
    card["crop_pct"] = _crop_pct(card, options.resize)
    return Classifier(classifier.module.to(choose("auto")), card)


def _per_channel(option: str, text: str, may_be_zero: bool) -> list[float]:
    """Read one value for all three channels, or one for each."""
    try:
        values = [float(part) for part in text.split(",")]
    except ValueError:
        values = []
    if len(values) == 1:
        values *= 3
    in_range = all(0 <= value <= 1 for value in values) and (may_be_zero or 0 not in values)
    if len(values) != 3 or not in_range:
        raise ShiftlabError(f"{option} is '{text}'. Give one value up to 1, or three with commas.")
    return values


def _class_names(file: Path, outputs: int) -> list[str]:
    names = read_names(file)
    classes = max(outputs, 2)  # a single logit tells two classes apart
    if len(names) != classes:
        raise ShiftlabError(
            f"{file} names {len(names)} classes, but the model has {classes} outputs. "
            "Give one name a line for each output, in order, with no heading."
        )
    return names


def _crop_pct(card: Card, resize: int | None) -> float:
    """The crop's side over the short side of the resized image."""
    size = card["size"]
    if resize:
        if resize < size:
            raise ShiftlabError(f"--resize {resize} is below the model's {size} pixels. Raise it.")
        return size / resize
    if recorded := card.get("crop_pct"):
        return min(recorded, 1)
    return 224 / 256 if size == 224 else 1
