"""Networks by name: our own first, then any of timm's. Their code is imported on first use."""

from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

from torch import nn

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.methods.core.randomness import seeded


class Architecture(NamedTuple):
    constructor: str  # as "module:name"
    options: Mapping[str, object] = {}  # those that the architecture's name stands for


_NETS = "shiftlab.models.nets"
ARCHITECTURES = {
    "resnet26": Architecture(f"{_NETS}.preact:PreActResNet"),
    "resnet26_ttt": Architecture(f"{_NETS}.rotation:RotationResNet26"),
    "wrn28_10": Architecture(
        f"{_NETS}.preact:WideResNet", {"blocks": 4, "widths": (160, 320, 640)}
    ),
    "wrn40_2": Architecture(f"{_NETS}.preact:WideResNet", {"blocks": 6, "widths": (32, 64, 128)}),
    "resnet18": Architecture(f"{_NETS}.convnets:ResNet"),
    "resnet18_ttt": Architecture(f"{_NETS}.rotation:RotationResNet18"),
    "cifar_resnet20": Architecture(f"{_NETS}.convnets:CifarResNet"),
    "svhn_cnn": Architecture(f"{_NETS}.convnets:SvhnCnn"),
    # timm's named Mixers refuse options that change the shape.
    "mixer": Architecture("timm.models:MlpMixer"),
    "transformers": Architecture(f"{_NETS}.hugging_face:classifier"),
}


def build(architecture: str, classes: int, *, seed: int = 0, **options: Any) -> nn.Module:
    """A network with new weights drawn from `seed`. `options` go to its constructor.

    timm has a different `resnet26`: a timm name with its tag always means timm's network.
    """
    construct = _constructor(architecture, classes)
    try:
        with seeded(seed):
            return construct(**options)
    except (TypeError, ValueError, IndexError, AssertionError, RuntimeError) as error:
        raise ShiftlabError(
            f"Cannot build {architecture} with the options {options}: {error}. "
            "Correct the model's `options`."
        ) from error


def timm_config(architecture: str) -> dict[str, Any]:
    """What timm records of an architecture's input. It is empty if the network is not timm's."""
    if architecture in ARCHITECTURES:
        return {}
    import timm

    if not timm.is_model(architecture):
        return {}
    config = timm.get_pretrained_cfg(architecture)
    return config.to_dict() if config else {}


def _constructor(architecture: str, classes: int) -> Callable[..., nn.Module]:
    if known := ARCHITECTURES.get(architecture):
        return partial(resolve_name(known.constructor), classes, **known.options)
    import timm

    if timm.is_model(architecture):
        return partial(timm.create_model, architecture, num_classes=classes)
    names = [*ARCHITECTURES, *timm.list_models()]
    if get_close_matches(architecture.lower(), names):
        cure = suggest(architecture, names)
    else:  # timm's names are too many to list
        cure = f"Give a name from timm.list_models(), or one of: {', '.join(ARCHITECTURES)}."
    raise ShiftlabError(f"There is no architecture '{architecture}'. {cure}")
