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
    """Inside, a GPU's float32 products and convolutions use TF32 only if `precision` is tf32.

    Left alone, torch uses it for convolutions and not for products.
    """
    if device.type == "cpu":
        yield
        return
    matmul: Any = torch.backends.cuda.matmul
    cudnn: Any = torch.backends.cudnn
    # torch has two sets of switches, and refuses to read the older one once they disagree.
    before = [each.fp32_precision for each in (matmul, cudnn.conv, cudnn.rnn)]
    matmul.allow_tf32 = cudnn.allow_tf32 = precision == "tf32"
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32 = before[0] == "tf32", before[1] == "tf32"
        matmul.fp32_precision, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before
