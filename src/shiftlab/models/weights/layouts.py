"""The layouts in which training scripts save a network, brought to the network's own."""

import re
from collections import Counter

import torch
from torch import Tensor, nn

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.readout import guess_head

State = dict[str, Tensor]

_BESIDE = re.compile(r"(\w*(criterion|loss|metric)\w*)\.", re.I)  # no part of the network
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
    wanted = module.state_dict()
    state = {key: v for key, v in state.items() if key in wanted or not _BESIDE.match(key)}
    prefixes = Counter(
        key[:start]
        for key in state
        for start in [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        if key[start:] in wanted
    ).most_common(2)
    if len(prefixes) == 2 and prefixes[0][1] == prefixes[1][1] > len(wanted) / 2:
        raise ShiftlabError(
            f"{origin} holds the network twice, under '{prefixes[0][0]}' and '{prefixes[1][0]}'. "
            "Save the state_dict() of the one that you mean."
        )
    prefix = prefixes[0][0] if prefixes else ""
    if len(bare := {key.removeprefix(prefix): v for key, v in state.items()}) == len(state):
        state = bare
    for length, direction in _WEIGHT_NORMS:
        for stem in [key.removesuffix(length) for key in state if key.endswith(f".{length}")]:
            if stem + length not in wanted and stem + direction in state:
                g, v = state.pop(stem + length), state.pop(stem + direction)
                over = [axis for axis in range(v.ndim) if not g.ndim or g.shape[axis] == 1]
                state[f"{stem}weight"] = g * v / torch.linalg.vector_norm(v, dim=over, keepdim=True)
    return _with_head(state, module)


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
