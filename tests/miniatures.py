"""Miniatures of the eleven published sets, in their makers' file formats."""

import bz2
import gzip
import hashlib
import io
import tarfile
import zipfile
from functools import cache
from itertools import product
from pathlib import PurePosixPath

import numpy as np
from PIL import Image
from scipy.io import savemat

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.data.readers.imagenet_classes import robustbench_files

COUNTS = {"train": 40, "test": 20}  # of every set of small images
SEVERITIES = range(1, 6)


def wnid_of(path):
    return PurePosixPath(path).parent.name


def file_name_of(path):
    return PurePosixPath(path).name


# The photographs, as `<wnid>/<file name>`. There are four classes.
ROBUSTBENCH_PATHS = robustbench_files()[:4]
WNIDS = sorted(wnid_of(path) for path in ROBUSTBENCH_PATHS)
_UNLISTED_PATHS = [f"{wnid}/ILSVRC2012_val_{k:08d}.JPEG" for k, wnid in enumerate(WNIDS, start=1)]
VAL_PATHS = sorted([*ROBUSTBENCH_PATHS, *_UNLISTED_PATHS])
TRAIN_PATHS = [f"{wnid}/{wnid}_{k}.JPEG" for wnid in WNIDS for k in range(3)]
SKETCH_PATHS = [f"{wnid}/sketch_{k}.JPEG" for wnid in WNIDS for k in range(2)]

DEVKIT = "ILSVRC2012_devkit_t12.tar.gz"
_IMAGENET_C_ARCHIVES = {
    "noise.tar": CORRUPTIONS[:3],
    "blur.tar": CORRUPTIONS[3:7],
    "weather.tar": CORRUPTIONS[7:11],
    "digital.tar": CORRUPTIONS[11:],
}


@cache
def published_files():
    """The bytes of every file, by set and name. They are the same in every process."""
    return {
        "cifar10": _cifar10(),
        "cifar100": _cifar100(),
        "cifar10_c": _cifar_c(10),
        "cifar100_c": _cifar_c(100),
        "svhn": _svhn(),
        "mnist": _mnist(),
        "mnist_m": _mnist_m(),
        "usps": _usps(),
        "imagenet": _imagenet(),
        "imagenet_c": _imagenet_c(),
        "imagenet_sketch": _imagenet_sketch(),
    }


# What the sets hold


def labels(split, classes=10):
    """Every digit occurs. Among a hundred classes, so do the first and the last."""
    first = 1 if split == "test" else 0
    digits = (first + 3 * np.arange(COUNTS[split])) % 10
    return digits * (classes - 1) // 9


def pixels(split, side=32, grey=False):
    """Noise, brighter for a higher label, so that a model has something to learn."""
    count = COUNTS[split]
    shape = (count, side, side) if grey else (count, side, side, 3)
    images = np.random.default_rng(count).integers(64, size=shape)
    for image, label in zip(images, labels(split), strict=True):
        image += 20 * label
    return images.astype(np.uint8)


def cifar_rows(split):
    """Each image as CIFAR stores it, with its red, green and blue planes end to end."""
    return pixels(split).transpose(0, 3, 1, 2).reshape(-1, 3 * 32 * 32)


