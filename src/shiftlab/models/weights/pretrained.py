"""Weights that someone else trained: fetching them, checking them, and opening them by name."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError

from shiftlab.data.readers.download import fetch
from shiftlab.errors import ShiftlabError
from shiftlab.files import atomic, file_digest
from shiftlab.models.catalog import ModelCatalog, ModelSpec
from shiftlab.models.nets.architectures import build
from shiftlab.models.originals import IMAGENET, PUBLISHED
from shiftlab.models.weights import checkpoint, references
from shiftlab.models.weights.card import Card
from shiftlab.models.weights.checkpoint import Classifier
from shiftlab.models.weights.statedict import State, load_state, read_state
from shiftlab.schema import fold
from shiftlab.study.layout import Layout

MANIFEST_FORMAT = 1


def fetch_weights(catalog: ModelCatalog, name: str) -> dict[str, Any]:
    """Find or download the model's starting weights, and return their manifest."""
    weights = catalog.spec(name).weights
    if weights is None:
        return {"format": MANIFEST_FORMAT, "weights": None}
    _, digest = locate(catalog, name)
    return {"format": MANIFEST_FORMAT, "weights": references.shown(weights), "sha256": digest}


def locate(catalog: ModelCatalog, name: str) -> tuple[Path, str]:
    """The file of the model's starting weights and its SHA-256, downloaded if need be."""
    spec, path = catalog.spec(name), catalog.path(name)
    assert spec.weights is not None
    if problems := catalog.problems(name):
        raise ShiftlabError("\n".join(problems))
    if references.kind(spec.weights) == "url":
        assert path is not None
        return path, _download(spec.weights, path, spec.checksum)
    path = path or _from_hub(spec.weights)
    digest = file_digest(path)
    expected = spec.checksum
    if expected is None and references.kind(spec.weights) != "file":
        record = catalog.checksum_file(name)
        if not record.exists():
            with atomic(record) as scratch:
                scratch.write_text(digest)
        expected = record.read_text()
    if expected not in (None, digest):
        raise ShiftlabError(
            f"{path} has SHA-256 {digest}, but {name} should have {expected}. Delete the "
            f"file and get it again, or correct models.{name}.checksum."
        )
    return path, digest


def _download(url: str, path: Path, pinned: str | None) -> str:
    """Without a pinned sum, the first download that holds tensors sets it."""
    record = path.with_suffix(".sha256")
    if known := pinned or (record.read_text() if record.exists() else None):
        fetch(url, path, f"sha256:{known}")
        return known
    fetch(url, path)
    try:
        read_state(path)
    except ShiftlabError as error:
        path.unlink()
        raise ShiftlabError(
            f"{references.shown(url)} did not give a whole checkpoint, so nothing was kept. Run "
            "again, or download it by hand and give its path as the model's `weights`."
        ) from error
    with atomic(record) as scratch:
        scratch.write_text(digest := file_digest(path))
    return digest


def _from_hub(weights: str) -> Path:
    repository = references.repository(weights)
    for file in references.HUB_FILES:
        try:
            return Path(hf_hub_download(repository, file))
        except RemoteEntryNotFoundError:
            continue
        except OSError as error:
            raise ShiftlabError(
                f"Cannot download {repository} from Hugging Face: {error}\nCheck the name and the "
                "connection, or download the file by hand and give its path."
            ) from error
    raise ShiftlabError(
        f"{repository} has neither {' nor '.join(references.HUB_FILES)}. Name another repository."
    )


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
    card: Card = new_card(spec, classes or _classes(spec.architecture, state)) | {"sha256": digest}
    seed = spec.recipe.seed if spec.recipe else 0
    module = build(spec.architecture, card["classes"], seed=seed, **card["options"])
    if spec.weights is not None:
        load_state(module, state, card["weights"], new_head=spec.recipe is not None)
    return Classifier(module, card)


def _classes(architecture: str, state: State) -> int:
    heads = ("head", "head.fc", "fc", "linear", "classifier", "classifier.4", "last_linear")
    for key in (f"{head}.weight" for head in heads):
        if key in state:
            return len(state[key])
    raise ShiftlabError(f"These {architecture} weights have no classifier. Choose trained ones.")


def open_model(reference: str, architecture: str | None = None) -> Classifier:
    """A full timm tag, a published model's name, one of our weights files, or any state dict
    together with its `architecture`: a timm tag, whose input size and normalisation it shares."""
    path, own = Path(reference).expanduser(), {}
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
    catalog = ModelCatalog({"model": {"source": "imagenet"} | own}, Layout(Path(), "").downloads)
    if catalog.spec("model").recipe:
        raise ShiftlabError(
            f"{reference} has to be trained first. Run `dvc repro`, and give the path of its "
            "weights file."
        )
    return assemble(catalog, "model", None)
