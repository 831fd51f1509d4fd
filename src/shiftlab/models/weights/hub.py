"""A model that transformers or timm saved, with the input and class names that it records."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image

from shiftlab.errors import ShiftlabError
from shiftlab.files import downloads
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.hugging import Logits, library
from shiftlab.models.weights import references


def timm_config(name: str) -> dict[str, Any] | None:
    """The configuration in a repository or folder, if timm wrote it."""
    file, cache = Path(name, "config.json"), references.hub_folder(downloads(Path()))
    try:
        if not file.parent.is_dir():
            file = Path(hf_hub_download(name, file.name, cache_dir=cache))
        config = json.loads(file.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise ShiftlabError(
            f"Cannot open {name} as a saved model: {error}\nCheck the name and the connection. "
            "A folder needs its config.json."
        ) from error
    return config if "architecture" in config and "pretrained_cfg" in config else None


def timm_fields(name: str, config: dict[str, Any]) -> dict[str, Any]:
    """The same as the keys of a model in params.yaml."""
    record, arguments = config["pretrained_cfg"], config.get("model_args", {})
    files = [str(path) for file in references.HUB_FILES if (path := Path(name, file)).is_file()]
    # Arguments that would make timm load something else are left out.
    loading = ("pretrained", "checkpoint", "cache", "num_classes")
    options = {key: value for key, value in arguments.items() if not key.startswith(loading)}
    mean, std = (np.resize(record[key], 3).tolist() for key in ("mean", "std"))
    return {
        "architecture": config["architecture"],
        "options": options,
        "weights": files[0] if files else name,
        "size": int(np.ravel(arguments.get("img_size") or record["input_size"])[-1]),
        "mean": mean,
        "std": std,
    }


def timm_names(config: dict[str, Any]) -> list[str] | None:
    names = config.get("label_names")
    if isinstance(names, dict):  # by number, perhaps with gaps
        return [names.get(str(number), str(number)) for number in range(config["num_classes"])]
    return names


def load(name: str) -> Classifier:
    """`name` is a repository, or a folder that `save_pretrained` wrote."""
    transformers = library()
    loading = {"trust_remote_code": False, "cache_dir": references.hub_folder(downloads(Path()))}
    try:
        network, found = transformers.AutoModelForImageClassification.from_pretrained(
            name,
            **loading,
            weights_only=True,
            output_loading_info=True,
            dtype=torch.float32,
        )
        processor = transformers.AutoImageProcessor.from_pretrained(name, **loading)
    except (OSError, ValueError, RuntimeError) as error:
        raise ShiftlabError(
            f"Cannot open {name} as a Hugging Face image classifier: {error}\nCheck the name and "
            "the connection. A folder needs the model and its image processor, both saved there."
        ) from error
    if missing := sorted(key for key in found["missing_keys"] if "num_batches" not in key):
        raise ShiftlabError(f"{name} has no weights for {missing[0]}. Choose a trained classifier.")
    config = json.loads(network.config.to_json_string(use_diff=False))
    config.pop("_name_or_path", None)
    grey = {"in_chans": 1} if config.get("num_channels") == 1 else {}
    names = [network.config.id2label[number] for number in range(network.config.num_labels)]
    card = {
        **dict.fromkeys(["name", "label", "weights"], name.rpartition("/")[2]),
        **dict.fromkeys(["published_error", "clean_error", "sha256"]),
        **_input(name, processor, "L" if grey else "RGB"),
        "origin": "Hugging Face",
        "architecture": "transformers",
        "options": {"config": config} | grey,
        "classes": len(names),
    }
    if len(names) > 1 and names[0] != "LABEL_0":
        card["class_names"] = names
    return Classifier(Logits(network), card)


def _input(name: str, processor: Any, mode: str) -> dict[str, Any]:
    """What the processor does to an image, measured on test cards.

    Its settings would not tell, since each kind of processor reads them in its own way.
    """

    def seen(pixels: Any, width: int = 512) -> np.ndarray:
        image = Image.fromarray(np.broadcast_to(pixels, (256, width, 3)).astype(np.uint8))
        return processor(image.convert(mode), return_tensors="pt").pixel_values[0].double().numpy()

    black, white = (seen(level, 256).mean((1, 2), keepdims=True) for level in (0, 255))
    down, across, red = (
        (seen(pixels) - black) / (white - black)
        for pixels in (np.arange(256)[:, None, None], np.arange(512)[:, None] // 2, (255, 0, 0))
    )
    size, plain = red.shape[1], mode == "L" or (red[0].min() > 0.99 and red[1:].max() < 0.01)
    if not plain or red.ndim != 3 or red.shape[1] != red.shape[2]:
        raise ShiftlabError(
            f"{name} does not take plain square RGB images. Prepare them with its own processor, "
            "and give the model to shiftlab.adapt in Python."
        )
    # A ramp from black to white shows the share of each side that is left.
    tall, wide = (
        np.polyfit(np.arange(size) / size, ramp, 1)[0] * 255 / 256
        for ramp in (down.mean((0, 2)), across.mean((0, 1)))
    )
    std = 1 / (white - black)
    return {
        "size": size,
        "mean": np.resize(-black * std, 3).round(5).tolist(),
        "std": np.resize(std, 3).round(5).tolist(),
        "crop_pct": size / max(size, round(size / float(tall))),
        "crop_mode": "squash" if wide > 0.75 * tall else "center",
    }
