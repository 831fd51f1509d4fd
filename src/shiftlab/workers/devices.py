"""Which kind of device to use, and setting a process up for it.

On a machine without a GPU, only `prepare` imports torch, so that a plan need not wait for it.
"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from shiftlab.errors import ShiftlabError
from shiftlab.workers.allocator import keep_some_freed_memory

if TYPE_CHECKING:
    import torch

# Linux reaches a GPU through one of these: NVIDIA's driver, AMD's, or that of Windows under WSL.
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/nvmap", "/dev/kfd", "/dev/dxg")


def cpu_count() -> int:
    """The cores that this process may use, within any container's quota."""
    import joblib

    return joblib.cpu_count()


def gpu_count() -> int:
    has_driver = any(Path(file).exists() for file in _GPU_DEVICE_FILES)
    if sys.platform == "linux" and not has_driver and "torch" not in sys.modules:
        return 0
    import torch

    return torch.cuda.device_count()


def choose(device: str) -> str:
    """`cpu` or `cuda`. A GPU that torch can count but cannot use is never passed over silently."""
    if device == "cpu" or (device == "auto" and not gpu_count()):
        return "cpu"
    if not gpu_count():
        raise ShiftlabError("compute.device: PyTorch sees no GPU here. Set it to auto or cpu.")
    from shiftlab.workers import cuda

    if fault := cuda.old_driver() or cuda.unsupported_card():
        raise ShiftlabError(f"{fault} To use the CPU, set CUDA_VISIBLE_DEVICES to nothing.")
    return "cuda"


def prepare(
    kind: str, gpu: int | None, threads: int, deterministic: bool = False
) -> "torch.device":
    """Set this process up to give the same numbers as any other worker. It keeps to its GPU."""
    import torch

    torch.set_num_threads(threads)
    if kind == "cpu":
        keep_some_freed_memory()
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True
    if deterministic:  # attention's backward pass above all
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(deterministic)
    if gpu is not None:
        torch.cuda.set_device(gpu % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())
