"""What `shiftlab stats` and `shiftlab adapt` cost, against their bare passes and torch's import.

All times are CPU seconds with one thread. The bare passes are the same methods on images that are
already decoded, in a process that has already started.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

import shiftlab
from benchmarks.timing import Row, duration, noise, once
from shiftlab.methods import lookup
from shiftlab.models import checkpoint
from shiftlab.models.nets.architectures import build
from shiftlab.workers.allocator import keep_all_freed_memory

BATCH = 64
CLASSES = 10
PHOTOGRAPH = (500, 375)  # ImageNet's commonest size
AUTO_RUNS = ("source", "early_norm", "norm", "cfa")  # on a model with BatchNorm
AUTO_CHOOSES = "early_norm"  # the first candidate, since none changes a prediction of this model
COMMANDS = {
    "stats": "stats photos --model model.safetensors --out moments.safetensors",
    "adapt": "adapt photos --model model.safetensors --stats moments.safetensors --out out",
}


def write_model(path: Path, size: int) -> None:
    """A ResNet-18 that always predicts class 0, so that the commands find it well fed."""
    module = build("resnet18", CLASSES)
    module.fc.bias.data[0] = 100
    card = {
        "architecture": "resnet18",
        "options": {},
        "classes": CLASSES,
        "size": size,
        "mean": [0.5] * 3,
        "std": [0.5] * 3,
    }
    checkpoint.Classifier(module, card).save(path)


def write_photographs(folder: Path, count: int) -> None:
    """Enlarged noise, whose JPEG files are about as large as those of photographs."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for number in range(count):
        small = Image.fromarray(rng.integers(0, 256, (90, 120, 3), np.uint8))
        small.resize(PHOTOGRAPH).save(folder / f"{number}.jpg", quality=90)


def python_seconds(folder: Path, *arguments: str) -> float:
    """The CPU seconds of a new Python process."""

    def children_seconds() -> float:
        times = os.times()
        return times.children_user + times.children_system

    def run() -> None:
        subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
            stdout=subprocess.DEVNULL,
            check=True,
        )

    return once(run, children_seconds)


def bare_seconds(model_file: Path, count: int) -> dict[str, float]:
    """The seconds of each command's passes. It changes its process, so give it a new one."""
    torch.set_num_threads(1)
    keep_all_freed_memory()
    classifier = checkpoint.load(model_file)
    size = classifier.card["size"]
    batches = noise(count, 3, size, size).split(BATCH)
    labelled = [(images, torch.zeros(len(images), dtype=torch.long)) for images in batches]

    start = time.process_time()
    stats = shiftlab.source_stats(classifier.module, labelled)
    stats_seconds = time.process_time() - start

    methods = {name: lookup(name)(classifier.module, stats=stats) for name in AUTO_RUNS}
    start = time.process_time()
    for images in batches:
        for method in methods.values():
            method(images)
    methods[AUTO_CHOOSES].frozen(batches)  # the saved weights need their BatchNorm statistics
    return {"stats": stats_seconds, "adapt": time.process_time() - start}


def commands(images: int = 20, size: int = 224) -> Iterator[Row]:
    """Time both commands on `images` photographs and on ten times as many, at `size` pixels."""
    import_torch = min(python_seconds(Path(), "-c", "import torch") for _ in range(3))
    for count in (images, 10 * images):
        with TemporaryDirectory() as name:
            folder = Path(name)
            write_model(folder / "model.safetensors", size)
            write_photographs(folder / "photos" / "0", count)
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                bare = pool.submit(bare_seconds, folder / "model.safetensors", count).result()
            for command, line in COMMANDS.items():
                seconds = python_seconds(folder, "-m", "shiftlab", *line.split())
                of_passes = f"{seconds / bare[command]:.2f}× its passes"
                of_import = f"{seconds / import_torch:.1f}× import torch"
                yield Row(
                    work=f"`shiftlab {command}` on {count:,} photographs, ResNet-18 at {size} px",
                    baseline=f"{duration(bare[command])} (bare passes)",
                    shiftlab=duration(seconds),
                    measured=f"{of_passes}; {of_import}",
                    target="",
                    met="",
                )
