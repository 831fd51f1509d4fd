"""From a model's specification, and its starting weights if any, to a classifier."""

from pathlib import Path
from typing import Any

import numpy as np
import timm

from shiftlab.errors import ShiftlabError
from shiftlab.models import references
from shiftlab.models.architectures import OWN, build
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.spec import ModelSpec
from shiftlab.models.statedict import load_state, read_state

_ON_CARD = {"name", "label", "architecture", "source", "size", "mean", "std", "recipe"}
_ON_CARD |= {"published_error", "official", "origin"}


def _options(spec: ModelSpec) -> dict[str, Any]:
    """Transformers and mixers are built for one size of image."""
    if spec.architecture in OWN or not timm.is_model(spec.architecture):
        return spec.options
    config = timm.get_pretrained_cfg(spec.architecture.partition(".")[0])
    fixed = "img_size" in spec.options or (config is not None and config.fixed_input_size)
    return spec.options | {"img_size": spec.size} if fixed else spec.options


def assemble(spec: ModelSpec, classes: int, file: Path | None, sha256: str | None) -> Classifier:
    """The model before any training. With a recipe, loaded weights get a new zero head."""
    options = _options(spec)
    seed = spec.recipe.seed if spec.recipe else 0
    module = build(spec.architecture, classes, **{"seed": seed, **options})
    weights = spec.weights and references.shown(spec.weights)
    if file is not None:
        state, record = read_state(file)
        for key, given in (("mean", spec.mean), ("std", spec.std)):
            if not np.allclose(record.get(key, given), given, atol=1e-4):
                raise ShiftlabError(
                    f"{weights} records the {key} {np.round(record[key], 4).tolist()}, "
                    f"not {list(given)}. Set models.{spec.name}.{key} to match."
                )
        load_state(module, state, str(weights), new_head=spec.recipe is not None)
    card = spec.model_dump(mode="json", include=_ON_CARD) | {
        "options": options,
        "classes": classes,
        "parameters": sum(parameter.numel() for parameter in module.parameters()),
        "weights": weights,
        "weights_sha256": sha256,
        "clean_error": None,
        "history": [],
    }
    return Classifier(module, card)
