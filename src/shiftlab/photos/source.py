"""A folder of source images: the model's error on them, their statistics, and `shiftlab stats`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from shiftlab.data.folders.listing import Listing
from shiftlab.engine import passes
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.moments import SourceStats
from shiftlab.models.weights.references import shown
from shiftlab.photos.inputs import Photos, open_photos
from shiftlab.photos.methods import find_method
from shiftlab.photos.model import open_classifier
from shiftlab.photos.request import Folder, ModelOptions, check_new
from shiftlab.study import clean_error
from shiftlab.workers.allocator import keep_all_freed_memory

FISHER_IMAGES = 2000
CHECKSUMS = 20_000  # source files that a moment file can recognise


def write_stats(
    model: ModelOptions, folder: Folder, listing: Listing, out: Path, method_names: Sequence[str]
) -> str:
    """Write the moment file of a labelled folder, and return a summary."""
    keep_all_freed_memory()
    methods = [find_method(name) for name in method_names]
    source = open_photos(folder.path, listing, open_classifier(model), model.resize)
    notes = check_model(source)
    stats = measure(source, model, methods, with_fisher=True)
    check_new([out])  # again, since this may have taken hours
    stats.save(out)
    return "\n".join([source.assumptions, *notes, f"Wrote {out}, from {coverage(stats)}."])


def check_model(source: Photos) -> list[str]:
    """Refuse a model that is fed wrongly. Returns lines on its error, and on the folder."""
    error, images = clean_error.check(source.classifier, source.images, source.folder.path)
    warnings = [f"Warning: {warning}" for warning in source.warnings]
    return [f"Error on {images} source images: {error:.1f} %.", *warnings]


def measure(
    source: Photos, model: ModelOptions, methods: Sequence[type[Method]], with_fisher: bool
) -> SourceStats:
    """The source statistics, with those of the inner layers that the `methods` read."""
    stats = passes.measure(
        source.classifier,
        source.images,
        fisher_images=FISHER_IMAGES if with_fisher else 0,
        name=shown(model.model),
        data=source.folder.path.resolve().name,
        layers=[layer for method in methods for layer in method.inner_layers],
    )
    return replace(stats, marks=torch.from_numpy(source.checksums[:CHECKSUMS]))


def coverage(stats: SourceStats) -> str:
    present = int((stats.counts > 0).sum())
    return f"{stats.images:,} images of {present:,} of the model's {len(stats.counts):,} classes"
