"""Networks by name: our own first, then any of timm's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import timm
from timm.models import MlpMixer
from torch import nn

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.methods.core.randomness import seeded
from shiftlab.models.nets import convnets, hugging, preact, rotation

NETS: dict[str, Callable[..., nn.Module]] = {
    "resnet26": preact.PreActResNet,
    "resnet26_ttt": rotation.RotationResNet26,
    "wrn28_10": partial(preact.WideResNet, blocks=4, widths=(160, 320, 640)),
    "wrn40_2": partial(preact.WideResNet, blocks=6, widths=(32, 64, 128)),
    "resnet18": convnets.ResNet,
    "resnet18_ttt": rotation.RotationResNet18,
    "cifar_resnet20": convnets.CifarResNet,
    "svhn_cnn": convnets.SvhnCnn,
    "mixer": MlpMixer,  # timm's named Mixers refuse options that change their shape
    "transformers": hugging.classifier,
}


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
                return NETS[architecture](classes, **options)
            return timm.create_model(architecture, num_classes=classes, **options)
    except (TypeError, ValueError, IndexError, AssertionError, RuntimeError) as error:
        raise ShiftlabError(
            f"Cannot build {architecture} with the options {options}: {error}. "
            "Correct the model's `options`."
        ) from error
