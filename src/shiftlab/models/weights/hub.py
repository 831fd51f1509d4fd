"""A Hugging Face image classifier, with the input and the class names that it records."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shiftlab.errors import ShiftlabError
from shiftlab.files import downloads
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.hugging import Logits, library
from shiftlab.models.weights import references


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
        **_input(name, processor.to_dict()),
        "origin": "Hugging Face",
        "architecture": "transformers",
        "options": {"config": config} | grey,
        "classes": len(names),
    }
    if len(names) > 1 and names[0] != "LABEL_0" and names[0] != "tench, Tinca tinca":
        card["class_names"] = names  # ImageNet's are known under their WordNet ids too
    return Classifier(Logits(network), card)


def _input(name: str, processor: dict[str, Any]) -> dict[str, Any]:
    sizes = processor.get("crop_size" if processor.get("do_center_crop") else "size") or {}
    sides = {side for side in dict(sizes).values() if side}
    if len(sides) != 1 or processor.get("do_flip_channel_order") or processor.get("rescale_offset"):
        raise ShiftlabError(
            f"{name} does not take plain square RGB images. Prepare them with its own processor, "
            "and give the model to shiftlab.adapt in Python."
        )
    scale = 255 * processor["rescale_factor"] if processor.get("do_rescale") else 255
    mean, std = (
        (processor["image_mean"], processor["image_std"])
        if processor.get("do_normalize")
        else (0, 1)
    )
    values = {
        key: (np.resize(v, 3) / scale).round(6).tolist()
        for key, v in (("mean", mean), ("std", std))
    }
    return values | {"size": sides.pop()}
