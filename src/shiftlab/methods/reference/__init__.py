"""Our logits against those of the authors' own programs. README.md credits them."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from timm.models import Beit, MlpMixer, ResNet, VisionTransformer, deit, resnet
from torch import Tensor, nn

from shiftlab.methods import lookup
from shiftlab.methods.core.moments import SourceStats
from shiftlab.methods.core.stats import source_stats

TOLERANCE = 1e-3
_FOLDER = Path(__file__).parent

_TINY: dict[str, Any] = {"img_size": 16, "patch_size": 4, "embed_dim": 24, "num_classes": 10}
_TRANSFORMER: dict[str, Any] = _TINY | {"depth": 2, "num_heads": 2}
_BASIC_BLOCK: Any = resnet.BasicBlock
MODELS: dict[str, Callable[[], nn.Module]] = {
    "vit": lambda: VisionTransformer(**_TRANSFORMER),
    "deit_distilled": lambda: deit.VisionTransformerDistilled(**_TRANSFORMER),
    "beit": lambda: Beit(
        **_TRANSFORMER, use_abs_pos_emb=False, use_rel_pos_bias=True, init_values=0.1
    ),
    "mixer": lambda: MlpMixer(**_TINY, num_blocks=2),
    "resnet": lambda: ResNet(
        _BASIC_BLOCK, layers=(1, 1, 1, 1), channels=(8, 12, 16, 24), num_classes=10
    ),
}


class Feed(NamedTuple):
    """How a case is given the target images."""

    images: int | None = None  # how many, if not all
    batch: int = 32
    enlarge: int = 1  # the factor on each side

    def batches(self) -> tuple[Tensor, ...]:
        images = _images("target")[: self.images]
        images = images.repeat_interleave(self.enlarge, 2).repeat_interleave(self.enlarge, 3)
        return images.split(self.batch)


class Case(NamedTuple):
    """One run of an author's program, in the terms of `shiftlab.adapt`."""

    method: str
    settings: dict[str, Any]
    feed: Feed


def cases(model_name: str) -> dict[str, Case]:
    """The cases that were traced on one of `MODELS`, by name."""
    by_model = json.loads((_FOLDER / "cases.json").read_bytes())
    entries = by_model["every_model"] | by_model.get(model_name, {})
    model_cases = {}
    for name, settings in entries.items():
        method = settings.pop("method")
        feed = Feed(**settings.pop("feed", {}))
        model_cases[name] = Case(method, settings, feed)
    return model_cases


def gaps(model_name: str, device: str = "cpu") -> dict[str, float]:
    """For each case of a model, the largest difference in any logit from the authors'."""
    model = load_model(model_name).to(device)
    stats = measure(model_name, model)
    largest = {}
    for name, case in cases(model_name).items():
        adapted = lookup(case.method)(model, stats=stats, **case.settings)
        logits = torch.cat([adapted(batch) for batch in case.feed.batches()]).cpu()
        expected = authors_outputs()[f"{model_name}.logits.{name}"]
        largest[name] = float((logits - expected).abs().max())
    return largest


def load_model(model_name: str) -> nn.Module:
    """One of `MODELS`, with the weights that the authors' programs were given."""
    prefix = f"{model_name}.weights."
    weights = {
        name.removeprefix(prefix): value
        for name, value in _weights_and_images().items()
        if name.startswith(prefix)
    }
    model = MODELS[model_name]()
    model.load_state_dict(weights)
    vars(model)["pretrained_cfg"] = {"mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
    return model


def measure(model_name: str, model: nn.Module) -> SourceStats:
    """The model's source statistics, with every inner layer that one of its cases reads."""
    layers: list[str] = []
    for case in cases(model_name).values():
        layers.extend(lookup(case.method).inner_layers)
    labels = _weights_and_images()["source.labels"]
    batches = zip(_images("source").split(64), labels.split(64), strict=True)
    return source_stats(model, batches, layers=layers)


@cache
def authors_outputs() -> dict[str, Tensor]:
    return load_file(_FOLDER / "authors_outputs.safetensors")


@cache
def _weights_and_images() -> dict[str, Tensor]:
    return load_file(_FOLDER / "weights_and_images.safetensors")


def _images(domain: str) -> Tensor:
    """The source or the target images, normalised to span −1 to 1."""
    return _weights_and_images()[f"{domain}.images"] / 127.5 - 1
