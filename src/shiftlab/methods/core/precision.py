"""Which number format the network's matrix products use."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    Its older switches, such as `allow_tf32`, stay untouched: writing them overwrites these.
    """
    backends: Any = torch.backends
    switches = (
        (backends.mkldnn.matmul, backends.mkldnn.conv)
        if device.type == "cpu"
        else (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)
    )
    before = [(switch, switch.fp32_precision) for switch in switches]
    for switch in switches:
        switch.fp32_precision = "tf32" if precision == "tf32" else "ieee"
    try:
        yield
    finally:
        for switch, value in before:
            switch.fp32_precision = "none"  # one that inherited its value goes on inheriting
            if switch.fp32_precision != value:
                switch.fp32_precision = value
