"""The named parameter sets, read off a model's structure."""

import re
from collections.abc import Iterable

from torch import nn
from torch.nn.modules.batchnorm import _NormBase

from shiftlab.errors import ShiftlabError

Parameters = dict[str, nn.Parameter]

_LACKS = {
    "norms": "normalisation layer with a scale or shift",
    "main_norms": "normalisation layer with a scale or shift",
    "cls": "class token",
    "feature": "parameter outside its classifier",
}


def select(model: nn.Module, names: Iterable[str], head: nn.Module) -> Parameters:
    """The union of the named sets, by parameter name and in the model's order."""
    chosen: set[nn.Parameter] = set()
    for name in names:
        if name == "none":
            continue
        if not (members := _members(model, name, head)):
            raise ShiftlabError(
                f"modulate: '{name}' is empty, because {type(model).__name__} has no "
                f"{_LACKS.get(name, 'such stage of convolutions')}. "
                "Choose another parameter set, such as 'all'."
            )
        chosen.update(members)
    return {name: value for name, value in model.named_parameters() if value in chosen}


def norm_parameters(model: nn.Module) -> Parameters:
    """The scale and shift of every normalisation layer; empty if there is none."""
    chosen = set(_own(filter(is_norm, model.modules())))
    return {name: value for name, value in model.named_parameters() if value in chosen}


def below_top(model: nn.Module, parameters: Parameters) -> Parameters:
    """`parameters` without the last quarter of the network's depth, and all that follows it.

    That leaves out a ResNet's last stage, or blocks 9 to 11 and the final norm of ViT-B.
    """
    units = _residual_stages(model) or _blocks(model) or _convolutions(model)
    if len(units) < 2:
        return parameters
    modules = list(model.modules())
    top = set(_own(modules[modules.index(units[-max(1, len(units) // 4)]) :]))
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
    named = re.search("Norm|^Affine$", type(module).__name__) is not None
    return named and all(value.squeeze().ndim <= 1 for value in module.parameters())


def _members(model: nn.Module, name: str, head: nn.Module) -> list[nn.Parameter]:
    if name == "all":
        return list(model.parameters())
    if name == "feature":
        heads = [head, *(m for path, m in model.named_modules() if path.endswith("head_dist"))]
        classifier = {value for module in heads for value in module.parameters()}
        return [value for value in model.parameters() if value not in classifier]
    if name == "cls":
        tokens = ("cls_token", "class_token")
        return [value for path, value in model.named_parameters() if path.endswith(tokens)]
    if name == "norms":
        return list(norm_parameters(model).values())
    if name == "main_norms":
        return _own(m for path, m in model.named_modules() if is_norm(m) and not _shortcut(path, m))
    return _stage(model, int(name.removeprefix("stage")))


def _own(modules: Iterable[nn.Module]) -> list[nn.Parameter]:
    return [value for module in modules for value in module.parameters(recurse=False)]


def _shortcut(path: str, norm: nn.Module) -> bool:
    # In Swin and ConvNeXt, `downsample` holds a LayerNorm that is on the main path.
    return bool(re.search("downsample|shortcut", path, re.I)) and not isinstance(norm, nn.LayerNorm)


def _stage(model: nn.Module, number: int) -> list[nn.Parameter]:
    if stages := _residual_stages(model):
        return list(stages[number - 1].parameters()) if number <= len(stages) else []
    # In a plain CNN, stage k is convolution k + 1 and its norm; stage 1 also has the stem's norm.
    convolutions = _convolutions(model)
    if number >= len(convolutions):
        return []
    norms: list[tuple[int, nn.Module]] = []
    seen = 0
    for module in model.modules():
        seen += isinstance(module, nn.Conv2d)
        if isinstance(module, nn.Linear) and norms:
            break
        if is_norm(module):
            norms.append((seen, module))
    if all(depth == len(convolutions) for depth, _ in norms):  # declared after all convolutions
        norms = [(depth, norm) for depth, (_, norm) in enumerate(norms, 1)]
    own = [norm for depth, norm in norms if max(depth - 1, 1) == number]
    return _own([convolutions[number], *own])


def _convolutions(model: nn.Module) -> list[nn.Module]:
    return [module for module in model.modules() if isinstance(module, nn.Conv2d)]


def _residual_stages(model: nn.Module) -> list[nn.Module]:
    """`layer1`, `layer2`, … of a ResNet, `block1`, … of a WRN, or timm's `stages`."""
    stem = _convolutions(model)[:1]
    for parent in model.modules():
        stages = [
            m for name, m in parent.named_children() if re.fullmatch(r"(layer|block)\d", name)
        ]
        if not stages and isinstance(listed := getattr(parent, "stages", None), nn.Module):
            stages = list(listed.children())
        # A plain CNN may use these names too, but then its first "stage" holds the stem.
        if stages and stem and stem[0] not in stages[0].modules():
            return stages
    return []


def _blocks(model: nn.Module) -> list[nn.Module]:
    """The outermost list of like blocks, as a transformer or a Mixer has."""
    for parent in model.modules():
        if isinstance(parent, nn.Sequential | nn.ModuleList) and len(parent) > 1:
            blocks = list(parent.children())
            alike = all(isinstance(block, type(blocks[0])) for block in blocks)
            if alike and any(map(is_norm, blocks[0].modules())):
                return blocks
    return []
