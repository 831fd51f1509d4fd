"""Which number format the network's matrix products use."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.schema import PRECISIONS, fold


def resolve(precision: str, device: torch.device | str) -> str:
    """`fp32`, `tf32` or `bf16`. `tf32` and `auto` are fp32 on a device that has no better."""
    name = fold(precision)
    device = torch.device(device)
    if name not in PRECISIONS:
        raise ShiftlabError(
            f"There is no precision '{precision}'. {suggest(str(name), PRECISIONS)}"
        )
    if name == "auto":
        return "bf16" if has_bf16(device) else "fp32"
    if name == "tf32" and not _has_tf32(device):
        return "fp32"
    return name


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _has_tf32(device: torch.device) -> bool:
    return device.type == "cuda" and has_bf16(device)  # both came with Ampere


@contextmanager
def own_modes() -> Iterator[None]:
    """Set aside the caller's `no_grad`, `inference_mode` and `autocast`."""
    gpu_autocast = torch.is_autocast_enabled("cuda")
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        if gpu_autocast:
            stack.enter_context(torch.autocast("cuda", enabled=False))
        yield


@contextmanager
def arithmetic(precision: str, device: torch.device) -> Iterator[None]:
    """Inside, float32 products and convolutions are exact, unless `precision` is tf32.

    Left alone, torch uses TF32 for a GPU's convolutions, and whatever the caller chose elsewhere.
    """
    backends: Any = torch.backends
    cpu_switches = [backends.mkldnn.matmul, backends.mkldnn.conv]
    gpu_switches = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    callers_values = [(switch, switch.fp32_precision) for switch in cpu_switches + gpu_switches]
    tf32 = precision == "tf32"
    try:
        with ExitStack() as stack:
            if device.type == "cpu":
                switches = cpu_switches
            else:
                switches = gpu_switches
                stack.enter_context(_older_switches(tf32))
            for switch in switches:
                switch.fp32_precision = "tf32" if tf32 else "ieee"
            yield
    finally:
        for switch, value in callers_values:
            switch.fp32_precision = "none"  # a switch that inherited its value goes on inheriting
            if switch.fp32_precision != value:
                switch.fp32_precision = value


@contextmanager
def _older_switches(tf32: bool) -> Iterator[None]:
    """Set torch's older switches for TF32 as well, since `torch.compile` reads those.

    Reading an older switch raises an error while it disagrees with the newer ones. In that case the
    caller set only the newer ones, so the older switch still has its default.
    """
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
