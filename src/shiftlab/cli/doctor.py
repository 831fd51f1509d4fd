"""`shiftlab doctor`: can this machine be trusted with the study, and how long would it take?"""

import os
import platform
from collections.abc import Iterator, Mapping

import torch
from tabulate import tabulate

from shiftlab import __version__
from shiftlab.engine import meters
from shiftlab.errors import ShiftlabError
from shiftlab.keys.code import DECISIVE, releases
from shiftlab.methods import reference
from shiftlab.methods.core.precision import resolve
from shiftlab.study import memory, timing, trainings
from shiftlab.study.study import Study
from shiftlab.study.timing import Speed
from shiftlab.workers import cuda, devices


def examine(study: Study) -> Iterator[str]:
    """Each finding as soon as it is known. It needs no data and no network."""
    compute = study.params.compute
    kind = devices.choose(compute.device)
    device = devices.prepare(kind, 0, compute.threads, compute.deterministic)
    precision = resolve(study.scale.grid.precision, device)
    yield f"shiftlab {__version__}, Python {platform.python_version()}, {releases(DECISIVE)}"
    yield f"Device: {meters.hardware(device)}, in {precision}. {_machine(device)}"
    yield f"NVIDIA driver: {cuda.driver() or 'none'}. torch's CUDA: {torch.version.cuda}."
    yield _replay_traces(device)

    speeds = timing.speeds(study, device, precision)
    training_images = trainings.pending(study)
    yield "\n" + _table_of_speeds(speeds)
    yield "\n" + _table_of_hours(study, speeds, training_images)
    yield (
        "\nThese estimates leave out source statistics, decoding and sets of your own. Tables "
        "share runs, so their total is less than their sum. Training comes on top of it."
    )
    yield from trainings.notes(study, training_images)
    yield from (f"Warning: {warning}" for warning in memory.warnings(study))


def _replay_traces(device: torch.device) -> str:
    gaps = {
        f"{case} on {model}": gap
        for model in reference.MODELS
        for case, gap in reference.gaps(model, str(device)).items()
    }
    # Written so that a gap which is not a number counts as too wide.
    too_wide = [
        f"{case} by {gap:.2g}" for case, gap in gaps.items() if not gap < reference.TOLERANCE
    ]
    if too_wide:
        raise ShiftlabError(
            f"On this device, our logits depart from the authors' programs: {', '.join(too_wide)}. "
            "Do not trust its results. Try the versions in constraints.txt, or another device."
        )
    return (
        f"Reference traces: all {len(gaps)} match the authors' programs in fp32 (widest gap "
        f"{max(gaps.values()):.1g}, allowed {reference.TOLERANCE:g})."
    )


def _table_of_speeds(speeds: Mapping[str, Speed]) -> str:
    rows = [
        [model, 1 / speed.forward, 1 / speed.step, "timed" if speed.timed else "scaled"]
        for model, speed in speeds.items()
    ]
    return tabulate(rows, ["images a second", "predicting", "adapting", ""], floatfmt=",.1f")


def _table_of_hours(
    study: Study, speeds: Mapping[str, Speed], training_images: Mapping[str, int]
) -> str:
    runs_by_row = {item.name: study.only([item]).all_runs() for item in study.items}
    runs_by_row["total"] = study.all_runs()
    rows = []
    for name, runs in runs_by_row.items():
        if runs:
            most_memory = max(memory.needed(study, run) for run in memory.heaviest(study, runs))
            rows.append([name, timing.hours(study, runs, speeds), most_memory])
    for model, images in training_images.items():
        rows.append([f"training {model}", images * speeds[model].training / 3600, None])
    headings = [f"{study.name} scale", "hours of one worker", "memory GiB"]
    return tabulate(rows, headings, floatfmt=",.2f")


def _machine(device: torch.device) -> str:
    if device.type == "cpu":
        instructions = torch.backends.cpu.get_cpu_capability()
        return f"The machine has {os.cpu_count()} cores ({instructions})."
    size = torch.cuda.get_device_properties(device).total_memory / memory.GIB
    return f"The machine has {torch.cuda.device_count()}, and this one has {size:.1f} GiB."
