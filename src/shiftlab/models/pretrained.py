"""Models that someone has already trained, opened by name or from a file."""

from pathlib import Path
from typing import Any

import timm

from shiftlab.errors import ShiftlabError
from shiftlab.files import file_digest
from shiftlab.models import references
from shiftlab.models.architectures import OWN
from shiftlab.models.assemble import assemble
from shiftlab.models.catalog import BUILT_IN, ModelCatalog
from shiftlab.models.checkpoint import Classifier, load
from shiftlab.models.downloads import checked_digest, fetch_weights, from_hub
from shiftlab.models.inherit import complete
from shiftlab.models.published import IMAGENET, PUBLISHED, Fields
from shiftlab.models.spec import ModelSpec
from shiftlab.models.statedict import State, read_state
from shiftlab.pipeline.layout import Layout
from shiftlab.schema import fold

__all__ = ["fetch_weights", "open_model"]

_CLASSES = {"imagenet": 1000, "cifar10": 10, "cifar100": 100}
_HEADS = ("head", "fc", "linear", "classifier", "head.fc", "classifier.fc")
_SHAPE = ("architecture", "options", "size", "mean", "std")


def open_model(reference: str | Path, architecture: str | None = None) -> Classifier:
    """A full timm tag, a paper model's name, a weights file, or a state dict's file.

    A state dict needs its `architecture`: a built-in model's name, or a timm name or tag.
    """
    text, path = str(reference), Path(reference).expanduser()
    if path.is_file():
        return _from_file(path, architecture)
    if references.kind(text) in ("file", "url"):
        raise ShiftlabError(f"There is no weights file at {path}. Give the path of a local file.")
    if architecture is not None:
        raise ShiftlabError(f"'{text}' is not a file, so it takes no architecture. Leave that out.")
    name = next((n for n, paper in PUBLISHED.items() if paper.get("weights") == text), fold(text))
    # Someone who types `resnet18` does not expect the NHL paper's adversarially trained one.
    if name in BUILT_IN and not timm.is_model(text.partition(".")[0]):
        return _built_in(name)
    fields = references.timm_record(text) | {"weights": text, "label": text}
    config: Any = timm.get_pretrained_cfg(fields["architecture"])
    if not config.num_classes:
        raise ShiftlabError(f"{text} has no classifier. Choose a tag that was fine-tuned.")
    spec = _spec(fields | {"source": "imagenet" if config.num_classes == 1000 else "unknown"})
    file = from_hub(text)
    digest = checked_digest(file, spec.checksum, "Delete the file and run again.")
    return assemble(spec, config.num_classes, file, digest)


def _built_in(name: str) -> Classifier:
    catalog = ModelCatalog({}, Layout(Path(), "").downloads)
    spec = catalog.spec(name)
    if spec.recipe is not None:
        raise ShiftlabError(
            f"{name} has no published weights: `dvc repro` trains it. "
            "Give the weights file that it writes under data/."
        )
    digest = fetch_weights(catalog, name)["sha256"]
    return assemble(spec, _CLASSES[spec.source], catalog.path(name), digest)


def _from_file(path: Path, architecture: str | None) -> Classifier:
    state, record = read_state(path)
    if "architecture" in record:
        return load(path)
    if architecture is None:
        raise ShiftlabError(
            f"{path} does not say which network it is for. Name its architecture, "
            "such as resnet50, vit_b16 or a full timm tag."
        )
    fields = _shape(architecture, guess="mean" in record and "std" in record) | record
    spec = _spec(fields | {"weights": str(path.resolve()), "label": path.name, "source": "unknown"})
    return assemble(spec, _classes(state, spec.architecture), path, file_digest(path))


def _spec(fields: Fields) -> ModelSpec:
    return ModelSpec.parse(complete("model", fields))


def _shape(architecture: str, guess: bool) -> Fields:
    """The network that a name stands for, and the input that its checkpoints take."""
    if architecture == "cifar_resnet20":
        return {"architecture": architecture, "size": 32, **IMAGENET}
    if known := BUILT_IN.get(fold(architecture)):
        return {key: known[key] for key in _SHAPE if key in known}
    if "." in architecture:
        return references.timm_record(architecture)
    tags = [tag for tag in timm.list_pretrained() if tag.startswith(f"{architecture}.")]
    if not tags:
        raise ShiftlabError(
            f"There is no pretrained architecture '{architecture}'. "
            f"Give a timm name or tag, a built-in model, or one of: {', '.join(OWN)}."
        )
    configs: list[Any] = [timm.get_pretrained_cfg(tag) for tag in tags]
    if not guess and len({(tuple(c.mean), tuple(c.std)) for c in configs}) > 1:
        raise ShiftlabError(
            f"The checkpoints of {architecture} differ in their input normalisation. As the "
            f"architecture, give the full tag that yours started from: {', '.join(tags)}."
        )
    return references.timm_record(tags[0]) | {"architecture": architecture}


def _classes(state: State, architecture: str) -> int:
    """The rows of the last linear layer. If there is none, loading names what is missing."""
    named = None if architecture in OWN else timm.get_pretrained_cfg(architecture)
    heads = [getattr(named, "classifier", None), *_HEADS]
    return next((len(state[key]) for head in heads if (key := f"{head}.weight") in state), 1000)
