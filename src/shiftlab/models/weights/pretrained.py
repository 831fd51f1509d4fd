"""A model with the weights that it starts from, by its name in a catalogue or on a command line."""

from pathlib import Path

import numpy as np
import timm

from shiftlab.errors import ShiftlabError
from shiftlab.files import downloads
from shiftlab.models import checkpoint
from shiftlab.models.catalog import ModelCatalog, ModelSpec
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import build
from shiftlab.models.nets.catalog import NETS
from shiftlab.models.originals import IMAGENET, PUBLISHED
from shiftlab.models.weights import hub, references, update
from shiftlab.models.weights.card import Card
from shiftlab.models.weights.fetching import locate
from shiftlab.models.weights.layouts import State, rearranged
from shiftlab.models.weights.statedict import count_classes, load_state, read_state
from shiftlab.schema import fold

MARK = 1009  # a number of classes that no other size in a network equals


def new_card(spec: ModelSpec, classes: int) -> Card:
    """What is known of a model before it is made."""
    keys = {"name", "label", "architecture", "options", "size", "mean", "std", "published_error"}
    card = spec.model_dump(mode="json", include=keys | {"origin"})
    if spec.architecture.startswith(("vit", "deit", "beit", "mixer")):
        card["options"] = card["options"] | {"img_size": spec.size}
    weights = spec.weights and references.shown(spec.weights)
    return card | {"classes": classes, "weights": weights, "sha256": None, "clean_error": None}


def assemble(catalog: ModelCatalog, name: str, classes: int | None) -> Classifier:
    """The model with its starting weights. With None for `classes`, the weights tell."""
    spec = catalog.spec(name)
    state: State = {}
    digest = None
    if spec.weights is not None:
        path, digest = locate(catalog, name)
        state, record = read_state(path)
        for key, given in (("mean", spec.mean), ("std", spec.std)):
            if not np.allclose(record.get(key, given), given, atol=1e-4):
                raise ShiftlabError(
                    f"{path} records the {key} {np.round(record[key], 4).tolist()}, "
                    f"not {list(given)}. Give the model the {key} that it was trained with."
                )
    card: Card = new_card(spec, classes or 0) | {"sha256": digest}
    card = card if classes else _from_weights(card, state)
    seed = spec.recipe.seed if spec.recipe else 0
    module = build(spec.architecture, card["classes"], seed=seed, **card["options"])
    if spec.weights is not None:
        load_state(module, state, card["weights"], new_head=spec.recipe is not None)
    if trained := catalog.trained(name):
        card = update.load(trained, module, card)
    return Classifier(module, card)


def _from_weights(card: Card, state: State) -> Card:
    """What only the weights can tell: the number of classes, and whether the input is grey."""
    probe, options = build(card["architecture"], MARK, **card["options"]), card["options"]
    stem = next((k for k, v in probe.state_dict().items() if v.ndim == 4 and v.shape[1] == 3), "")
    theirs = rearranged(state, probe, card["weights"]).get(stem)
    if theirs is not None and theirs.shape[1:2] == (1,) and card["architecture"] not in NETS:
        options = options | {"in_chans": 1}
        card = card | {key: [round(float(np.mean(card[key])), 4)] * 3 for key in ("mean", "std")}
    return card | {
        "classes": count_classes(probe, MARK, state, card["weights"]),
        "options": options,
    }


def open_model(reference: str, architecture: str | None = None) -> Classifier:
    """A full timm tag, a published model's name, a Hugging Face classifier, one of our weights
    files, or any state dict with its `architecture`: a timm tag, whose input it shares."""
    path, own = Path(reference).expanduser(), {}
    if (
        not architecture
        and not path.is_file()
        and (path.is_dir() or references.kind(reference) == "hub")
    ):
        return hub.load(str(path) if path.is_dir() else reference)
    if path.is_file() or (references.kind(reference) == "file" and not architecture):
        if not path.is_file():
            raise ShiftlabError(f"There is no checkpoint at {path}. Check the path.")
        if not architecture:
            if "architecture" not in read_state(path)[1]:
                raise ShiftlabError(
                    f"{path} does not say which network it is. Add --architecture with a full "
                    "timm tag, such as resnet18.a1_in1k, whose input it shares."
                )
            return checkpoint.load(path)
    if architecture:
        paper = fold(architecture) in PUBLISHED and "." not in architecture
        if architecture == "cifar_resnet20":
            like = {"architecture": architecture, "size": 32, **IMAGENET}
        else:
            like = {"like": architecture} if paper else references.timm_record(architecture)
        own = like | {"weights": str(path.absolute()), "recipe": None, "label": path.name}
    elif fold(reference) in PUBLISHED and not timm.is_model(fold(reference)):
        own = {"like": reference, "label": PUBLISHED[fold(reference)]["label"]}
    else:
        own = {"weights": reference, "label": reference}
    catalog = ModelCatalog({"model": {"source": "imagenet"} | own}, downloads(Path()))
    if catalog.spec("model").needs_training:
        raise ShiftlabError(
            f"{reference} has to be trained first. Run `dvc repro`, and give the path of its "
            "weights file."
        )
    return assemble(catalog, "model", None)