def corrupted_pixels(corruption, severity):
    """The test images, brightened by an amount that depends on the corruption and severity."""
    return pixels("test") + np.uint8(CORRUPTIONS.index(corruption) // 3 + severity)


def photo(path, size=(96, 72), green=0):
    """A JPEG whose red tells its class and whose blue is its own, with a dark band on top."""
    width, height = size
    red = 40 + 50 * WNIDS.index(wnid_of(path))
    blue = hashlib.md5(path.encode()).digest()[0]
    image = np.full((height, width, 3), (red, green, blue), np.uint8)
    image[: height // 8] //= 2
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=85)
    return file.getvalue()


def corrupted_photo(path, corruption, severity):
    """A JPEG of ImageNet-C's size, whose green tells the corruption and severity."""
    condition = 5 * CORRUPTIONS.index(corruption) + severity
    return photo(path, (224, 224), green=3 * condition)


# Their files


def _cifar_records(split, *label_columns):
    return np.column_stack([*label_columns, cifar_rows(split)]).astype(np.uint8)


def _cifar10():
    members = {}
    train_batches = np.split(_cifar_records("train", labels("train")), 5)
    for number, batch in enumerate(train_batches, start=1):
        members[f"cifar-10-batches-bin/data_batch_{number}.bin"] = batch.tobytes()
    test_batch = _cifar_records("test", labels("test"))
    members["cifar-10-batches-bin/test_batch.bin"] = test_batch.tobytes()
    return {"cifar-10-binary.tar.gz": tar(members, compress=True)}


def _cifar100():
    members = {}
    for split in COUNTS:
        superclasses = labels(split)
        records = _cifar_records(split, superclasses, labels(split, 100))
        members[f"cifar-100-binary/{split}.bin"] = records.tobytes()
    return {"cifar-100-binary.tar.gz": tar(members, compress=True)}


def _cifar_c(classes):
    folder = f"CIFAR-{classes}-C"
    members = {}
    for corruption in CORRUPTIONS:
        by_severity = [corrupted_pixels(corruption, severity) for severity in SEVERITIES]
        members[f"{folder}/{corruption}.npy"] = _npy(np.concatenate(by_severity))
    all_labels = np.tile(labels("test", classes), len(SEVERITIES))
    members[f"{folder}/labels.npy"] = _npy(all_labels.astype(np.uint8))
    return {f"{folder}.tar": tar(members)}


def _svhn():
    files = {}
    for split in COUNTS:
        digits = labels(split)
        ten_for_zero = np.where(digits == 0, 10, digits).astype(np.uint8)
        images_last = pixels(split).transpose(1, 2, 3, 0)
        files[f"{split}_32x32.mat"] = _mat(X=images_last, y=ten_for_zero[:, None])
    return files


def _mnist():
    files = {}
    for split, stem in {"train": "train", "test": "t10k"}.items():
        files[f"{stem}-images-idx3-ubyte.gz"] = _gzip(_idx(pixels(split, 28, grey=True)))
        files[f"{stem}-labels-idx1-ubyte.gz"] = _gzip(_idx(labels(split)))
    return files


def _mnist_m():
    import torch

    files = {}
    for split in COUNTS:
        file = io.BytesIO()
        torch.save((torch.tensor(pixels(split, 28)), torch.tensor(labels(split))), file)
        name = f"mnist_m_{split}.pt"
        files[f"{name}.tar.gz"] = tar({name: file.getvalue()}, compress=True)
    return files


def _usps():
    """LIBSVM's text: the digit plus one, and then numbered values from -1 to 1."""
    files = {}
    for split, name in {"train": "usps.bz2", "test": "usps.t.bz2"}.items():
        lines = []
        for digit, image in zip(labels(split), pixels(split, 16, grey=True), strict=True):
            values = (image.ravel() + 0.5) / 127.5 - 1
            features = [f"{number}:{value:.6f}" for number, value in enumerate(values, start=1)]
            lines.append(f"{digit + 1} {' '.join(features)} \n")
        files[name] = bz2.compress("".join(lines).encode())
    return files


def _imagenet():
    class_archives = {}
    for wnid in WNIDS:
        paths = [path for path in TRAIN_PATHS if wnid_of(path) == wnid]
        class_archives[f"{wnid}.tar"] = _flat_tar_of_photos(paths)
    return {
        "ILSVRC2012_img_train.tar": tar(class_archives),
        "ILSVRC2012_img_val.tar": _flat_tar_of_photos(VAL_PATHS),
        DEVKIT: _devkit(),
    }


def _flat_tar_of_photos(paths):
    return tar({file_name_of(path): photo(path) for path in paths})


def _devkit():
    """The devkit has ids of its own for the classes, which are not in the classes' order."""
    ids = {wnid: number for number, wnid in enumerate(reversed(WNIDS), start=1)}
    fields = [("ILSVRC2012_ID", "O"), ("WNID", "O"), ("words", "O"), ("num_children", "O")]
    synsets = [(number, wnid, "a class", 0) for wnid, number in ids.items()]
    synsets.append((1001, "n00001740", "entity", 2))

    truth = ["1"] * 50_000
    for path in VAL_PATHS:
        image_number = int(PurePosixPath(path).stem.removeprefix("ILSVRC2012_val_"))
        truth[image_number - 1] = str(ids[wnid_of(path)])

    folder = "ILSVRC2012_devkit_t12/data"
    members = {
        f"{folder}/meta.mat": _mat(synsets=np.array(synsets, fields)[:, None]),
        f"{folder}/ILSVRC2012_validation_ground_truth.txt": "\n".join(truth).encode(),
    }
    return tar(members, compress=True)


def _imagenet_c():
    files = {}
    for archive, corruptions in _IMAGENET_C_ARCHIVES.items():
        members = {}
        for corruption, severity, path in product(corruptions, SEVERITIES, VAL_PATHS):
            members[f"{corruption}/{severity}/{path}"] = corrupted_photo(path, corruption, severity)
        # The published ones seem to be compressed too, despite their names.
        files[archive] = tar(members, compress=True)
    return files


def _imagenet_sketch():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path in SKETCH_PATHS:
            archive.writestr(zipfile.ZipInfo(f"sketch/{path}"), photo(path))
    return {"ImageNet-Sketch.zip": file.getvalue()}


# File formats, written without the time so that they have fixed checksums


def tar(members, compress=False):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return _gzip(file.getvalue()) if compress else file.getvalue()


def _gzip(content):
    return gzip.compress(content, compresslevel=1, mtime=0)


def _idx(array):
    magic_number = 0x800 + array.ndim
    header = np.array([magic_number, *array.shape], ">u4")
    return header.tobytes() + array.astype(np.uint8).tobytes()


def _mat(**arrays):
    file = io.BytesIO()
    savemat(file, arrays)
    file.seek(0)
    file.write(b"MATLAB 5.0 MAT-file".ljust(116))  # over the free text, where SciPy notes the time
    return file.getvalue()


def _npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
