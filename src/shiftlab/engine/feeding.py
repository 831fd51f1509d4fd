"""Batches of images on a device. The next ones are read while this one is in use."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shiftlab.data.images import ImageSet, Indices

AHEAD = 2  # batches


class PixelBatch(NamedTuple):
    pixels: Tensor  # N×H×W×3 bytes
    labels: Tensor


def read_ahead(
    images: ImageSet, batches: Iterable[Indices], device: torch.device
) -> Iterator[PixelBatch]:
    """Yield each batch on the device, while a thread reads the next ones."""
    pending: deque[Future[PixelBatch]] = deque()

    def oldest() -> PixelBatch:
        batch = pending.popleft().result()
        return PixelBatch(
            batch.pixels.to(device, non_blocking=True),
            batch.labels.to(device, non_blocking=True),
        )

    with ThreadPoolExecutor(1) as reader:
        for rows in batches:
            pending.append(reader.submit(_read, images, rows, device))
            if len(pending) > AHEAD:
                yield oldest()
        while pending:
            yield oldest()


def _read(images: ImageSet, rows: Indices, device: torch.device) -> PixelBatch:
    array = np.require(images.read(rows), requirements=["C_CONTIGUOUS", "WRITEABLE"])
    pixels = torch.from_numpy(array)
    labels = torch.from_numpy(images.labels[rows])
    if device.type != "cuda":
        return PixelBatch(pixels, labels)
    # From pinned memory, a copy does not make the host wait for the GPU.
    with torch.cuda.device(device):
        return PixelBatch(pixels.pin_memory(), labels.pin_memory())
