"""The ways to name weights: an address, a path, a Hugging Face repository, or a timm tag."""

import re
from difflib import get_close_matches
from pathlib import Path, PurePath
from typing import Any, Literal
from urllib.parse import urlsplit

from shiftlab.errors import ShiftlabError, suggest

Kind = Literal["url", "file", "hub", "timm"]

_SUFFIXES = {".safetensors", ".npz", ".pt", ".pth", ".th", ".bin", ".ckpt", ".tar", ".pkl"}
_WORD = r"\w[\w.-]*"
_GOOGLE_DRIVE = "drive.usercontent.google.com"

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
    if re.fullmatch(f"(timm/)?{_WORD}", weights):
        return "timm"
    if re.fullmatch(f"{_WORD}/{_WORD}", weights):
        return "hub"
    return "file"


def from_command_line(word: str) -> str:
    """A word of the command line as a reference: a file or folder that exists wins over a name."""
    path = Path(word).expanduser()
    return str(path.absolute()) if path.exists() else word


def repository(weights: str) -> str:
    """The Hugging Face repository of a timm tag or a hub name."""
    return weights if "/" in weights else f"timm/{weights}"


def shown(weights: str) -> str:
    """The name that results carry: without a local folder, or a password in an address."""
    if kind(weights) == "file":
        return PurePath(weights).name
    if kind(weights) != "url":
        return weights
    address = urlsplit(weights)
    host = address.netloc.rpartition("@")[2]
    # A query may hold a token, but Google Drive's is all that names the file.
    query = address.query if address.hostname == _GOOGLE_DRIVE else ""
    return address._replace(netloc=host, query=query).geturl()


def timm_fields(weights: str) -> dict[str, Any]:
    """The network and input of a full timm tag, as a model's keys. This imports timm and torch."""
    import timm

    tag = weights.removeprefix("timm/")
    tags = timm.list_pretrained()
    if tag not in tags:
        raise _unknown_tag(weights, tags)
    config = timm.get_pretrained_cfg(tag)
    assert config is not None
    return {
        "architecture": tag,
        "size": config.input_size[-1],
        "mean": config.mean,
        "std": config.std,
    }


def _unknown_tag(weights: str, tags: list[str]) -> ShiftlabError:
    tag = weights.removeprefix("timm/")
    network = tag.partition(".")[0]
    if full_tags := [other for other in tags if other.startswith(f"{network}.")]:
        return ShiftlabError(
            f"'{weights}' does not say which weights to load. "
            f"Give one of its full tags: {', '.join(full_tags)}."
        )
    if get_close_matches(tag.lower(), tags):
        cure = suggest(tag, tags)
    else:  # timm's tags are too many to list
        cure = "Give a tag from timm.list_pretrained(), or the path of a weights file."
    return ShiftlabError(f"'{weights}' is not a timm tag. {cure}")
