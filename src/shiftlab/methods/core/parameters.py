"""The named parameter sets, read off a model's structure."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from torch import nn
from torch.nn.modules.batchnorm import _NormBase

from shiftlab.errors import ShiftlabError

Parameters = dict[str, nn.Parameter]

# What a model lacks if a set is empty.
_LACKS = {
    "norms": "normalisation layer with a scale or shift",
    "main_norms": "normalisation layer with a scale or shift",
    "cls": "class token",
    "feature": "parameter outside its classifier",
}


def select(model: nn.Module, names: Iterable[str], head: nn.Module) -> Parameters:
    """The union of the named sets, by parameter name and in the model's order."""
    union: list[nn.Parameter] = []
    for name in names:
        if name == "none":
            continue
        members = _members(model, name, head)
        if not members:
            raise ShiftlabError(
                f"modulate: '{name}' is empty, because {type(model).__name__} has no "
                f"{_LACKS.get(name, 'such stage of convolutions')}. "
                "Choose another parameter set, such as 'all'."
            )
        union.extend(members)
    return _by_name(model, union)


def norm_parameters(model: nn.Module) -> Parameters:
    """The scale and shift of every normalisation layer; empty if there is none."""
    norms = filter(is_norm, model.modules())
    return _by_name(model, _direct_parameters(norms))


def below_top(model: nn.Module, parameters: Parameters) -> Parameters:
    """`parameters` without the last quarter of the network's depth, and all that follows it.

    That leaves out a ResNet's last stage, or blocks 9 to 11 and the final norm of ViT-B.
    """
    units = _residual_stages(model) or _blocks(model) or _convolutions(model)
    if len(units) < 2:
        return parameters
    units_in_top = max(1, len(units) // 4)
    modules = list(model.modules())
    start_of_top = modules.index(units[-units_in_top])
    top = set(_direct_parameters(modules[start_of_top:]))
    return {name: value for name, value in parameters.items() if value not in top}


def first_convolution(model: nn.Module) -> nn.Conv2d:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            return module
    raise ShiftlabError(f"{type(model).__name__} has no convolution. Choose another method.")


def is_norm(module: nn.Module) -> bool:
    if isinstance(module, _NormBase | nn.LayerNorm | nn.GroupNorm | nn.RMSNorm):
        return True
    # Some of timm's norms, and ResMLP's stand-in for one, derive from none of torch's.
    class_name = type(module).__name__
    named_like_a_norm = "Norm" in class_name or class_name == "Affine"
    return named_like_a_norm and all(value.squeeze().ndim <= 1 for value in module.parameters())


def _members(model: nn.Module, name: str, head: nn.Module) -> list[nn.Parameter]:
    match name:
        case "all":
            return list(model.parameters())
        case "feature":
            return _outside_classifier(model, head)
        case "cls":
            return _class_tokens(model)
        case "norms":
            return list(norm_parameters(model).values())
        case "main_norms":
            return _direct_parameters(_main_norms(model))
    return _stage(model, int(name.removeprefix("stage")))


def _by_name(model: nn.Module, parameters: Iterable[nn.Parameter]) -> Parameters:
    wanted = set(parameters)
    return {name: value for name, value in model.named_parameters() if value in wanted}


def _direct_parameters(modules: Iterable[nn.Module]) -> list[nn.Parameter]:
    """The parameters that the modules hold themselves, without those of their children."""
    parameters: list[nn.Parameter] = []
    for module in modules:
        parameters.extend(module.parameters(recurse=False))
    return parameters


def _outside_classifier(model: nn.Module, head: nn.Module) -> list[nn.Parameter]:
    classifier = set(head.parameters())
    for path, module in model.named_modules():
        if path.endswith("head_dist"):  # a distilled model's second head
            classifier.update(module.parameters())
    return [value for value in model.parameters() if value not in classifier]


def _class_tokens(model: nn.Module) -> list[nn.Parameter]:
    names = ("cls_token", "class_token")
    return [value for path, value in model.named_parameters() if path.endswith(names)]


def _main_norms(model: nn.Module) -> list[nn.Module]:
    """The normalisation layers that are not on a residual shortcut."""
    return [
        module
        for path, module in model.named_modules()
        if is_norm(module) and not _is_on_shortcut(path, module)
    ]


def _is_on_shortcut(path: str, norm: nn.Module) -> bool:
    if isinstance(norm, nn.LayerNorm):  # in Swin and ConvNeXt, `downsample` is on the main path
        return False
    return "downsample" in path.lower() or "shortcut" in path.lower()


def _stage(model: nn.Module, number: int) -> list[nn.Parameter]:
    """The parameters of a stage, counted from 1. There are none if the model is too shallow."""
    stages = _residual_stages(model)
    if not stages:
        return _stage_of_plain_cnn(model, number)
    if number > len(stages):
        return []
    return list(stages[number - 1].parameters())


def _stage_of_plain_cnn(model: nn.Module, number: int) -> list[nn.Parameter]:
    """Stage k is convolution k + 1 and its norm. Stage 1 also has the first convolution's norm."""
    convolutions = _convolutions(model)
    if number >= len(convolutions):
        return []
    layers = [convolutions[number]]
    for norm in _placed_norms(model):
        stage = max(norm.convolution - 1, 1)
        if stage == number:
            layers.append(norm.layer)
    return _direct_parameters(layers)


class _PlacedNorm(NamedTuple):
    layer: nn.Module
    convolution: int  # the one that the norm follows, counted from 1


def _placed_norms(model: nn.Module) -> list[_PlacedNorm]:
    """A plain CNN's norms up to its linear layers, each with the convolution that it follows."""
    norms: list[_PlacedNorm] = []
    convolutions_so_far = 0
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            convolutions_so_far += 1
        if isinstance(module, nn.Linear) and norms:
            break
        if is_norm(module):
            norms.append(_PlacedNorm(module, convolutions_so_far))

    last_convolution = len(_convolutions(model))
    if all(norm.convolution == last_convolution for norm in norms):
        # The model declares its convolutions first and its norms after them, so pair them in order.
        return [_PlacedNorm(norm.layer, number) for number, norm in enumerate(norms, 1)]
    return norms


def _convolutions(model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if isinstance(module, nn.Conv2d)]


def _residual_stages(model: nn.Module) -> list[nn.Module]:
    """The stages of a residual CNN, and none for any other model."""
    convolutions = _convolutions(model)
    if not convolutions:
        return []
    for parent in model.modules():
        stages = _children_named_as_stages(parent)
        # A plain CNN may use the same names, but then its first "stage" has the first convolution.
        if stages and convolutions[0] not in stages[0].modules():
            return stages
    return []


def _children_named_as_stages(parent: nn.Module) -> list[nn.Module]:
    """`layer1`, `layer2`, … of a ResNet, `block1`, … of a WRN, or timm's `stages`."""
    numbered = [
        child for name, child in parent.named_children() if re.fullmatch(r"(layer|block)\d", name)
    ]
    if numbered:
        return numbered
    stages = getattr(parent, "stages", None)
    if isinstance(stages, nn.Module):
        return list(stages.children())
    return []


def _blocks(model: nn.Module) -> list[nn.Module]:
    """The outermost list of like blocks, as a transformer or a Mixer has."""
    for parent in model.modules():
        if isinstance(parent, nn.Sequential | nn.ModuleList) and len(parent) > 1:
            blocks = list(parent.children())
            alike = all(isinstance(block, type(blocks[0])) for block in blocks)
            if alike and any(is_norm(layer) for layer in blocks[0].modules()):
                return blocks
    return []
