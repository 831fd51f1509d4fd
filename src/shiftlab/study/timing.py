"""How long a study would take on a device, from its models with random weights."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from shiftlab.engine.meters import Stopwatch
from shiftlab.engine.spec import Run
from shiftlab.methods.core.method import GradientMethod, Method
from shiftlab.methods.source import Source
from shiftlab.methods.tent import Tent
from shiftlab.models.nets.architectures import build
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights.pretrained import new_card
from shiftlab.study import footprint
from shiftlab.study.study import Study

BUDGET = 40  # seconds of timing. The models left over are scaled from the last one timed.
LARGEST_BATCH = 64
SMALLEST_BATCH = 2
OPERATIONS_ON_A_CPU = 2e10  # in a timed batch


class Passes(NamedTuple):
    """Roughly what a method does with each image."""

    forwards: float
    steps: float  # each a forward and a backward pass


# Any other method takes one step if it has a loss, and else one forward pass.
_PASSES = {
    "nhl": Passes(forwards=1, steps=1.3),
    "oracle": Passes(forwards=1, steps=1.3),
    "sar": Passes(forwards=0, steps=2),
    "deyo": Passes(forwards=0.5, steps=1),
    "roid": Passes(forwards=0, steps=1.5),
    "cmf": Passes(forwards=0, steps=1.5),
    "cotta": Passes(forwards=2, steps=1),
    "rotta": Passes(forwards=2, steps=1),
    "spa": Passes(forwards=1, steps=2),
    "foa": Passes(forwards=28, steps=0),
}
_ON_COPIES_OF_EACH_IMAGE = ("ttt", "memo")


@dataclass(frozen=True)
class Speed:
    """Seconds for each image."""

    forward: float
    step: float
    timed: bool = True  # and not scaled from another model's

    @property
    def training(self) -> float:
        """Every weight's gradient costs about one more forward pass than adapting the norms."""
        return self.step + self.forward


def speeds(study: Study, device: torch.device, precision: str) -> dict[str, Speed]:
    """The speed of each of the study's models. The cheapest are timed first."""
    specs = [study.models.spec(name) for name in study.used_models()]
    operations = {_network(spec): footprint.estimate(spec).operations for spec in specs}
    specs.sort(key=lambda spec: operations[_network(spec)])
    deadline = time.monotonic() + BUDGET
    by_network: dict[str, Speed] = {}
    last_timed = None
    for spec in specs:
        network = _network(spec)
        if network in by_network:
            continue
        if last_timed is None or time.monotonic() < deadline:
            batch_size = _batch_size(device, operations[network])
            by_network[network] = _time(spec, device, precision, batch_size)
            last_timed = network
        else:
            known = by_network[last_timed]
            ratio = operations[network] / operations[last_timed]
            by_network[network] = Speed(known.forward * ratio, known.step * ratio, timed=False)
    return {spec.name: by_network[_network(spec)] for spec in specs}


def hours(study: Study, runs: Iterable[Run], speeds: Mapping[str, Speed]) -> float:
    seconds = 0.0
    for run in runs:
        passes = _passes(study, run)
        speed = speeds[run.model]
        for_an_image = passes.forwards * speed.forward + passes.steps * speed.step
        seconds += for_an_image * study.images_of([run])
    return seconds / 3600


def _passes(study: Study, run: Run) -> Passes:
    if run.method in _PASSES:
        return _PASSES[run.method]
    if run.method in _ON_COPIES_OF_EACH_IMAGE:
        usual_steps = 1 if run.settings.get("mode") == "online" else 10
        steps = run.settings["steps"] or usual_steps
        return Passes(forwards=1, steps=steps * run.settings["copies"])
    if issubclass(study.method(run.method).implementation, GradientMethod):
        return Passes(forwards=0, steps=1)
    return Passes(forwards=1, steps=0)


def _network(spec: ModelSpec) -> str:
    return repr((spec.architecture, spec.options, spec.size))


def _batch_size(device: torch.device, operations: int) -> int:
    if device.type != "cpu":
        return LARGEST_BATCH
    affordable = int(OPERATIONS_ON_A_CPU // operations)
    return min(max(affordable, SMALLEST_BATCH), LARGEST_BATCH)


def _time(spec: ModelSpec, device: torch.device, precision: str, batch_size: int) -> Speed:
    with device:
        model = build(spec.architecture, 1000, **new_card(spec, 0)["options"])
    images = torch.randn(batch_size, 3, spec.size, spec.size, device=device)
    try:
        return Speed(
            forward=_seconds_an_image(Source(model, precision=precision), images),
            step=_seconds_an_image(Tent(model, precision=precision), images),
        )
    except torch.OutOfMemoryError:
        if batch_size <= SMALLEST_BATCH:
            raise
    # The failed step's tensors are freed only once its exception is gone.
    return _time(spec, device, precision, batch_size // 4)


def _seconds_an_image(method: Method, images: Tensor) -> float:
    method(images)  # a warm-up
    watch = Stopwatch(images.device)
    with watch.lap():
        method(images)
    return watch.seconds() / len(images)
