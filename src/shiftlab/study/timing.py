"""How long a study would take on a device, from its models with random weights."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from shiftlab.engine.meters import Stopwatch
from shiftlab.engine.spec import Run
from shiftlab.methods import lookup
from shiftlab.methods.core.method import GradientMethod
from shiftlab.models.nets.architectures import build
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights.pretrained import new_card
from shiftlab.study import footprint
from shiftlab.study.keys import Tasks
from shiftlab.study.study import Study

BUDGET = 40  # seconds of timing. The models left over are scaled from the last one timed.
H100 = 67e12  # operations a second in fp32, at its published peak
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

    @property
    def training(self) -> float:
        """Every weight's gradient costs about one more forward pass than adapting the norms."""
        return self.step + self.forward


def speeds(study: Study, device: torch.device, precision: str) -> dict[str, Speed]:
    specs = [study.models.spec(name) for name in study.used_models()]
    work = {spec.name: footprint.estimate(spec).operations for spec in specs}
    found: dict[str, Speed] = {}
    by_network: dict[str, Speed] = {}
    began, last = time.monotonic(), ""
    for spec in sorted(specs, key=lambda spec: work[spec.name]):
        network = repr((spec.architecture, spec.options, spec.size))
        if network not in by_network and (not last or time.monotonic() - began < BUDGET):
            fitting = int(min(max(_ON_A_CPU // work[spec.name], 2), 64))
            batch = fitting if device.type == "cpu" else 64
            by_network[network], last = _time(spec, device, precision, batch), spec.name
        if network not in by_network:
            known, ratio = found[last], work[spec.name] / work[last]
            by_network[network] = Speed(known.forward * ratio, known.step * ratio, timed=False)
        found[spec.name] = by_network[network]
    return found


def hours(study: Study, runs: Iterable[Run], speed: dict[str, Speed]) -> float:
    total = 0.0
    for run in runs:
        learns = issubclass(study.method(run.method), GradientMethod)
        forwards, steps = _PASSES.get(run.method, (0, 1) if learns else (1, 0))
        if run.method in ("ttt", "memo"):  # for each image alone
            default = 1 if run.settings.get("mode") == "online" else 10
            forwards, steps = 1, (run.settings["steps"] or default) * run.settings["copies"]
        each = forwards * speed[run.model].forward + steps * speed[run.model].step
        total += each * study.images_of([run])
    return total / 3600


def trainings(study: Study) -> dict[str, int]:
    """For each model that has yet to be trained, the images that it learns from, in every view."""
    tasks = Tasks(study)
    found = {}
    for spec in map(study.models.spec, study.used_models()):
        untrained = spec.needs_training and not study.store.find(tasks.training(spec.name).key)
        if untrained and (recipe := spec.recipe):
            per_epoch = (study.data.count(spec.source, "train") or 0) // recipe.batch_size
            steps = recipe.steps or per_epoch * (recipe.epochs or 0)
            views = (3 if recipe.augmix else 1) + {None: 0, "one": 1, "all": 4}[recipe.rotation]
            found[spec.name] = steps * recipe.batch_size * views
    return found


def training_notes(study: Study) -> Iterator[str]:
    """What the trainings amount to, and how to put off one that takes many hours on any GPU."""
    if not (images := trainings(study)):
        return
    yield f"Before any run, training passes {sum(images.values()):,} images through the models."
    for name in (name for name, count in images.items() if count > 10**7):
        step = 3 * footprint.estimate(study.models.spec(name)).operations
        if (least := images[name] * step / H100 / 3600) > 10:
            needed_by = {
                item.name: role
                for item in study.items
                for role in study.roles_of(item)
                if study.bind(role) == name
            }
            yield (
                f"Training {name} takes {least:.0f} hours or more in fp32 on one H100, and every "
                f"result waits for it. It serves {', '.join(needed_by)}. To put it off, add "
                f"{', '.join(sorted(set(needed_by.values())))} to `scales.{study.name}.grid.skip`."
            )


def _time(spec: ModelSpec, device: torch.device, precision: str, batch: int) -> Speed:
    with device:
        model = build(spec.architecture, 1000, **new_card(spec, 0)["options"])
    images, seconds = torch.randn(batch, 3, spec.size, spec.size, device=device), []
    try:
        settings: dict[str, Any] = {"precision": precision}
        for method in ("source", "tent"):
            adapted, watch = lookup(method)(model, **settings), Stopwatch(device)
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
