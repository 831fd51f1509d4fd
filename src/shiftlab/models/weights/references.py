"""The ways to name weights, told apart here alone, and without importing torch."""

import re
from pathlib import Path, PurePath
from typing import Any, Literal
from urllib.parse import urlsplit

from shiftlab.errors import ShiftlabError, suggest

Kind = Literal["url", "file", "hub", "timm"]
HUB_FILES = ("model.safetensors", "pytorch_model.bin")
_SUFFIXES = {".safetensors", ".npz", ".pt", ".pth", ".th", ".bin", ".ckpt", ".tar", ".pkl"}

# SHA-256 of the hub files that have been downloaded and scored.
PINNED = {
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k": (
        "fecf81b492bd13ee7a5297cb74d1d417aac8bf7e1b7d96aed89c4691984587ed"
    ),
    "timm/vit_small_patch16_224.augreg_in21k_ft_in1k": (
        "79c03c635cdfd798a364a9d8c4e5c0b7255b975ea2c9616046d4f77ab01435aa"
    ),
    "timm/deit_tiny_patch16_224.fb_in1k": (
        "21d4764d94f6c3ffdb6da3581115a0a1ee2d505537d96883b540e54766407c9e"
    ),
    "google/vit-base-patch16-224": (
        "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d"
    ),
    "timm/resnet18.a1_in1k": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "timm/resnet50.a1_in1k": "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
}


def kind(weights: str) -> Kind:
    if weights.lower().startswith(("http://", "https://")):
        return "url"
    if PurePath(weights).suffix.lower() in _SUFFIXES:
        return "file"
    if re.fullmatch(r"(timm/)?\w[\w.-]*", weights):
        return "timm"
    return "hub" if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", weights) else "file"


def typed(word: str) -> str:
    """A word of the command line as a reference: a file or folder that exists wins over a name."""
    path = Path(word).expanduser()
    return str(path.absolute()) if path.exists() else word


def repository(weights: str) -> str:
    """The Hugging Face repository of a timm tag or a hub name."""
    return weights if "/" in weights else f"timm/{weights}"


def hub_folder(root: Path) -> Path:
    return root / "weights" / "hub"


def cached(weights: str, root: Path) -> Path | None:
    """Where a hub model's file already lies: under `root`, or in the hub's own cache."""
    from huggingface_hub import try_to_load_from_cache

    found = (
        try_to_load_from_cache(repository(weights), file, folder)
        for folder in (hub_folder(root), None)
        for file in HUB_FILES
    )
    return next((Path(path) for path in found if isinstance(path, str)), None)


def shown(weights: str) -> str:
    """The name that results carry: without a local folder, or a password in an address."""
    if kind(weights) == "url":
        parts = urlsplit(weights)
        query = parts.query if parts.hostname == "drive.usercontent.google.com" else ""
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query).geturl()
    return PurePath(weights).name if kind(weights) == "file" else weights


def timm_record(weights: str) -> dict[str, Any]:
    """The network and input that timm records for a full tag. This imports timm."""
    import timm

    tag = weights.removeprefix("timm/")
    known = timm.list_pretrained()
    if tag not in known:
        name = tag.partition(".")[0]
        if tags := [other for other in known if other.startswith(f"{name}.")]:
            raise ShiftlabError(
                f"'{weights}' does not say which weights to load. "
                f"Give one of its full tags: {', '.join(tags)}."
            )
        cure = suggest(tag, known)
        if cure.startswith("Choose"):
            cure = "Give a tag from timm.list_pretrained(), or the path of a weights file."
        raise ShiftlabError(f"'{weights}' is not a timm tag. {cure}")
    config: Any = timm.get_pretrained_cfg(tag)
    size = config.input_size[-1]
    return {"architecture": tag, "size": size, "mean": config.mean, "std": config.std}
