"""A model with the weights that it starts from, by its name in a catalogue or on a command line."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from shiftlab.errors import ShiftlabError
from shiftlab.files import downloads
from shiftlab.models import checkpoint
from shiftlab.models.builtin import IMAGENET, PUBLISHED, Fields
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import ARCHITECTURES, build, timm_config
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights import fitting, formats, references, statedict, update
from shiftlab.models.weights.card import Card
from shiftlab.models.weights.fetching import locate
from shiftlab.models.weights.layouts import State, refuse_several
from shiftlab.schema import fold

_NEED_IMG_SIZE = ("vit", "deit", "beit", "mixer")  # how the names of such architectures begin
_OPENED = "model"  # the name of the one model in the catalogue of a command

_InputValue = int | list[float]  # a size, or a value for each channel


class _StartingWeights(NamedTuple):
    state: State
    recorded: Card  # what their file says of the model
    sha256: str
    origin: str  # their name in messages


@dataclass(frozen=True)
class _Description:
    """What is known of a command's model before its weights are read."""

    fields: Fields
    timm_config: dict[str, Any] = field(default_factory=dict)
    class_names: list[str] | None = None


def new_card(spec: ModelSpec, classes: int) -> Card:
    """What is known of a model before it is made."""
    card = Card(
        name=spec.name,
        label=spec.label,
        origin=spec.origin,
        published_error=spec.published_error,
        architecture=spec.architecture,
        options=dict(spec.options),
        classes=classes,
        size=spec.size,
        mean=list(spec.mean),
        std=list(spec.std),
        weights=references.shown(spec.weights) if spec.weights else None,
        sha256=None,
        clean_error=None,
    )
    if spec.entry is not None:
        card["entry"] = spec.entry
    if _needs_img_size(spec):
        card["options"]["img_size"] = spec.size
    return card


def assemble(catalog: ModelCatalog, name: str, classes: int) -> Classifier:
    """A study's model with its starting weights. An input that they contradict is refused."""
    spec = catalog.spec(name)
    weights = _starting_weights(catalog, name) if spec.weights else None
    card = new_card(spec, classes)
    seed = spec.recipe.seed if spec.recipe else 0
    module = build(spec.architecture, classes, seed=seed, **card["options"])
    if weights:
        card["sha256"] = weights.sha256
        _refuse_another_input(spec, module, weights)
        fitting.load_state(module, weights.state, weights.origin, new_head=spec.recipe is not None)
    if spec.recipe and (trained := catalog.trained(name)):
        card = update.load(trained, module, card, spec.recipe)
    return Classifier(module, card)


def open_model(
    reference: str,
    architecture: str | None = None,
    size: int | None = None,
    entry: str | None = None,
) -> Classifier:
    """Open the model that a command names.

    `reference` is a full timm tag, a published model's name, a model that transformers or timm
    saved, one of our weights files, or any state dict with its `architecture`, whose input it
    shares.
    """
    weights = references.from_command_line(reference)
    kind = references.kind(weights)
    path = Path(weights)
    if kind == "file" and not path.exists():
        raise ShiftlabError(f"There is no checkpoint at {weights}. Check the path.")
    if kind == "hub" or path.is_dir():
        return _open_repository(weights, size, entry)
    if architecture or kind == "timm":
        return _open_described(_describe(weights, architecture), size, entry)
    if kind == "file":
        if formats.is_ours(path):
            return _resized(checkpoint.load(path), size)
        statedict.read_state(path)  # a file that cannot be read at all is refused for that
    raise ShiftlabError(
        f"{references.shown(weights)} does not say which network it is. Add --architecture "
        "with a full timm tag, such as resnet18.a1_in1k, whose input it shares."
    )


def _needs_img_size(spec: ModelSpec) -> bool:
    """Whether the network's constructor must be told the size of the input."""
    if spec.architecture.startswith(_NEED_IMG_SIZE):
        return True
    config = timm_config(spec.architecture)
    return bool(config.get("fixed_input_size")) and config["input_size"][-1] != spec.size


def _starting_weights(catalog: ModelCatalog, name: str) -> _StartingWeights:
    spec = catalog.spec(name)
    assert spec.weights is not None
    origin = references.shown(spec.weights)
    file = locate(catalog, name)
    stored = statedict.read_state(file.path, spec.entry)
    refuse_several(stored.entries, origin)
    return _StartingWeights(stored.state, stored.recorded, file.sha256, origin)


def _is_bare_file(spec: ModelSpec) -> bool:
    """Whether the weights are a file of their own, whose size of input no hub records."""
    return spec.weights is not None and references.kind(spec.weights) in ("file", "url")


