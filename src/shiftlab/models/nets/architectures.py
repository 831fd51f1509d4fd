"""Networks by name: our own first, then any of timm's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import timm
import torch
from timm.models import MlpMixer
from torch import nn

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.models.nets.convnets import CifarResNet, ResNet, SvhnCnn
from shiftlab.models.nets.preact import PreActResNet, WideResNet
from shiftlab.models.nets.rotation import RotationResNet18, RotationResNet26

OWN: dict[str, Callable[..., nn.Module]] = {
    "resnet26": PreActResNet,
    "resnet26_ttt": RotationResNet26,
    "wrn28_10": partial(WideResNet, blocks=4, widths=(160, 320, 640)),
    "wrn40_2": partial(WideResNet, blocks=6, widths=(32, 64, 128)),
    "resnet18": ResNet,
    "resnet18_ttt": RotationResNet18,
    "cifar_resnet20": CifarResNet,
    "svhn_cnn": SvhnCnn,
    # timm's named Mixers refuse options that change their shape.
    "mixer": lambda classes, **options: MlpMixer(num_classes=classes, **options),
}


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generator, which initialisers and dropout use, for one block only."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def build(architecture: str, classes: int, *, seed: int = 0, **options: Any) -> nn.Module:
    """A network with new weights drawn from `seed`. `options` go to its constructor.

    timm has a different `resnet26`: a timm name with its tag always means timm's network.
    """
    if architecture not in OWN and not timm.is_model(architecture):
        cure = suggest(architecture, [*OWN, *timm.list_models()])
        if cure.startswith("Choose"):
            cure = f"Give a name from timm.list_models(), or one of: {', '.join(OWN)}."
        raise ShiftlabError(f"There is no architecture '{architecture}'. {cure}")
    try:
        with seeded(seed):
            if architecture in OWN:
                return OWN[architecture](classes, **options)
            return timm.create_model(architecture, num_classes=classes, **options)
    except (TypeError, ValueError, IndexError, AssertionError, RuntimeError) as error:
        raise ShiftlabError(
            f"Cannot build {architecture} with the options {options}: {error}. "
            "Correct the model's `options`."
        ) from error
