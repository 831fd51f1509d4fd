"""A repository or folder that timm saved, with the input and class names that it records."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

from shiftlab.errors import ShiftlabError
from shiftlab.files import downloads
from shiftlab.models.builtin import Fields
from shiftlab.models.weights import hub_cache

Config = dict[str, Any]  # the content of config.json

# How the arguments begin that would make timm load something else.
_LOADING_ARGUMENTS = ("pretrained", "checkpoint", "cache", "num_classes")


def read_config(name: str) -> Config | None:
    """The configuration in a repository or folder, if timm wrote it."""
    try:
        if Path(name).is_dir():
            file = Path(name, "config.json")
        else:
            cache = hub_cache.folder(downloads(Path()))
            file = Path(hf_hub_download(name, "config.json", cache_dir=cache))
        config = json.loads(file.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise ShiftlabError(
            f"Cannot open {name} as a saved model: {error}\nCheck the name and the connection. "
            "A folder needs its config.json."
        ) from error
    return config if "architecture" in config and "pretrained_cfg" in config else None


def fields(name: str, config: Config) -> Fields:
    """The keys that params.yaml would give the saved model."""
    inputs = config["pretrained_cfg"]
    arguments = config.get("model_args", {})
    options = {key: arguments[key] for key in arguments if not key.startswith(_LOADING_ARGUMENTS)}
    shape = arguments.get("img_size") or inputs["input_size"]
    return {
        "architecture": config["architecture"],
        "options": options,
        "weights": _weights(name),
        "size": int(np.ravel(shape)[-1]),
        "mean": np.resize(inputs["mean"], 3).tolist(),
        "std": np.resize(inputs["std"], 3).tolist(),
    }


def class_names(config: Config) -> list[str] | None:
    names = config.get("label_names")
    if isinstance(names, dict):  # by number, perhaps with gaps
        numbers = map(str, range(config["num_classes"]))
        return [names.get(number, number) for number in numbers]
    return names


def _weights(name: str) -> str:
    """The weights file of a folder, or else the name of the repository."""
    for file in hub_cache.WEIGHTS_FILES:
        if Path(name, file).is_file():
            return str(Path(name, file))
    return name
