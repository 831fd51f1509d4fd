"""Our own networks by name. Any other name is timm's."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

# name → "module:constructor", with the module inside this package
NETS = {
    "resnet26": "preact:PreActResNet",
    "resnet26_ttt": "rotation:RotationResNet26",
    "wrn28_10": "preact:wrn28_10",
    "wrn40_2": "preact:wrn40_2",
    "resnet18": "convnets:ResNet",
    "resnet18_ttt": "rotation:RotationResNet18",
    "cifar_resnet20": "convnets:CifarResNet",
    "svhn_cnn": "convnets:SvhnCnn",
    "mixer": "architectures:mixer",
    "transformers": "hugging:classifier",
}


def constructor(architecture: str) -> Callable[..., Any]:
    return resolve_name(f"shiftlab.models.nets.{NETS[architecture]}")
