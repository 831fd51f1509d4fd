"""Networks by name: our own first, then any of timm's."""

from typing import Any

import timm
from timm.models import MlpMixer
from torch import nn

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.methods.core.randomness import seeded
from shiftlab.models.nets.catalog import NETS, constructor


def mixer(classes: int, **options: Any) -> nn.Module:
    """timm's named Mixers refuse options that change their shape."""
    return MlpMixer(num_classes=classes, **options)


def build(architecture: str, classes: int, *, seed: int = 0, **options: Any) -> nn.Module:
    """A network with new weights drawn from `seed`. `options` go to its constructor.

    timm has a different `resnet26`: a timm name with its tag always means timm's network.
    """
    if architecture not in NETS and not timm.is_model(architecture):
        cure = suggest(architecture, [*NETS, *timm.list_models()])
        if cure.startswith("Choose"):
            cure = f"Give a name from timm.list_models(), or one of: {', '.join(NETS)}."
        raise ShiftlabError(f"There is no architecture '{architecture}'. {cure}")
    try:
        with seeded(seed):
            if architecture in NETS:
                return constructor(architecture)(classes, **options)
            return timm.create_model(architecture, num_classes=classes, **options)
    except (TypeError, ValueError, IndexError, AssertionError, RuntimeError) as error:
        raise ShiftlabError(
            f"Cannot build {architecture} with the options {options}: {error}. "
            "Correct the model's `options`."
        ) from error
