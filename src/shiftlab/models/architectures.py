"""A released name of `shiftlab.models.nets.architectures`, which users' programs import."""

from shiftlab.models.nets.architectures import build

__all__ = ["build"]
