"""Our logits against those of the authors' own programs. README.md credits them."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from timm.models import Beit, MlpMixer, ResNet, VisionTransformer, deit, resnet
from torch import Tensor, nn

from shiftlab.methods import lookup
from shiftlab.methods.core.stats import SourceStats, source_stats

TOLERANCE = 1e-3
_FOLDER = Path(__file__).parent

_TINY: dict[str, Any] = {"img_size": 16, "patch_size": 4, "embed_dim": 24, "num_classes": 10}
_BLOCKS: dict[str, Any] = {"depth": 2, "num_heads": 2}
_BLOCK: Any = resnet.BasicBlock
MODELS: dict[str, Callable[[], nn.Module]] = {
    "vit": lambda: VisionTransformer(**_TINY, **_BLOCKS),
    "deit_distilled": lambda: deit.VisionTransformerDistilled(**_TINY, **_BLOCKS),
    "beit": lambda: Beit(
        **_TINY, **_BLOCKS, use_abs_pos_emb=False, use_rel_pos_bias=True, init_values=0.1
    ),
    "mixer": lambda: MlpMixer(**_TINY, num_blocks=2),
    "resnet": lambda: ResNet(_BLOCK, layers=(1, 1, 1, 1), channels=(8, 12, 16, 24), num_classes=10),
}


@cache
def traces() -> dict[str, Tensor]:
    files = (load_file(path) for path in _FOLDER.glob("*.safetensors"))
    return {name: value for file in files for name, value in file.items()}


def traced(name: str, device: str = "cpu") -> tuple[nn.Module, SourceStats]:
    """One of `MODELS` with its weights, and its source statistics."""
    model, prefix = MODELS[name](), f"{name}.weights."
    model.load_state_dict(
        {k[len(prefix) :]: v for k, v in traces().items() if k.startswith(prefix)}
    )
    vars(model)["pretrained_cfg"] = {"mean": (0.5,) * 3, "std": (0.5,) * 3}
    layers = lookup("foa").inner_layers if name == "vit" else ()
    images, labels = traces()["source.images"] / 127.5 - 1, traces()["source.labels"]
    batches = zip(images.split(64), labels.split(64), strict=True)
    return model, source_stats(model.to(device), batches, layers=layers)


def cases(name: str) -> dict[str, dict[str, Any]]:
    """The arguments of `adapt` for each of a model's traces, and how its images are fed."""
    paths = (_FOLDER / f"{file}.json" for file in ("cases", "later", "newer"))
    first, later, newer = (json.loads(path.read_bytes()) for path in paths)
    return first["every_model"] | first.get(name, {}) | later.get(name, {}) | newer.get(name, {})


def gaps(name: str, device: str = "cpu") -> dict[str, float]:
    """For each case of a model, the largest difference in any logit."""
    (model, stats), found = traced(name, device), {}
    for case, arguments in cases(name).items():
        feed = {"images": None, "batch": 32, "enlarge": 1} | arguments.pop("feed", {})
        images = traces()["target.images"][: feed["images"]] / 127.5 - 1
        for axis in (2, 3):
            images = images.repeat_interleave(feed["enlarge"], axis)
        adapted = lookup(arguments.pop("method"))(model, stats=stats, **arguments)
        logits = torch.cat([adapted(batch) for batch in images.split(feed["batch"])]).cpu()
        found[case] = float((logits - traces()[f"{name}.logits.{case}"]).abs().max())
    return found
