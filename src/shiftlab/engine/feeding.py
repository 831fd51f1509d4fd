"""Batches of images on a device. The next ones are read while this one is in use."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from shiftlab.data.images import ImageSet, Indices

AHEAD = 2  # batches


def in_batches(order: Indices, size: int) -> list[Indices]:
    """The last one may be short."""
    return np.split(order, range(size, len(order), size))


def read_ahead(
    images: ImageSet, batches: Iterable[Indices], device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """The pixels and labels of each batch."""

    def read(rows: Indices) -> list[Tensor]:
        pixels = np.require(images.read(rows), requirements=["C", "W"])
        pair = [torch.from_numpy(pixels), torch.from_numpy(images.labels[rows])]
        if device.type != "cuda":
            return pair
        # From pinned memory, a copy does not make the host wait for the GPU.
        with torch.cuda.device(device):
            return [part.pin_memory() for part in pair]

    def oldest() -> tuple[Tensor, Tensor]:
        pixels, labels = (part.to(device, non_blocking=True) for part in pending.popleft().result())
        return pixels, labels

    pending: deque[Future[list[Tensor]]] = deque()
    with ThreadPoolExecutor(1) as reader:
        for rows in batches:
            pending.append(reader.submit(read, rows))
            if len(pending) > AHEAD:
                yield oldest()
        while pending:
            yield oldest()
