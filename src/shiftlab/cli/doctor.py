"""`shiftlab doctor`: can this machine be trusted with the study, and how long would it take?"""

import os
import platform
from collections.abc import Iterator

import torch
from tabulate import tabulate

from shiftlab import __version__
from shiftlab.engine import meters
from shiftlab.errors import ShiftlabError
from shiftlab.methods import reference
from shiftlab.methods.core.precision import resolve
from shiftlab.store import devices
from shiftlab.store.code import DECISIVE, releases
from shiftlab.study import footprint, timing
from shiftlab.study.study import Study


def examine(study: Study) -> Iterator[str]:
    """Each finding as soon as it is known. It needs no data and no network."""
    compute = study.params.compute
    kind = devices.choose(compute.device)
    device = devices.prepare(kind, 0, compute.threads, compute.deterministic)
    precision = resolve(study.scale.grid.precision, device)
    yield f"shiftlab {__version__}, Python {platform.python_version()}, {releases(DECISIVE)}"
    yield f"Device: {meters.hardware(device)}, in {precision}. {_machine(device)}"
    yield f"NVIDIA driver: {devices.driver() or 'none'}. torch's CUDA: {torch.version.cuda}."

    gaps = {
        f"{case} on {name}": gap
        for name in reference.MODELS
        for case, gap in reference.gaps(name, str(device)).items()
    }
    if wide := [
        f"{case} by {gap:.2g}" for case, gap in gaps.items() if not gap < reference.TOLERANCE
    ]:
        raise ShiftlabError(
            f"On this device, our logits depart from the authors' programs': {', '.join(wide)}. "
            "Do not trust its results. Try the versions in constraints.txt, or another device."
        )
    yield (
        f"Reference traces: all {len(gaps)} match the authors' programs in fp32 (widest gap "
        f"{max(gaps.values()):.1g}, allowed {reference.TOLERANCE:g})."
    )

    speeds = timing.speeds(study, device, precision)
    rates = [
        [name, 1 / speed.forward, 1 / speed.step, "timed" if speed.timed else "scaled"]
        for name, speed in speeds.items()
    ]
    headings = ["images a second", "predicting", "adapting", ""]
    yield "\n" + tabulate(rates, headings, floatfmt=",.1f")

    rows = []
    for name, items in [*((item.name, [item]) for item in study.items), ("total", study.items)]:
        if runs := study.only(items).all_runs():
            most = max(footprint.needed(study, run) for run in footprint.heaviest(study, runs))
            rows.append([name, timing.hours(study, runs, speeds), most])
    for name, images in timing.trainings(study).items():
        rows.append([f"training {name}", images * speeds[name].training / 3600, None])
    headings = [f"{study.name} scale", "hours of one worker", "memory GiB"]
    yield "\n" + tabulate(rows, headings, floatfmt=",.2f")
    yield (
        "\nThese estimates leave out source statistics, decoding and sets of your own. Tables "
        "share runs, so their total is less than their sum. Training comes on top of it."
    )
    yield from timing.training_notes(study)
    yield from (f"Warning: {warning}" for warning in footprint.warnings(study))


def _machine(device: torch.device) -> str:
    if device.type == "cpu":
        return (
            f"The machine has {os.cpu_count()} cores ({torch.backends.cpu.get_cpu_capability()})."
        )
    size = torch.cuda.get_device_properties(device).total_memory / footprint.GIB
    return f"The machine has {torch.cuda.device_count()}, and this one has {size:.1f} GiB."
