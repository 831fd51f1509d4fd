"""Whether a finished run went wrong, judged against the same model without updates."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from shiftlab.data.images import ImageSet, Indices, concatenate
from shiftlab.engine.execute import Record, arrival
from shiftlab.engine.feeding import in_batches
from shiftlab.engine.passes import NO_ANSWER, answer
from shiftlab.engine.spec import Run
from shiftlab.methods.core.method import GradientMethod, Method
from shiftlab.methods.core.network import Network, TooFewImages, copied
from shiftlab.models.checkpoint import Classifier

COLLAPSE_RATIO = 0.5
LONGEST_TAIL = 4096  # images
BATCH_SIZE = 64


def tail(order: Indices) -> Indices:
    """The last quarter of a stream, on which a collapse is judged."""
    return order[3 * len(order) // 4 :][-LONGEST_TAIL:]


def effective_classes(labels: NDArray[Any]) -> float:
    """The exponential of the entropy of the classes' shares."""
    shares = np.unique_counts(labels).counts / len(labels)
    return float(np.exp(-(shares * np.log(shares)).sum()))


def collapsed(said: NDArray[Any], unadapted: NDArray[Any], truth: Indices | None = None) -> bool:
    """Whether the predictions fall into far fewer classes than the unadapted model's do, and,
    where labels can tell, are worse for it."""
    narrow = effective_classes(said) < COLLAPSE_RATIO * effective_classes(unadapted)
    return narrow and (truth is None or bool((said != truth).sum() > (unadapted != truth).sum()))


class Judge:
    """Judges runs of one model at one precision. It mostly needs a single batch of each."""

    def __init__(
        self, classifier: Classifier, precision: str, among: Sequence[int] | None = None
    ) -> None:
        self.classifier, self.precision, self.among = classifier, precision, among

    def status(
        self, run: Run, method: type[Method], domains: Sequence[ImageSet], record: Record
    ) -> str:
        """`ok`, `diverged`, `inert` or `collapsed`."""
        said, target = record.arrays["predictions"], concatenate(domains)
        batches = arrival(run, domains)
        if (said == NO_ANSWER).any():
            return "diverged"
        learns = issubclass(method, GradientMethod)
        if learns and self._inert(said, target, batches, run.settings.get("batch_stats", True)):
            return "inert"
        rows = tail(np.concatenate(batches))
        widest = min(len(target.among or target.classes), len(rows))
        changed = learns or record.info["diagnostics"]["stepped"]
        if changed and effective_classes(said[rows]) < COLLAPSE_RATIO * widest:
            pieces = [self._predict(target, some, False) for some in in_batches(rows, BATCH_SIZE)]
            if collapsed(said[rows], np.concatenate(pieces), target.labels[rows]):
                return "collapsed"
        return "ok"

    def _inert(
        self, said: NDArray[Any], target: ImageSet, batches: list[Indices], batch_stats: bool
    ) -> bool:
        """From the last batch backwards, since that is where updates show first."""
        try:
            return all(
                (self._predict(target, rows, batch_stats) == said[rows]).all()
                for rows in reversed(batches)
            )
        except TooFewImages:  # the method has its own way with single images
            return False

    @cached_property
    def _network(self) -> Network:
        return Network(copied(self.classifier.module), self.precision, self.among)

    @torch.no_grad()
    def _predict(self, target: ImageSet, rows: Indices, batch_stats: bool) -> NDArray[Any]:
        pixels = torch.from_numpy(target.read(rows)).to(self.classifier.device)
        images, network = self.classifier.preprocess(pixels), self._network
        with network.arithmetic():
            if not network.probed:
                network.set_modes(False)
                network.probe(images)
            network.set_modes(batch_stats)
            return answer(network.readout.output(network(images).logits)).cpu().numpy()
