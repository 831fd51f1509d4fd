"""A step's peak memory, and the FLOPs of a pass, measured before a run begins.

Neither depends on the images, except through a filter, so each is measured once and kept in
`Classifier.costs`. Measuring also warms up the kernels.
"""

from typing import NamedTuple

from torch import Tensor

from shiftlab.data.images import ImageSet, Indices
from shiftlab.engine import flops, meters, passes
from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.method import Method
from shiftlab.models.checkpoint import Classifier


class StepCosts(NamedTuple):
    memory_mb: float
    prices: flops.Prices


def of_step(
    run: Run, adapted: Method, classifier: Classifier, target: ImageSet, first_batch: Indices
) -> StepCosts:
    """The costs of the run's method, which is left as new."""
    ((images, labels),) = passes.inputs(classifier, target, [first_batch], run.method)
    # Probe the network now, or that would count as a pass of the stream.
    with adapted.network.arithmetic():
        adapted.network.probe(images)
    adapted.reset()
    # The prices come first: a GPU's libraries set their workspace aside in a process's first pass.
    prices = _prices(adapted, classifier, images[:1])

    known = classifier.costs
    classes = len(target.classes)
    kind_of_step = (type(adapted), run.settings_json, len(first_batch), classes)
    if kind_of_step in known:
        return StepCosts(known[kind_of_step], prices)
    memory_mb = _peak_of_trial_step(run, adapted, images, labels, classes)
    may_filter = adapted.diagnostics().keys() != {"stepped"}  # a filter tallies what passes
    if not may_filter:
        known[kind_of_step] = memory_mb
    adapted.reset()
    return StepCosts(memory_mb, prices)


def _prices(adapted: Method, classifier: Classifier, image: Tensor) -> flops.Prices:
    parameters = adapted.model.named_parameters()
    trained = frozenset(name for name, parameter in parameters if parameter.requires_grad)
    if trained not in classifier.costs:
        classifier.costs[trained] = flops.prices(classifier.module, trained, image)
    return classifier.costs[trained]


def _peak_of_trial_step(
    run: Run, adapted: Method, images: Tensor, labels: Tensor, classes: int
) -> float:
    """The megabytes that one step takes. A model of other than `classes` outputs is refused."""

    def step() -> None:
        logits = adapted(images, labels if adapted.needs_labels else None)
        if logits.shape[1] != classes:
            raise ShiftlabError(
                f"{run.model} tells {logits.shape[1]} classes apart, but {run.stream.data} has "
                f"{classes}. Pair the model with a target of its own classes."
            )

    return meters.peak_megabytes(step, images.device)
