"""Settings of the allocator that suit large batches on a CPU.

glibc hands a large tensor's memory back to the system, which zeroes it again for the next. That
can take a third of a step's time.
"""

import ctypes
import platform

# The options of mallopt, as malloc.h numbers them.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4


def keep_some_freed_memory() -> None:
    """Have this process reuse up to 1 GiB of freed memory, which suits one of many workers."""
    _mallopt(_M_TRIM_THRESHOLD, 2**30)
    _mallopt(_M_MMAP_THRESHOLD, 2**25)  # the most that it allows


def keep_all_freed_memory() -> None:
    """Have this process reuse the memory of its tensors, however large they are."""
    _mallopt(_M_MMAP_MAX, 0)  # every block comes from the heap
    _mallopt(_M_TRIM_THRESHOLD, -1)  # which never shrinks


def _mallopt(option: int, value: int) -> None:
    library, _ = platform.libc_ver()
    if library == "glibc":
        ctypes.CDLL(None).mallopt(option, value)
