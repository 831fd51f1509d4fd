"""What PyTorch says of this machine's GPUs, and the cure if it cannot use one."""

import math
import re
import shutil
import subprocess
from typing import NamedTuple

import torch

OLDEST_DRIVER = {"12": 525, "13": 580}  # by the major version of CUDA
_REINSTALL = (  # torchvision refuses to load beside a torch for another CUDA
    "install torch and torchvision together for CUDA 12.6, with `pip install --force-reinstall "
    "torch torchvision --index-url https://download.pytorch.org/whl/cu126`."
)
_UPGRADE = "install a newer torch and torchvision together."


class _Kernels(NamedTuple):
    """One of the architectures that torch was built for."""

    is_ptx: bool
    major: int
    minor: int

    def run_on(self, major: int, minor: int) -> bool:
        """A binary runs on the later cards of its generation, and PTX on all later cards."""
        is_later = (major, minor) >= (self.major, self.minor)
        return is_later and (self.is_ptx or major == self.major)


def driver() -> str | None:
    """The version of NVIDIA's driver, if this machine has one."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    versions = done.stdout.split()
    return versions[0] if versions and not done.returncode else None


def old_driver() -> str | None:
    if torch.cuda.is_available():
        return None
    cuda = str(torch.version.cuda)
    oldest = OLDEST_DRIVER.get(cuda.partition(".")[0], "of that generation")
    return (
        f"There is a GPU, but PyTorch cannot start it. Its build for CUDA {cuda} needs NVIDIA "
        f"driver {oldest} or newer, and this machine has {driver() or 'none that answers'}. "
        f"Upgrade the driver, or {_REINSTALL}"
    )


def unsupported_card() -> str | None:
    built = _built_kernels()
    for number in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(number)
        if built and not any(kernels.run_on(card.major, card.minor) for kernels in built):
            too_old = card.major <= min(kernels.major for kernels in built)
            return (
                f"This build of PyTorch, for CUDA {torch.version.cuda}, has no kernels for the "
                f"{card.name} (sm_{card.major}{card.minor}). Leave it out of CUDA_VISIBLE_DEVICES, "
                f"or {_REINSTALL if too_old else _UPGRADE}"
            )
    return None


def _built_kernels() -> list[_Kernels]:
    """torch names a binary as in `sm_80`, and PTX as in `compute_80`."""
    names = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return [_Kernels(form == "compute", int(major), int(minor)) for form, major, minor in names]


def least_memory() -> float:
    """The bytes of the smallest GPU. One that torch cannot start sets no limit."""
    if not torch.cuda.is_available():
        return math.inf
    gpus = range(torch.cuda.device_count())
    return min(torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus)
