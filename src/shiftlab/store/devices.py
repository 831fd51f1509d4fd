"""Which kind of device to use, and setting a process up for it."""

import ctypes
import os
import platform
import re
import shutil
import subprocess

import torch

from shiftlab.errors import ShiftlabError

OLDEST_DRIVER = {"12": 525, "13": 580}  # by the major version of CUDA
_REINSTALL = (  # torchvision refuses to load beside a torch for another CUDA
    "install torch and torchvision together for CUDA 12.6, with `pip install --force-reinstall "
    "torch torchvision --index-url https://download.pytorch.org/whl/cu126`."
)


def driver() -> str | None:
    """The version of NVIDIA's driver, if this machine has one."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return done.stdout.split()[0] if done.stdout.strip() and not done.returncode else None


def choose(device: str) -> str:
    """`cpu` or `cuda`. A GPU that torch can count but cannot use is never passed over silently."""
    if device == "cpu" or (device == "auto" and not torch.cuda.device_count()):
        return "cpu"
    if not torch.cuda.device_count():
        raise ShiftlabError("compute.device: PyTorch sees no GPU here. Set it to auto or cpu.")
    if fault := _old_driver() or _unsupported_card():
        raise ShiftlabError(f"{fault} To use the CPU, set CUDA_VISIBLE_DEVICES to nothing.")
    return "cuda"


def _old_driver() -> str | None:
    if torch.cuda.is_available():
        return None
    cuda = str(torch.version.cuda)
    return (
        f"There is a GPU, but PyTorch cannot start it. Its build for CUDA {cuda} needs NVIDIA "
        f"driver {OLDEST_DRIVER.get(cuda.partition('.')[0], 'of that generation')} or newer, and "
        f"this machine has {driver() or 'none that answers'}. Upgrade the driver, or {_REINSTALL}"
    )


def _unsupported_card() -> str | None:
    """A binary (`sm_80`) runs on later cards of its generation, and PTX (`compute_80`) on all."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for card in map(torch.cuda.get_device_properties, range(torch.cuda.device_count())):
        if built and not any(
            (int(major), int(minor)) <= (card.major, card.minor)
            and (form == "compute" or int(major) == card.major)
            for form, major, minor in built
        ):
            too_old = card.major <= min(int(major) for _, major, _ in built)
            return (
                f"This build of PyTorch, for CUDA {torch.version.cuda}, has no kernels for the "
                f"{card.name} (sm_{card.major}{card.minor}). Leave it out of CUDA_VISIBLE_DEVICES, "
                f"or {_REINSTALL if too_old else 'install a newer torch and torchvision together.'}"
            )
    return None


def prepare(kind: str, gpu: int | None, threads: int, deterministic: bool = False) -> torch.device:
    """Set this process up to give the same numbers as any other worker. It keeps to its GPU."""
    torch.set_num_threads(threads)
    if kind == "cpu":
        _keep_freed_memory()
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True
    if deterministic:  # attention's backward pass above all
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(deterministic)
    if gpu is not None:
        torch.cuda.set_device(gpu % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


def _keep_freed_memory() -> None:
    """glibc hands a large tensor's memory back to the system, and has it zeroed again for the
    next. That can take a third of a step's time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # as malloc.h numbers them
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**30)
        libc.mallopt(mmap_threshold, 2**25)  # the most that it allows
