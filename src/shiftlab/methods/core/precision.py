"""Which number format the network's matrix products use."""

from typing import Literal

import torch

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.schema import fold


def resolve(precision: str, device: torch.device | str) -> Literal["fp32", "bf16"]:
    """`auto` is bf16 where `device` has instructions for it, and fp32 elsewhere."""
    name = fold(precision)
    if name not in (known := ("fp32", "bf16", "auto")):
        raise ShiftlabError(f"There is no precision '{precision}'. {suggest(str(name), known)}")
    if name == "auto":
        return "bf16" if has_bf16(torch.device(device)) else "fp32"
    return name


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
