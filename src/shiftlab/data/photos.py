"""The earlier home of `read_photo`."""

from shiftlab.data.folders.photos import read_photo

__all__ = ["read_photo"]
