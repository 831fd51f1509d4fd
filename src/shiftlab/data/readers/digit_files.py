"""SVHN, MNIST, MNIST-M and USPS. Each has its own format, and its own way to write a zero.

MNIST and MNIST-M keep their 28 px, so that they are resized only once, to the model's size.
"""

import gzip

import numpy as np

from shiftlab.data.images import ImageSet
from shiftlab.data.readers.fetched import FetchedProvider, LooseFiles, decoding
from shiftlab.data.readers.small import DIGITS, array_set


class Svhn(LooseFiles):
    FOLDERS = ("SVHN",)

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        from scipy.io import loadmat

        with decoding(path := self.get(f"{split}_32x32.mat")):
            arrays = loadmat(path)
            # The sample axis is last, and the digit zero has label 10.
            return array_set(np.moveaxis(arrays["X"], 3, 0), arrays["y"].ravel() % 10, DIGITS)


class Mnist(LooseFiles):
    FOLDERS = ("MNIST", "MNIST/raw", "raw")

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        stem = "train" if split == "train" else "t10k"
        with decoding(path := self.get(f"{stem}-images-idx3-ubyte.gz")):
            images = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
        with decoding(path := self.get(f"{stem}-labels-idx1-ubyte.gz")):
            labels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=8)
            return array_set(images.reshape(len(labels), 28, 28), labels, DIGITS, side=None)


class MnistM(FetchedProvider):
    FOLDERS = ("MNISTM/processed", "MNISTM/raw")

    def needs(self) -> dict[str, list[str]]:
        return {f"mnist_m_{split}.pt.tar.gz": [f"mnist_m_{split}.pt"] for split in self.splits}

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        import torch

        with decoding(path := self.get(f"mnist_m_{split}.pt")):
            images, labels = torch.load(path, map_location="cpu", weights_only=True)
            if images.dtype != torch.uint8 or images.shape != (len(labels), 28, 28, 3):
                raise ValueError(f"found {images.dtype} of shape {tuple(images.shape)}")
            return array_set(images.numpy(), labels.numpy(), DIGITS, side=None)


class Usps(LooseFiles):
    FOLDERS = ("USPS",)

    def open(self, split: str, corruption: str, severity: int) -> ImageSet:
        from sklearn.datasets import load_svmlight_file

        with decoding(path := self.get("usps.bz2" if split == "train" else "usps.t.bz2")):
            values, labels = load_svmlight_file(
                path, n_features=256, dtype=np.float32, zero_based=False
            )
        # Values run from -1 to 1, and a label is the digit plus one.
        images = ((values.toarray() + 1) / 2 * 255).astype(np.uint8)
        return array_set(images.reshape(-1, 16, 16), labels - 1, DIGITS)
