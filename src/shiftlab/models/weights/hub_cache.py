"""Where files from Hugging Face lie on this machine.

The cache's documented layout is read here, because every plan asks what is present, and
huggingface_hub is slow to import.
"""

import os
from pathlib import Path

WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")  # the first is preferred


def folder(root: Path) -> Path:
    """The cache that shiftlab downloads into, within its folder of downloads."""
    return root / "weights" / "hub"


def default_folder() -> Path:
    """The cache that the user's other programs share."""
    user_cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    home = os.environ.get("HF_HOME", f"{user_cache}/huggingface")
    cache = os.environ.get("HUGGINGFACE_HUB_CACHE", f"{home}/hub")
    cache = os.environ.get("HF_HUB_CACHE", cache)
    return Path(os.path.expandvars(cache)).expanduser()


def find(repository: str, root: Path) -> Path | None:
    """The repository's weights file, if either cache has that of its main branch."""
    for cache in (folder(root), default_folder()):
        home = cache / f"models--{repository.replace('/', '--')}"
        branch = home / "refs" / "main"
        if not branch.is_file():
            continue
        snapshot = home / "snapshots" / branch.read_text()
        for name in WEIGHTS_FILES:
            if (snapshot / name).is_file():
                return snapshot / name
    return None
