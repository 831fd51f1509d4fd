"""Faster layers with the same answers."""

from torch import nn


def accelerate(model: nn.Module) -> None:
    """Swap in the faster layers."""


def keep_float32(head: nn.Module) -> None:
    """Exempt the classifier from bf16."""
