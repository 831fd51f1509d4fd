"""A released name of `shiftlab.models.nets.architectures`, which users' programs import."""

from shiftlab.models.nets.architectures import OWN, build

__all__ = ["OWN", "build"]
