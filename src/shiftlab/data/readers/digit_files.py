"""SVHN, MNIST, MNIST-M and USPS. Each has its own format, and its own way to write a zero.

MNIST and MNIST-M keep their 28 px, so that they are resized only once, to the model's size.
Each reader imports its library when it opens a file, since planning a study opens none.
"""

import gzip
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shiftlab.data.images import ImageSet
from shiftlab.data.readers.fetched import FetchedProvider, LooseFiles, decoding
from shiftlab.data.readers.small import DIGITS, array_set


class Svhn(LooseFiles):
    FOLDERS = ("SVHN",)

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        from scipy.io import loadmat

        path = self.get(f"{split}_32x32.mat")
        with decoding(path):
            arrays = loadmat(path)
            images = np.moveaxis(arrays["X"], 3, 0)  # the file has the axis of the images last
            labels = arrays["y"].ravel() % 10  # the digit zero has label 10
            return array_set(images, labels, DIGITS)


class Mnist(LooseFiles):
    FOLDERS = ("MNIST", "MNIST/raw", "raw")

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        stem = "train" if split == "train" else "t10k"
        values = _read_idx(self.get(f"{stem}-images-idx3-ubyte.gz"), header_bytes=16)
        labels_path = self.get(f"{stem}-labels-idx1-ubyte.gz")
        labels = _read_idx(labels_path, header_bytes=8)
        with decoding(labels_path):
            images = values.reshape(len(labels), 28, 28)
        return array_set(images, labels, DIGITS, side=None)


def _read_idx(path: Path, header_bytes: int) -> NDArray[np.uint8]:
    with decoding(path):
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


class MnistM(FetchedProvider):
    FOLDERS = ("MNISTM/processed", "MNISTM/raw")

    def needs(self) -> dict[str, list[str]]:
        return {f"mnist_m_{split}.pt.tar.gz": [f"mnist_m_{split}.pt"] for split in self.splits}

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        import torch

        path = self.get(f"mnist_m_{split}.pt")
        with decoding(path):
            images, labels = torch.load(path, map_location="cpu", weights_only=True)
            if images.dtype != torch.uint8 or images.shape != (len(labels), 28, 28, 3):
                raise ValueError(f"found {images.dtype} of shape {tuple(images.shape)}")
            return array_set(images.numpy(), labels.numpy(), DIGITS, side=None)


class Usps(LooseFiles):
    FOLDERS = ("USPS",)

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        from sklearn.datasets import load_svmlight_file

        path = self.get("usps.bz2" if split == "train" else "usps.t.bz2")
        with decoding(path):
            values, labels = load_svmlight_file(
                path, n_features=16 * 16, dtype=np.float32, zero_based=False
            )
        # Values run from -1 to 1, and a label is the digit plus one.
        grey_levels = (values.toarray() + 1) / 2 * 255
        images = grey_levels.astype(np.uint8).reshape(-1, 16, 16)
        return array_set(images, labels - 1, DIGITS)
