"""Whether a device would wait for images, and what checking the data costs a whole study."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import Row, duration, once, yes_if
from shiftlab.data.cache import PixelCache
from shiftlab.data.catalog import DataCatalog
from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.data.images import ImageSet
from shiftlab.data.readers.imagenet_classes import WNIDS
from shiftlab.engine import passes
from shiftlab.engine.streams import in_batches
from shiftlab.files import PACKAGE
from shiftlab.study.study import Study


class Waiting:
    """Stands for a model and its preprocessing on a GPU, which cost the host only the wait."""

    device = torch.device("cpu")
    needs_labels = False

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def preprocess(self, pixels: torch.Tensor) -> torch.Tensor:
        return pixels

    def __call__(self, images: torch.Tensor, labels: None) -> torch.Tensor:
        time.sleep(self.seconds)
        return torch.zeros(len(images), 10)


def busy_share(batches: int, step: float = 0.025) -> Row:
    """Over a cached stream of 224-pixel images, in batches of 64."""
    rng = np.random.default_rng(0)
    count = 64 * batches
    pixels = rng.integers(0, 256, (64, 224, 224, 3), np.uint8)
    images = ImageSet(np.zeros(count, np.int64), ("a",), lambda rows: pixels[rows % 64])
    with tempfile.TemporaryDirectory() as folder:
        cached = PixelCache(Path(folder), 1e12).open("stream", lambda: images, lambda: None)
        model = Waiting(step)
        order = rng.permutation(count)
        began = time.perf_counter()
        (answers,) = passes.stream([model], model, cached, in_batches(order, 64), "stream")
        share = answers.seconds / (time.perf_counter() - began)
    work = f"The device's busy share of a cached stream, with a step of {duration(step)}"
    return Row(work, "", "", f"{share:.0%}", "≥ 90%", yes_if(share >= 0.9))


def checking() -> Row:
    """The checks of the paper plan, replayed on a tree with ImageNet-C's 75,000 class folders.

    They look at folders and not at files, so the tree holds one empty file for each class. Every
    method is taken to fill the cache anew with each of its streams, and each counts as ImageNet-C.
    """
    study = Study.load(PACKAGE / "template", "paper")
    runs = study.all_runs()
    parts = {(r.method, r.stream.data, r.stream.corruptions, r.stream.severity) for r in runs}
    stages = len({(run.method, run.stream.data) for run in runs if "imagenet" in run.stream.data})
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for wnid in WNIDS:
            (root / "one" / wnid).mkdir(parents=True)
            (root / "one" / wnid / "a.JPEG").touch()
        for corruption in CORRUPTIONS:
            (root / "imagenet_c" / corruption).mkdir(parents=True)
            for severity in "12345":
                (root / "imagenet_c" / corruption / severity).symlink_to(root / "one")
        catalog = DataCatalog({"imagenet_c": {"counts": {"test": 1000}}}, root, memory=root / "m")
        manifest = catalog.prepare("imagenet_c")
        whole = once(lambda: catalog.verify("imagenet_c", manifest))
        part = once(lambda: catalog.verify("imagenet_c", manifest, ("test", "fog", 5)))
    seconds = stages * whole + len(parts) * part
    work = f"Checking data in the paper plan: {stages} whole sets, {len(parts):,} cache fills"
    return Row(work, "", "", duration(seconds), "≤ 900 s", yes_if(seconds <= 900))
