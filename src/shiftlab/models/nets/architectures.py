"""Networks by name: our own first, then any of timm's. Their code is imported on first use."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

from torch import nn

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.methods.core.randomness import seeded

_OURS = "shiftlab.models.nets"
# name → its constructor, and the options that the name stands for
NETS: dict[str, tuple[str, dict[str, Any]]] = {
    "resnet26": (f"{_OURS}.preact:PreActResNet", {}),
    "resnet26_ttt": (f"{_OURS}.rotation:RotationResNet26", {}),
    "wrn28_10": (f"{_OURS}.preact:WideResNet", {"blocks": 4, "widths": (160, 320, 640)}),
    "wrn40_2": (f"{_OURS}.preact:WideResNet", {"blocks": 6, "widths": (32, 64, 128)}),
    "resnet18": (f"{_OURS}.convnets:ResNet", {}),
    "resnet18_ttt": (f"{_OURS}.rotation:RotationResNet18", {}),
    "cifar_resnet20": (f"{_OURS}.convnets:CifarResNet", {}),
    "svhn_cnn": (f"{_OURS}.convnets:SvhnCnn", {}),
    "mixer": ("timm.models:MlpMixer", {}),  # its named Mixers refuse options that change the shape
    "transformers": (f"{_OURS}.hugging:classifier", {}),
}


def build(architecture: str, classes: int, *, seed: int = 0, **options: Any) -> nn.Module:
    """A network with new weights drawn from `seed`. `options` go to its constructor.

    timm has a different `resnet26`: a timm name with its tag always means timm's network.
    """
    if architecture not in NETS:
        _check_timm_has(architecture)
    try:
        if architecture in NETS:
            name, usual = NETS[architecture]
            make = partial(resolve_name(name), classes, **usual)
        else:
            make = partial(resolve_name("timm:create_model"), architecture, num_classes=classes)
        with seeded(seed):
            return make(**options)
    except (TypeError, ValueError, IndexError, AssertionError, RuntimeError) as error:
        raise ShiftlabError(
            f"Cannot build {architecture} with the options {options}: {error}. "
            "Correct the model's `options`."
        ) from error


def _check_timm_has(architecture: str) -> None:
    import timm

    if not timm.is_model(architecture):
        cure = suggest(architecture, [*NETS, *timm.list_models()])
        if cure.startswith("Choose"):
            cure = f"Give a name from timm.list_models(), or one of: {', '.join(NETS)}."
        raise ShiftlabError(f"There is no architecture '{architecture}'. {cure}")
