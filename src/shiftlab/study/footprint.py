"""The device memory, arithmetic and cache that runs need, worked out without running them."""

import json
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.parameters import select
from shiftlab.methods.core.readout import guess_head
from shiftlab.models.nets.architectures import build
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights.pretrained import new_card
from shiftlab.store.workers import SMALL_ON_A_GPU, cpu_workers
from shiftlab.study.study import Study

GIB = 2**30
LARGE = 50_000_000  # parameters; a smaller model fits any GPU
COPIES = 3  # of the weights: as loaded, as adapted, and for a reset
LARGEST_IMAGE = 224 * 224 * 3  # bytes, as cached
_IMAGES = 2


@dataclass(frozen=True)
class Footprint:
    weights: int  # bytes, with the gradients and momentum of those that adapt
    activations: int  # bytes for each image, in float32
    operations: int  # of a forward pass, for each image


def estimate(spec: ModelSpec, modulate: Iterable[str] = ("none",)) -> Footprint:
    options = json.dumps(new_card(spec, 0)["options"], sort_keys=True)
    return _footprint(spec.architecture, options, spec.size, tuple(modulate))


def needed(study: Study, run: Run) -> float:
    """GiB for one step of the run."""
    size = estimate(study.models.spec(run.model), run.settings.get("modulate", ["none"]))
    share = 0.5 if run.settings["precision"] == "bf16" else 1
    return (size.weights + share * size.activations * run.stream.batch_size) / GIB


def heaviest(study: Study, runs: Iterable[Run]) -> list[Run]:
    """For each set of adapted parameters, the run with the largest model and batch."""

    def bulk(run: Run) -> int:
        return (study.models.spec(run.model).parameters or 0) * run.stream.batch_size

    distinct = {(run.model, run.settings_json, run.stream.batch_size): run for run in runs}
    ordered = sorted(distinct.values(), key=bulk)
    return list({repr(run.settings.get("modulate")): run for run in ordered}.values())


def demands(study: Study) -> dict[str, float]:
    """GiB for the heaviest runs on large models, the largest first."""
    runs = study.all_runs()
    large = (run for run in runs if (study.models.spec(run.model).parameters or 0) >= LARGE)
    found = {
        f"{' + '.join(run.settings['modulate'])} of {run.model}, in batches of "
        f"{run.stream.batch_size}": needed(study, run)
        for run in heaviest(study, large)
        if "modulate" in run.settings
    }
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))


def warnings(study: Study) -> Iterator[str]:
    if study.params.compute.device == "cpu" or not torch.cuda.is_available():
        return
    gpus = range(torch.cuda.device_count())
    room = min(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus) / GIB
    for what, size in demands(study).items():
        if size > 0.9 * room:
            yield (
                f"Adapting {what} takes about {size:.1f} GiB, and a GPU here has {room:.1f}. Those "
                "runs may fall back on activation checkpointing, which takes a third longer."
            )


def cache_bytes(study: Study, runs: Collection[Run]) -> int:
    """What the decoded targets take: up to the cache's capacity, or what the workers hold open."""
    compute, streams = study.params.compute, set()
    sizes: dict[tuple[Any, ...], int] = {}
    for model, stream in {(run.model, run.stream) for run in runs}:
        parts = frozenset((*read, stream.images) for read in stream.passes)
        each = min(3 * study.models.spec(model).size ** 2, LARGEST_IMAGE)
        sizes |= {part: (stream.images or study.data.count(part[0]) or 0) * each for part in parts}
        streams.add(parts)
    gpus = 0 if compute.device == "cpu" else torch.cuda.device_count()
    small = any((study.models.spec(run.model).parameters or 0) < LARGE for run in runs)
    on_gpus = gpus * SMALL_ON_A_GPU if small else gpus
    workers = compute.workers or on_gpus or cpu_workers(compute.threads)
    largest = sorted(streams, key=lambda parts: -sum(sizes[part] for part in parts))
    held = set().union(*largest[: 2 * workers if gpus else workers])  # a GPU's next one is ready
    return max(int(min(sum(sizes.values()), compute.cache_gb * 1e9)), sum(sizes[p] for p in held))


@cache
def _footprint(architecture: str, options: str, size: int, modulate: tuple[str, ...]) -> Footprint:
    with torch.device("meta"):
        model = build(architecture, 1000, **json.loads(options)).eval().requires_grad_(False)
    try:
        adapted = list(select(model, modulate, guess_head(model)).values())
    except ShiftlabError:  # the run itself will say so
        adapted = []
    for parameter in adapted:
        parameter.requires_grad_()
    kept: dict[int, int] = {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if storage._cdata not in own:
            kept[storage._cdata] = storage.nbytes()
        return tensor

    own = {parameter.untyped_storage()._cdata for parameter in model.parameters()}
    with (
        _FusedAttention(),
        FlopCounterMode(display=False) as counter,
        torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor),
    ):
        model(torch.empty(_IMAGES, 3, size, size, device="meta"))
    weights = sum(p.nbytes for p in [*model.parameters()] * COPIES + adapted * 2)
    return Footprint(weights, sum(kept.values()) // _IMAGES, counter.get_total_flops() // _IMAGES)


class _FusedAttention(TorchFunctionMode):
    """A real device's attention keeps its inputs and its output, but no matrix of scores."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.scaled_dot_product_attention:
            return _Attention.apply(*args[:3])
        return func(*args, **kwargs or {})


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        out = (q @ k.mT @ v).transpose(1, 2).contiguous().transpose(1, 2)
        ctx.save_for_backward(q, k, v, out)
        return out
