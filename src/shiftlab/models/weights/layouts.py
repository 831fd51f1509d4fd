"""The layouts in which training scripts save a network, brought to the network's own."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.readout import guess_head

State = dict[str, Tensor]

_NOT_NETWORK = re.compile(r"\w*(criterion|loss|metric)\w*\.", re.IGNORECASE)
_WRAPPER_PREFIXES = re.compile(r"^(module\.|model\.|_orig_mod\.)+")
_UNSUPPORTED_LAYERS = {  # by the names of their tensors
    r"_packed_params|zero_point|\.SCB$|quant_state|qweight": (
        "a quantised model, whose integer layers pass no gradient. Give the float model's weights"
    ),
    r"lora_[AB]": "LoRA adapters. Merge them into the weights, with peft's merge_and_unload()",
}
# The names of a weight's length and its direction, in torch's old `weight_norm` and in its new one.
_WEIGHT_NORMS = {
    "weight_g": "weight_v",
    "parametrizations.weight.original0": "parametrizations.weight.original1",
}
_FROM_TRANSFORMERS = {
    "vit.embeddings.cls_token": "cls_token",
    "vit.embeddings.position_embeddings": "pos_embed",
    "vit.embeddings.patch_embeddings.projection": "patch_embed.proj",
    "vit.encoder.layer": "blocks",
    "vit.layers": "blocks",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    "attention.attention": "attn",
    "attention.output.dense": "attn.proj",
    "attention.o_proj": "attn.proj",
    "attention.q_proj": "attn.query",
    "attention.k_proj": "attn.key",
    "attention.v_proj": "attn.value",
    "intermediate.dense": "mlp.fc1",
    "output.dense": "mlp.fc2",
    "vit.layernorm": "norm",
    "classifier": "head",
}


def from_transformers(state: State) -> State:
    """Bring a ViT from either layout of the transformers library to timm's."""
    renamed = {}
    for key, value in state.items():
        for theirs, timms in _FROM_TRANSFORMERS.items():
            key = key.replace(theirs, timms)
        renamed[key] = value
    queries = [key for key in renamed if ".query." in key]
    for key in queries:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(parts)
    return renamed


def rearranged(state: State, module: nn.Module, origin: str) -> State:
    """A copy of `state` under the names that `module` uses. `origin` names its file in messages."""
    for pattern, cause in _UNSUPPORTED_LAYERS.items():
        if any(re.search(pattern, key) for key in state):
            raise ShiftlabError(f"{origin} holds {cause}.")
    wanted = module.state_dict()
    state = _without_prefix(state, wanted, origin)
    state = _without_extras(state, wanted)
    state = _with_weight_norms_folded(state, wanted)
    return _with_head_renamed(state, module)


def refuse_several(entries: Sequence[str], origin: str) -> None:
    """Refuse to guess which of several sets of weights is meant."""
    if len(entries) > 1:
        names = " and ".join(f"'{name.removesuffix('.')}'" for name in entries)
        raise ShiftlabError(
            f"{origin} holds the network twice, under {names}. Name the one that you mean with "
            "--entry (in a study, `entry`)."
        )


def _without_prefix(state: State, wanted: State, origin: str) -> State:
    """Remove the prefix under which most of the wanted tensors lie, unless keys would collide."""
    counts = Counter(_prefixes_of_wanted_keys(state, wanted))
    prefix = max(counts, key=counts.__getitem__, default="")
    alternatives = [
        other
        for other, count in counts.items()
        if other != prefix and count > len(wanted) / 2 and _differ(state, prefix, other, wanted)
    ]
    refuse_several([prefix, *alternatives], origin)
    bare = {}
    for key, value in state.items():
        key = key.removeprefix(prefix)
        if key not in wanted:
            key = _WRAPPER_PREFIXES.sub("", key)
        bare[key] = value
    return bare if len(bare) == len(state) else state


def _prefixes_of_wanted_keys(state: State, wanted: State) -> Iterator[str]:
    """Each prefix, once for every key that it turns into a wanted one when it is removed."""
    for key in state:
        after_dots = [dot.end() for dot in re.finditer(r"\.", key)]
        for start in [0, *after_dots]:
            if key[start:] in wanted:
                yield key[:start]


def _differ(state: State, prefix: str, other: str, wanted: State) -> bool:
    """Whether some wanted tensor lies under both prefixes, with different values."""
    shared = [key for key in wanted if prefix + key in state and other + key in state]
    return any(not state[prefix + key].equal(state[other + key]) for key in shared)


def _without_extras(state: State, wanted: State) -> State:
    """Drop the tensors of losses and metrics, and any second name of a tensor.

    A wrapper may hold a layer under several names, as DomainBed's algorithms do.
    """
    identities = {_identity(value) for key, value in state.items() if key in wanted}
    kept = {}
    for key, value in state.items():
        is_extra = _identity(value) in identities or _NOT_NETWORK.match(key)
        if key in wanted or not is_extra:
            kept[key] = value
        identities.add(_identity(value))
    return kept


def _identity(tensor: Tensor) -> tuple[int, torch.Size]:
    return tensor.data_ptr(), tensor.shape


def _with_weight_norms_folded(state: State, wanted: State) -> State:
    """Replace a length g and a direction v by the weight g v / ‖v‖, where the network has that."""
    state = dict(state)
    for length, direction in _WEIGHT_NORMS.items():
        layers = [key.removesuffix(length) for key in state if key.endswith(f".{length}")]
        for layer in layers:
            if layer + length in wanted or layer + direction not in state:
                continue
            g = state.pop(layer + length)
            v = state.pop(layer + direction)
            axes = [axis for axis in range(v.ndim) if g.ndim == 0 or g.shape[axis] == 1]
            state[f"{layer}weight"] = g * v / torch.linalg.vector_norm(v, dim=axes, keepdim=True)
    return state


def _with_head_renamed(state: State, module: nn.Module) -> State:
    """Put a lone linear layer of another name in the head's place.

    Such a layer comes of `model.fc = Sequential(Dropout(), Linear())`.
    """
    wanted = module.state_dict()
    missing = _layers_only_in(wanted, state)
    extra = _layers_only_in(state, wanted)
    if len(missing) != 1 or len(extra) != 1:
        return state
    head = missing.pop()
    replacement = extra.pop()
    weight = state.get(f"{replacement}.weight")
    if module.get_submodule(head) is not guess_head(module) or weight is None or weight.ndim != 2:
        return state
    renamed = {}
    if f"{head}.bias" in wanted:  # the replacement may have none
        renamed[f"{head}.bias"] = weight.new_zeros(len(weight))
    for key, value in state.items():
        if key not in wanted:
            key = key.replace(replacement, head, 1)
        renamed[key] = value
    return renamed


def _layers_only_in(state: State, other: State) -> set[str]:
    """The layers that have a tensor in `state` and not in `other`, BatchNorm's counters aside."""
    keys = [key for key in state if key not in other and "num_batches" not in key]
    return {key.rpartition(".")[0] for key in keys}
