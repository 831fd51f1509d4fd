"""Which kind of device to use, and setting a process up for it."""

import os
import shutil
import subprocess

import torch

from shiftlab.errors import ShiftlabError

OLDEST_DRIVER = {"12": 525, "13": 580}  # by the major version of CUDA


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
    if not torch.cuda.is_available():
        cuda = str(torch.version.cuda)
        raise ShiftlabError(
            f"There is a GPU, but PyTorch cannot start it. Its build for CUDA {cuda} needs NVIDIA "
            f"driver {OLDEST_DRIVER.get(cuda.partition('.')[0], 'of that generation')} or newer, "
            f"and this machine has {driver() or 'none that answers'}. Upgrade the driver, or "
            f"install torch {torch.__version__.partition('+')[0]} for an older CUDA. To use the "
            "CPU, set CUDA_VISIBLE_DEVICES to nothing."
        )
    return "cuda"


def prepare(kind: str, number: int, threads: int, deterministic: bool = False) -> torch.device:
    """Set this process up to give the same numbers as any other worker."""
    torch.set_num_threads(threads)
    if kind == "cpu":
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True
    if deterministic:  # attention's backward pass above all
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(deterministic)
    device = torch.device("cuda", number % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device
