"""A repository or folder that transformers saved, with the input and class names that it has."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from shiftlab.errors import ShiftlabError
from shiftlab.files import downloads
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.nets.hugging_face import Logits, import_transformers
from shiftlab.models.weights import hub_cache
from shiftlab.models.weights.card import Card

# The test images are twice as wide as high, so that a crop and a squash give different results.
_HEIGHT = 256
_WIDTH = 512


def load(name: str) -> Classifier:
    """`name` is a repository, or a folder that `save_pretrained` wrote."""
    network, processor = _network_and_processor(name)
    config = json.loads(network.config.to_json_string(use_diff=False))
    config.pop("_name_or_path", None)
    grey = config.get("num_channels") == 1
    names = [network.config.id2label[number] for number in range(network.config.num_labels)]
    short_name = name.rpartition("/")[2]
    card = _measure_input(name, processor, grey) | Card(
        name=short_name,
        label=short_name,
        weights=short_name,
        origin="Hugging Face",
        architecture="transformers",
        options={"config": config},
        classes=len(names),
        published_error=None,
        clean_error=None,
        sha256=None,
    )
    if grey:
        card["options"]["in_chans"] = 1
    if len(names) > 1 and names[0] != "LABEL_0":  # the library's name for an unnamed class
        card["class_names"] = names
    return Classifier(Logits(network), card)


def _network_and_processor(name: str) -> tuple[Any, Any]:
    transformers = import_transformers()
    cache = hub_cache.folder(downloads(Path()))
    try:
        network, loading = transformers.AutoModelForImageClassification.from_pretrained(
            name,
            cache_dir=cache,
            trust_remote_code=False,
            weights_only=True,
            output_loading_info=True,
            dtype=torch.float32,
        )
        processor = transformers.AutoImageProcessor.from_pretrained(
            name, cache_dir=cache, trust_remote_code=False
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise ShiftlabError(
            f"Cannot open {name} as a Hugging Face image classifier: {error}\nCheck the name and "
            "the connection. A folder needs the model and its image processor, both saved there."
        ) from error
    if missing := sorted(key for key in loading["missing_keys"] if "num_batches" not in key):
        raise ShiftlabError(f"{name} has no weights for {missing[0]}. Choose a trained classifier.")
    return network, processor


def _measure_input(name: str, processor: Any, grey: bool) -> Card:
    """What the processor does to an image, measured on test images.

    Its settings would not tell, since each kind of processor reads them in its own way.
    """

    def process(pixels: ArrayLike, width: int = _WIDTH) -> NDArray[np.float64]:
        filled = np.broadcast_to(pixels, (_HEIGHT, width, 3)).astype(np.uint8)
        image = Image.fromarray(filled).convert("L" if grey else "RGB")
        batch = processor(image, return_tensors="pt").pixel_values
        return batch[0].double().numpy()

    black = process(0, width=_HEIGHT).mean((1, 2), keepdims=True)
    white = process(255, width=_HEIGHT).mean((1, 2), keepdims=True)

    def brightness(pixels: ArrayLike) -> NDArray[np.float64]:
        """The processed image, from 0 for black to 1 for white."""
        return (process(pixels) - black) / (white - black)

    red = brightness((255, 0, 0))
    keeps_channels = grey or (red[0].min() > 0.99 and red[1:].max() < 0.01)
    if not keeps_channels or red.ndim != 3 or red.shape[1] != red.shape[2]:
        raise ShiftlabError(
            f"{name} does not take plain square RGB images. Prepare them with its own processor, "
            "and give the model to shiftlab.adapt in Python."
        )
    size = red.shape[1]
    vertical_ramp = brightness(np.arange(_HEIGHT)[:, None, None])
    horizontal_ramp = brightness(np.arange(_WIDTH)[:, None] // 2)
    height_kept = _share_kept(vertical_ramp.mean((0, 2)))
    width_kept = _share_kept(horizontal_ramp.mean((0, 1)))
    resized = max(size, round(size / height_kept))
    std = 1 / (white - black)
    return Card(
        size=size,
        mean=np.resize(-black * std, 3).round(5).tolist(),
        std=np.resize(std, 3).round(5).tolist(),
        crop_pct=size / resized,
        # A centre crop keeps half as much of the width as of the height, and a squash as much.
        crop_mode="squash" if width_kept > 0.75 * height_kept else "center",
    )


def _share_kept(ramp: NDArray[np.float64]) -> float:
    """How much of a side is left, by the rise of what was a ramp from black to white along it."""
    positions = np.arange(len(ramp)) / len(ramp)
    slope, _ = np.polyfit(positions, ramp, 1)
    return float(slope * 255 / 256)
