"""Which number format the network's matrix products use."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import torch

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.schema import PRECISIONS, fold


def resolve(precision: str, device: torch.device | str) -> str:
    """`fp32`, `tf32` or `bf16`. `tf32` and `auto` are fp32 on a device that has no better."""
    name, device = fold(precision), torch.device(device)
    if name not in PRECISIONS:
        raise ShiftlabError(
            f"There is no precision '{precision}'. {suggest(str(name), PRECISIONS)}"
        )
    if name == "auto":
        return "bf16" if has_bf16(device) else "fp32"
    if name == "tf32" and not (device.type == "cuda" and has_bf16(device)):  # both came with Ampere
        return "fp32"
    return name


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def arithmetic(precision: str, device: torch.device) -> Iterator[None]:
    """Inside, float32 products and convolutions are exact, unless `precision` is tf32.

    Left alone, torch uses TF32 for a GPU's convolutions, and whatever the caller chose elsewhere.
    """
    backends: Any = torch.backends
    on_cpu = [backends.mkldnn.matmul, backends.mkldnn.conv]
    on_gpu = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    before = [(switch, switch.fp32_precision) for switch in (*on_cpu, *on_gpu)]
    try:
        with nullcontext() if device.type == "cpu" else _older_switches(precision == "tf32"):
            for switch in on_cpu if device.type == "cpu" else on_gpu:
                switch.fp32_precision = "tf32" if precision == "tf32" else "ieee"
            yield
    finally:
        for switch, value in before:
            switch.fp32_precision = "none"  # one that inherited its value goes on inheriting
            if switch.fp32_precision != value:
                switch.fp32_precision = value


@contextmanager
def _older_switches(tf32: bool) -> Iterator[None]:
    """`torch.compile` reads these, and reading one raises while it disagrees with the newer ones.
    So if it raises here, the caller set only the newer ones, and it still has its default."""
    matmul = "highest"
    convolutions = True
    with suppress(RuntimeError):
        matmul = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        convolutions = torch.backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    torch.backends.cudnn.allow_tf32 = tf32
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        torch.backends.cudnn.allow_tf32 = convolutions
