"""A setting of the allocator that suits large batches on a CPU."""

import ctypes
import platform

# The options of mallopt, as malloc.h numbers them.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def keep_freed_memory() -> None:
    """Have this process reuse the memory of its tensors, however large they are.

    glibc hands a large tensor's memory back to the system, which zeroes it again for the next.
    For a batch of photographs, that takes a fifth of the time.
    """
    library, _ = platform.libc_ver()
    if library == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)  # every block comes from the heap
        libc.mallopt(_M_TRIM_THRESHOLD, -1)  # which never shrinks
