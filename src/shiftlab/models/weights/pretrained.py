"""A model with the weights that it starts from, by its name in a catalogue or on a command line."""

from pathlib import Path
from typing import Any

import numpy as np

from shiftlab.errors import ShiftlabError
from shiftlab.files import downloads
from shiftlab.models import checkpoint
from shiftlab.models.builtin import IMAGENET, PUBLISHED, Fields
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.architectures import NETS, build
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights import hub, references, update
from shiftlab.models.weights.card import Card
from shiftlab.models.weights.fetching import locate
from shiftlab.models.weights.fitting import count_classes, load_state, trained_size
from shiftlab.models.weights.layouts import State, rearranged, refuse_several
from shiftlab.models.weights.statedict import read_state
from shiftlab.schema import fold

MARK = 1009  # a number of classes that no other size in a network equals


def new_card(spec: ModelSpec, classes: int) -> Card:
    """What is known of a model before it is made."""
    keys = {"name", "label", "architecture", "options", "size", "mean", "std", "published_error"}
    card = spec.model_dump(mode="json", include=keys | {"origin", "entry"})
    usual = _timm_config(spec.architecture)
    resized = usual.get("fixed_input_size") and usual["input_size"][-1] != spec.size
    if resized or spec.architecture.startswith(("vit", "deit", "beit", "mixer")):
        card["options"] = card["options"] | {"img_size": spec.size}
    weights = spec.weights and references.shown(spec.weights)
    return card | {"classes": classes, "weights": weights, "sha256": None, "clean_error": None}


def assemble(catalog: ModelCatalog, name: str, classes: int) -> Classifier:
    """A study's model with its starting weights. An input that they contradict is refused."""
    spec = catalog.spec(name)
    state, record, digest = _starting_weights(catalog, name)
    card: Card = new_card(spec, classes) | {"sha256": digest}
    seed = spec.recipe.seed if spec.recipe else 0
    module = build(spec.architecture, classes, seed=seed, **card["options"])
    if spec.recipe or not _is_file(spec):  # then another size is asked for on purpose
        record.pop("size", None)
    elif (size := trained_size(module, spec.size, state, card["weights"])) != spec.size:
        record["size"] = size
    for key in ("size", "mean", "std"):
        if not np.allclose((card | record)[key], card[key], atol=1e-4):
            raise ShiftlabError(
                f"{card['weights']} records the {key} {np.round(record[key], 4).tolist()}, "
                f"not {card[key]}. Give the model the `{key}` that it was trained with."
            )
    if spec.weights is not None:
        load_state(module, state, card["weights"], new_head=spec.recipe is not None)
    if spec.recipe and (trained := catalog.trained(name)):
        card = update.load(trained, module, card, spec.recipe)
    return Classifier(module, card)


def open_model(
    reference: str,
    architecture: str | None = None,
    size: int | None = None,
    entry: str | None = None,
) -> Classifier:
    """A full timm tag, a published model's name, a model that transformers or timm saved, one of
    our weights files, or any state dict with its `architecture`, whose input it shares."""
    weights = references.typed(reference)
    kind, path = references.kind(weights), Path(weights)
    if kind == "file" and not path.exists():
        raise ShiftlabError(f"There is no checkpoint at {weights}. Check the path.")
    if kind == "hub" or path.is_dir():
        if config := hub.timm_config(weights):
            fields, record = hub.timm_fields(weights, config), config["pretrained_cfg"]
            return _as_saved(fields, record, size, entry, hub.timm_names(config))
        whole = hub.load(weights)
    elif architecture or kind == "timm":
        return _as_saved(*_network(weights, architecture), size, entry)
    elif kind == "file" and "architecture" in read_state(path)[1]:
        whole = checkpoint.load(path)
    else:
        raise ShiftlabError(
            f"{references.shown(weights)} does not say which network it is. Add --architecture "
            "with a full timm tag, such as resnet18.a1_in1k, whose input it shares."
        )
    return Classifier(whole.module, whole.card | {"size": size or whole.card["size"]})


def _network(weights: str, architecture: str | None) -> tuple[Fields, dict[str, Any]]:
    """The keys that params.yaml would give the model, and timm's record of it."""
    import timm

    name = fold(architecture or weights)
    if architecture and name in PUBLISHED:
        return {"like": name, "weights": weights, "recipe": None}, {}
    if architecture == "cifar_resnet20":
        return {"architecture": name, "weights": weights, "size": 32, **IMAGENET}, {}
    if name in PUBLISHED and not timm.is_model(name):
        return {"like": name, "label": PUBLISHED[name]["label"]}, {}
    fields = references.timm_record(architecture or weights)
    return fields | {"weights": weights}, _timm_config(fields["architecture"])


def _as_saved(
    fields: Fields,
    config: dict[str, Any],
    size: int | None,
    entry: str | None,
    names: list[str] | None = None,
) -> Classifier:
    """The model with the classes and the input that its weights tell of. `config` is timm's."""
    label = fields.get("label") or references.shown(fields["weights"])
    fields = fields | {"source": "imagenet", "label": label, "entry": entry}
    catalog = ModelCatalog({"model": fields}, downloads(Path()))
    if (spec := catalog.spec("model")).recipe:
        raise ShiftlabError(
            f"{label} has to be trained first. Run `dvc repro`, and give the path of its "
            "weights file."
        )
    state, record, digest = _starting_weights(catalog, "model")
    probe = build(spec.architecture, MARK, **new_card(spec, MARK)["options"])
    told: Fields = {key: tuple(record[key]) for key in ("mean", "std") if key in record}
    sized_by_weights = not size and _is_file(spec)
    if sized_by_weights and (size := trained_size(probe, spec.size, state, label)) == spec.size:
        size = record.get("size")
    spec = spec.model_copy(update={**told, "size": size or spec.size})
    card: Card = new_card(spec, count_classes(probe, MARK, state, label)) | {
        "sha256": digest,
        "class_names": names or record.get("class_names"),
        "crop_pct": config.get("crop_pct"),
        "crop_mode": config.get("crop_mode"),
    }
    stem = next((k for k, v in probe.state_dict().items() if v.ndim == 4 and v.shape[1] == 3), "")
    theirs = rearranged(state, probe, label).get(stem)
    if theirs is not None and theirs.shape[1:2] == (1,) and spec.architecture not in NETS:
        card |= {key: [round(float(np.mean(card[key])), 4)] * 3 for key in ("mean", "std")}
        card["options"] |= {"in_chans": 1}
    module = build(spec.architecture, card["classes"], **card["options"])
    if sized_by_weights and trained_size(module, spec.size, state, label) != spec.size:
        raise ShiftlabError(
            f"The position embeddings in {label} fit {spec.architecture} at no size. Name the tag "
            "that it was trained with."
        )
    load_state(module, state, label)
    return Classifier(module, card)


def _starting_weights(catalog: ModelCatalog, name: str) -> tuple[State, dict[str, Any], str | None]:
    """The tensors, what their file records, and its SHA-256."""
    if (spec := catalog.spec(name)).weights is None:
        return {}, {}, None
    path, digest = locate(catalog, name)
    state, record = read_state(path, spec.entry)
    refuse_several(record.get("entries", ()), references.shown(spec.weights))
    return state, record, digest


def _is_file(spec: ModelSpec) -> bool:
    return references.kind(spec.weights or "") in ("file", "url")


def _timm_config(architecture: str) -> dict[str, Any]:
    if architecture in NETS:
        return {}
    import timm

    config = timm.get_pretrained_cfg(architecture) if timm.is_model(architecture) else None
    return config.to_dict() if config else {}
