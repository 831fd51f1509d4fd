"""The manifest of a data set: a small record of it, which DVC tracks in place of its images."""

from typing import Any, NotRequired, TypedDict

FORMAT = 1


class DataManifest(TypedDict):
    """What a set held when it was prepared. It has no paths, so it is true on every machine."""

    format: int
    name: str
    splits: dict[str, int]  # the number of images in each
    spec: dict[str, Any]  # the keys of its specification that decide the images
    files: dict[str, str]  # the digest of each file or folder that is read
    verified: NotRequired[bool]  # of a published set: whether a checksum vouches for its files
    base: NotRequired["DataManifest"]  # of a derived set: the set that it is made from