def _size_of_weights(spec: ModelSpec, module: nn.Module, weights: _StartingWeights) -> int:
    """The size that the position embeddings show, or else the file's record, or else the spec."""
    size = fitting.trained_size(module, spec.size, weights.state, weights.origin)
    if size != spec.size:
        return size
    return weights.recorded.get("size") or spec.size


def _refuse_another_input(spec: ModelSpec, module: nn.Module, weights: _StartingWeights) -> None:
    def refuse_unless_equal(key: str, recorded: _InputValue, given: _InputValue) -> None:
        if not np.allclose(recorded, given, atol=1e-4):
            raise ShiftlabError(
                f"{weights.origin} records the {key} {np.round(recorded, 4).tolist()}, "
                f"not {given}. Give the model the `{key}` that it was trained with."
            )

    # With a recipe, or with weights from a hub, another size is asked for on purpose.
    if spec.recipe is None and _is_bare_file(spec):
        refuse_unless_equal("size", _size_of_weights(spec, module, weights), spec.size)
    if "mean" in weights.recorded:
        refuse_unless_equal("mean", weights.recorded["mean"], list(spec.mean))
    if "std" in weights.recorded:
        refuse_unless_equal("std", weights.recorded["std"], list(spec.std))


def _resized(classifier: Classifier, size: int | None) -> Classifier:
    if size is None:
        return classifier
    return Classifier(classifier.module, classifier.card | {"size": size})


def _open_repository(name: str, size: int | None, entry: str | None) -> Classifier:
    """Open a repository or a folder, whichever library saved it."""
    from shiftlab.models.weights import saved_by_timm, saved_by_transformers  # slow to import

    config = saved_by_timm.read_config(name)
    if config is None:
        return _resized(saved_by_transformers.load(name), size)
    description = _Description(
        fields=saved_by_timm.fields(name, config),
        timm_config=config["pretrained_cfg"],
        class_names=saved_by_timm.class_names(config),
    )
    return _open_described(description, size, entry)


def _describe(weights: str, architecture: str | None) -> _Description:
    """Describe a model by its `architecture`, or else by the name of its `weights`."""
    import timm

    name = fold(architecture or weights)
    if architecture and name in PUBLISHED:
        return _Description({"like": name, "weights": weights, "recipe": None})
    if architecture == "cifar_resnet20":
        return _Description({"architecture": name, "weights": weights, "size": 32, **IMAGENET})
    if name in PUBLISHED and not timm.is_model(name):
        return _Description({"like": name, "label": PUBLISHED[name]["label"]})
    fields = references.timm_fields(architecture or weights)
    return _Description(fields | {"weights": weights}, timm_config(fields["architecture"]))


def _open_described(description: _Description, size: int | None, entry: str | None) -> Classifier:
    """Build the model with the classes, the input and the channels that its weights show."""
    fields = description.fields
    label = fields.get("label") or references.shown(fields["weights"])
    fields = fields | {"source": "imagenet", "label": label, "entry": entry}
    catalog = ModelCatalog({_OPENED: fields}, downloads(Path()))
    spec = catalog.spec(_OPENED)
    if spec.recipe:
        raise ShiftlabError(
            f"{label} has to be trained first. Run `dvc repro`, and give the path of its "
            "weights file."
        )
    weights = _starting_weights(catalog, _OPENED)._replace(origin=label)
    probe = _build(new_card(spec, fitting.PROBE_CLASSES))

    sized_by_weights = size is None and _is_bare_file(spec)
    if sized_by_weights:
        size = _size_of_weights(spec, probe, weights)
    spec = spec.model_copy(update={"size": size or spec.size})
    card = new_card(spec, fitting.count_classes(probe, weights.state, label))
    card["sha256"] = weights.sha256
    card["mean"] = weights.recorded.get("mean", card["mean"])
    card["std"] = weights.recorded.get("std", card["std"])
    card["class_names"] = description.class_names or weights.recorded.get("class_names")
    card["crop_pct"] = description.timm_config.get("crop_pct")
    card["crop_mode"] = description.timm_config.get("crop_mode")
    is_timms = spec.architecture not in ARCHITECTURES  # our own networks take RGB alone
    if is_timms and fitting.is_grey(probe, weights.state, label):
        card["options"]["in_chans"] = 1
        card["mean"] = _averaged(card["mean"])
        card["std"] = _averaged(card["std"])

    module = _build(card)
    if sized_by_weights and fitting.trained_size(module, spec.size, weights.state, label) != size:
        raise ShiftlabError(
            f"The position embeddings in {label} fit {spec.architecture} at no size. Name the tag "
            "that it was trained with."
        )
    fitting.load_state(module, weights.state, label)
    return Classifier(module, card)


def _build(card: Card) -> nn.Module:
    return build(card["architecture"], card["classes"], **card["options"])


def _averaged(channels: list[float]) -> list[float]:
    return [round(float(np.mean(channels)), 4)] * 3
