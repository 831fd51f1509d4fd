"""What kind of processor this machine has."""

import platform

import torch


def name() -> str:
    known = None
    if hasattr(torch.cpu, "get_capabilities"):  # torch 2.9 lacks it
        known = torch.cpu.get_capabilities().get("cpu_name")
    return known or f"{platform.machine()} CPU"


def is_faster_with_onednn() -> bool:
    """Whether oneDNN multiplies large float32 matrices faster than torch's default, MKL.

    MKL makes full use of AVX-512 only on Intel's processors. There, and wherever AVX-512 is
    missing, oneDNN can be a third slower.
    """
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and not name().startswith("Intel")
