"""How worker processes are started. It imports no torch.

A notebook may have changed any class or function in its kernel, and no key would know. So under a
notebook all work runs in processes that share nothing with the kernel.
"""

import multiprocessing
import sys
from importlib import import_module
from typing import Any


def in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and ipython.get_ipython() is not None


def context(may_fork: bool) -> Any:
    """The multiprocessing context for new workers. A fork spares each the import of torch."""
    if sys.platform != "linux" or not may_fork:
        return multiprocessing.get_context("spawn")
    if not in_a_notebook():
        preload()
        return multiprocessing.get_context("fork")
    start_early()
    return multiprocessing.get_context("forkserver")


def preload() -> None:
    """Import what every worker would otherwise import by itself."""
    import_module("shiftlab.workers.computing")
    import_module("timm")


def start_early() -> None:
    """Start the clean process from which a notebook's workers are forked."""
    if sys.platform == "linux":
        from multiprocessing import forkserver

        forkserver.set_forkserver_preload(["shiftlab.workers.preloaded"])
        forkserver.ensure_running()
