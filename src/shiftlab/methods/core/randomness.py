"""The global random numbers of torch, NumPy and Python, seeded for one block only."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generator, which initialisers and dropout use, for one block only."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def all_seeded(seed: int, turn: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch, NumPy and Python for one block. Each `turn` of a seed has numbers of its own."""
    sequence = np.random.SeedSequence([seed, turn])
    turn_seed = int(sequence.generate_state(1)[0])
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(turn_seed)
    np.random.seed(turn_seed)
    try:
        with seeded(turn_seed, device):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
