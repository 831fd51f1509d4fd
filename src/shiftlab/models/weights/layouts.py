"""The layouts in which training scripts save a network, brought to the network's own."""

import re
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.readout import guess_head

State = dict[str, Tensor]

_BESIDE = re.compile(r"(\w*(criterion|loss|metric)\w*)\.", re.I)  # no part of the network
_WRAPPED = re.compile(r"^(module\.|model\.|_orig_mod\.)+")
_ALTERED = {  # layers that no architecture has, by the names of their tensors
    r"_packed_params|zero_point|\.SCB$|quant_state|qweight": (
        "a quantised model, whose integer layers pass no gradient. Give the float model's weights"
    ),
    r"lora_[AB]": "LoRA adapters. Merge them into the weights, with peft's merge_and_unload()",
}
_WEIGHT_NORMS = (
    ("weight_g", "weight_v"),
    ("parametrizations.weight.original0", "parametrizations.weight.original1"),
)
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
    """A ViT in either layout of the transformers library, in timm's."""
    renamed = {}
    for key, value in state.items():
        for theirs, ours in _FROM_TRANSFORMERS.items():
            key = key.replace(theirs, ours)
        renamed[key] = value
    for key in [key for key in renamed if ".query." in key]:
        parts = [renamed.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        renamed[key.replace("query", "qkv")] = torch.cat(parts)
    return renamed


def rearranged(state: State, module: nn.Module, origin: str) -> State:
    """Without a framework's prefix, with `weight_norm` folded, and a replaced head in its place."""
    for pattern, cause in _ALTERED.items():
        if any(re.search(pattern, key) for key in state):
            raise ShiftlabError(f"{origin} holds {cause}.")
    state, wanted = _without_prefix(state, module.state_dict(), origin), module.state_dict()
    # A wrapper may hold a layer under several names, as DomainBed's algorithms do.
    seen = {_identity(value) for key, value in state.items() if key in wanted}
    for key in [key for key in state if key not in wanted]:
        identity = _identity(state[key])
        if identity in seen or _BESIDE.match(key):
            del state[key]
        seen.add(identity)
    for length, direction in _WEIGHT_NORMS:
        for stem in [key.removesuffix(length) for key in state if key.endswith(f".{length}")]:
            if stem + length not in wanted and stem + direction in state:
                g, v = state.pop(stem + length), state.pop(stem + direction)
                over = [axis for axis in range(v.ndim) if not g.ndim or g.shape[axis] == 1]
                state[f"{stem}weight"] = g * v / torch.linalg.vector_norm(v, dim=over, keepdim=True)
    return _with_head(state, module)


def refuse_several(entries: Sequence[str], origin: str) -> None:
    if entries[1:]:
        names = " and ".join(f"'{name.removesuffix('.')}'" for name in entries)
        raise ShiftlabError(
            f"{origin} holds the network twice, under {names}. Name the one that you mean with "
            "--entry (in a study, `entry`)."
        )


def _without_prefix(state: State, wanted: State, origin: str) -> State:
    counts = Counter(
        key[:start]
        for key in state
        for start in [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        if key[start:] in wanted
    )
    prefix = max(counts, key=counts.__getitem__, default="")
    shared = [key for key in wanted if prefix + key in state]
    twins = [
        other
        for other, count in counts.items()
        if count > len(wanted) / 2
        and any(
            other + k in state and not state[other + k].equal(state[prefix + k]) for k in shared
        )
    ]
    refuse_several([prefix, *(other for other in twins if other != prefix)], origin)
    bare = {key.removeprefix(prefix): value for key, value in state.items()}
    bare = {key if key in wanted else _WRAPPED.sub("", key): value for key, value in bare.items()}
    return bare if len(bare) == len(state) else dict(state)


def _identity(tensor: Tensor) -> tuple[int, torch.Size]:
    return tensor.data_ptr(), tensor.shape


def _with_head(state: State, module: nn.Module) -> State:
    """A lone linear layer under another name, as in `fc = Sequential(Dropout(), Linear())`."""
    wanted = module.state_dict()
    absent, extra = (
        {key.rpartition(".")[0] for key in ours if key not in theirs and "num_batches" not in key}
        for ours, theirs in ((wanted, state), (state, wanted))
    )
    if len(absent) != 1 or len(extra) != 1:
        return state
    (ours,), (theirs,) = absent, extra
    head, weight = module.get_submodule(ours), state.get(f"{theirs}.weight")
    if head is not guess_head(module) or weight is None or weight.ndim != 2:
        return state
    state = {k.replace(theirs, ours, 1) if k not in wanted else k: v for k, v in state.items()}
    no_bias = {f"{ours}.bias": weight.new_zeros(len(weight))} if f"{ours}.bias" in wanted else {}
    return no_bias | state
