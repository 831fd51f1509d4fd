"""The device memory that a study's runs need."""

from collections.abc import Iterable, Iterator

from shiftlab.engine.spec import Run
from shiftlab.study.study import Study
from shiftlab.workers import devices

GIB = 2**30
LARGE = 50_000_000  # parameters; a smaller model fits any GPU


def is_large(study: Study, run: Run) -> bool:
    return _parameters(study, run) >= LARGE


def needed(study: Study, run: Run) -> float:
    """GiB for one step of the run."""
    from shiftlab.study import footprint  # which imports torch

    modulate = run.settings.get("modulate", ["none"])
    size = footprint.estimate(study.models.spec(run.model), modulate)
    activations: float = size.activations * run.stream.batch_size
    if run.settings["precision"] == "bf16":
        activations /= 2
    return (size.weights + activations) / GIB


def heaviest(study: Study, runs: Iterable[Run]) -> list[Run]:
    """For each set of adapted parameters, the run with the largest model and batch."""
    distinct = {(run.model, run.settings_json, run.stream.batch_size): run for run in runs}
    lightest_first = sorted(
        distinct.values(), key=lambda run: _parameters(study, run) * run.stream.batch_size
    )
    last_of_each = {repr(run.settings.get("modulate")): run for run in lightest_first}
    return list(last_of_each.values())


def demands(study: Study) -> dict[str, float]:
    """GiB for the heaviest runs on large models, the largest first."""
    large = [run for run in study.all_runs() if is_large(study, run)]
    sizes = {}
    for run in heaviest(study, large):
        if adapted := run.settings.get("modulate"):
            what = f"{' + '.join(adapted)} of {run.model}, in batches of {run.stream.batch_size}"
            sizes[what] = needed(study, run)
    return {what: sizes[what] for what in sorted(sizes, key=sizes.__getitem__, reverse=True)}


def warnings(study: Study) -> Iterator[str]:
    if study.params.compute.device == "cpu" or not devices.gpu_count():
        return
    from shiftlab.workers import cuda

    room = cuda.least_memory() / GIB
    for what, size in demands(study).items():
        if size > 0.9 * room:
            yield (
                f"Adapting {what} takes about {size:.1f} GiB, and a GPU here has {room:.1f}. Those "
                "runs may fall back on activation checkpointing, which takes a third longer."
            )


def _parameters(study: Study, run: Run) -> int:
    return study.models.spec(run.model).parameters or 0
