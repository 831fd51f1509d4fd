"""How long a study's runs would take on a device, from its models with random weights."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch

from shiftlab.engine.meters import Stopwatch
from shiftlab.engine.spec import Run
from shiftlab.methods import adapt
from shiftlab.methods.core.method import GradientMethod
from shiftlab.models.nets.architectures import build
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights.pretrained import new_card
from shiftlab.study import footprint as memory
from shiftlab.study.study import Study

BUDGET = 40  # seconds of timing. The models left over are scaled from the last one timed.
_ON_A_CPU = 2e10  # operations in a timed batch
# Roughly, each method's (forward passes, gradient steps) over a batch. Any other that has a loss
# takes one step.
_PASSES = {"nhl": (1, 1.3), "oracle": (1, 1.3), "sar": (0, 2), "deyo": (0.5, 1), "roid": (0, 1.5)}
_PASSES |= {"cmf": (0, 1.5), "cotta": (2, 1), "rotta": (2, 1), "spa": (1, 2), "foa": (28, 0)}


@dataclass(frozen=True)
class Speed:
    """Seconds for each image."""

    forward: float
    step: float
    timed: bool = True


def speeds(study: Study, device: torch.device, precision: str) -> dict[str, Speed]:
    specs = [study.models.spec(name) for name in study.models_of(study.items)]
    work = {spec.name: memory.footprint(spec).operations for spec in specs}
    found: dict[str, Speed] = {}
    by_network: dict[str, Speed] = {}
    began, last = time.monotonic(), ""
    for spec in sorted(specs, key=lambda spec: work[spec.name]):
        network = repr((spec.architecture, spec.options, spec.size))
        if network not in by_network and (not last or time.monotonic() - began < BUDGET):
            batch = (
                int(min(max(_ON_A_CPU // work[spec.name], 2), 64)) if device.type == "cpu" else 64
            )
            by_network[network], last = _time(spec, device, precision, batch), spec.name
        if network not in by_network:
            ratio = work[spec.name] / work[last]
            by_network[network] = Speed(
                found[last].forward * ratio, found[last].step * ratio, False
            )
        found[spec.name] = by_network[network]
    return found


def hours(study: Study, runs: Iterable[Run], speed: dict[str, Speed]) -> float:
    total = 0.0
    for run in runs:
        learns = issubclass(study.method(run.method), GradientMethod)
        forwards, steps = _PASSES.get(run.method, (0, 1) if learns else (1, 0))
        if run.method in ("ttt", "memo"):  # for each image alone
            forwards, steps = 1, (run.settings["steps"] or 10) * run.settings["copies"]
        each = forwards * speed[run.model].forward + steps * speed[run.model].step
        total += each * study.images_of([run])
    return total / 3600


def _time(spec: ModelSpec, device: torch.device, precision: str, batch: int) -> Speed:
    with device:
        model = build(spec.architecture, 1000, **new_card(spec, 0)["options"])
    images, seconds = torch.randn(batch, 3, spec.size, spec.size, device=device), []
    try:
        settings: dict[str, Any] = {"precision": precision}
        for method in ("source", "tent"):
            adapted, watch = adapt(model, method, **settings), Stopwatch(device)
            adapted(images)
            with watch.lap():
                adapted(images)
            seconds.append(watch.seconds() / batch)
    except torch.OutOfMemoryError:
        if batch <= 2:
            raise
    else:
        return Speed(seconds[0], seconds[1])
    return _time(spec, device, precision, batch // 4)
