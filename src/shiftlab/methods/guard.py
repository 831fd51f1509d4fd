"""What `shiftlab.adapt` adds to a method. Studies go without, and run each one as published."""

import warnings
from math import log, sqrt

import torch
from torch import Tensor

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.network import own_modes
from shiftlab.methods.fallback import RISE, SURE
from shiftlab.methods.mix import effective_classes

SAMPLE = 64  # the latest images, which are the ones that are checked
COLLAPSE_PERIOD = 256  # images between two checks
DRIFT_PERIOD = 1024  # this check costs an unadapted pass over the sample
FIRST_DRIFT_CHECK = 32
DRIFT = 1.5  # times as many effective classes as the unadapted model predicts


class Guard:
    """Refuses a set-up that cannot work, and warns of a collapse or drift. It changes no logit."""

    def watch(self, adapted: Method, chose_batch_stats: bool, warns: bool = True) -> None:
        settings = adapted.settings
        by_default = settings.batch_stats and not chose_batch_stats and not settings.window
        self.needs_batches = by_default and bool(batch_norms(adapted.model))
        self.warns = warns
        self.clear(adapted)
        adapted.network.checks_on_gpu = True
        adapted.register_forward_pre_hook(self.before, with_kwargs=True)
        adapted.register_forward_hook(self.after, with_kwargs=True)

    def clear(self, adapted: Method) -> None:
        self.seen = 0
        self.next_collapse_check = COLLAPSE_PERIOD
        self.next_drift_check = FIRST_DRIFT_CHECK
        self.silent = not self.warns
        self.logits: Tensor | None = None  # those of `network.recent`
        adapted.network.recent = None

    def before(self, adapted: Method, args: tuple[Tensor], kwargs: dict[str, Tensor]) -> None:
        if adapted._sizes["stepped"]:  # only the first batch since a reset is judged
            return
        self.clear(adapted)
        with own_modes():
            images = adapted.network.admit(args[0] if args else kwargs["images"])
        if self.needs_batches and len(images) == 1:
            raise ShiftlabError(
                f"{adapted.title} has BatchNorm take its statistics from the batch, and those of a "
                "single image ruin the predictions. Use batches of 16 or more, or set window=64 to "
                "pool recent images. To run it all the same, pass batch_stats=True."
            )
        if adapted.needs_stats:
            with own_modes():
                adapted._probe(images)
                check_class_order(adapted)

    def after(
        self, adapted: Method, args: tuple[Tensor], kwargs: dict[str, Tensor], output: Tensor
    ) -> None:
        network = adapted.network
        images = (args[0] if args else kwargs["images"]).detach()
        network.recent = images = _latest(network.recent, images)
        self.logits = logits = _latest(self.logits, network.readout.logits(output))[-len(images) :]
        self.seen += len(output)
        if self.silent:
            return
        warning = None
        if self.seen >= self.next_collapse_check:
            self.next_collapse_check = self.seen + COLLAPSE_PERIOD
            warning = collapse(adapted, images, logits)
        if self.seen >= self.next_drift_check and not warning:
            self.next_drift_check = self.seen + DRIFT_PERIOD
            warning = drift(adapted, images, logits)
        if warning:
            self.silent = True
            warnings.warn(warning, stacklevel=5)


def _latest(earlier: Tensor | None, new: Tensor) -> Tensor:
    """A copy of the last rows. Images of another size start afresh."""
    if earlier is None or len(new) >= SAMPLE or earlier.shape[1:] != new.shape[1:]:
        return new[-SAMPLE:].clone()
    return torch.cat([earlier.to(new)[len(new) - SAMPLE :], new])


def collapse(adapted: Method, images: Tensor, logits: Tensor) -> str | None:
    """A warning, if the predicted classes have under half the entropy that the unadapted model's
    have. A stream of few classes narrows both, and so gives none."""
    warning = (
        f"{adapted.title} seems to have collapsed: {{}}. Call reset(), and use larger batches, a "
        "lower rate or another method."
    )
    if not logits.isfinite().all():
        return warning.replace("{}", "its logits are not finite")
    ours = logits.argmax(1)
    if _classes(ours) >= sqrt(min(logits.shape)):
        return None
    theirs = unadapted(adapted, images).argmax(1)
    entropy = log(_classes(theirs))
    if log(_classes(ours)) >= entropy / 2 or entropy < log(2) / 2:
        return None
    return warning.replace(
        "{}",
        f"it gives {int(ours.bincount().max())} of the last {len(ours)} images one class, where "
        f"the unadapted model gives no class more than {int(theirs.bincount().max())}",
    )


def drift(adapted: Method, images: Tensor, logits: Tensor) -> str | None:
    """A warning, if the method scatters predictions that the unadapted model was sure of."""
    if not adapted.diagnostics()["stepped"]:
        return None
    our_confidence, ours = logits.softmax(1).max(1)
    their_confidence, theirs = unadapted(adapted, images).softmax(1).max(1)
    if _classes(ours) < DRIFT * _classes(theirs) or their_confidence.mean() < SURE:
        return None
    if our_confidence.mean() - their_confidence.mean() > RISE:
        return None
    return (
        f"{adapted.title} has drifted far from the unadapted model's mix of classes: it spreads "
        f"the last {len(ours)} images over about {_classes(ours):.1f} classes, and not "
        f"{_classes(theirs):.1f}. If a few classes prevail in your stream, it is ruining the "
        "predictions. The method 'auto' guards against that."
    )


def _classes(predictions: Tensor) -> float:
    return effective_classes(predictions.cpu().numpy())


def unadapted(adapted: Method, images: Tensor) -> Tensor:
    """The source's logits, from a copy that is made only when they are wanted."""
    with own_modes(), torch.no_grad():
        source = adapted.network.with_model(adapted.network.copy_model())
        for name, value in (*source.model.named_parameters(), *source.model.named_buffers()):
            value.copy_(adapted.source.get(name, value))
        source.set_modes(batch_stats=False)
        return torch.cat([source(part).logits for part in source.admit(images).split(16)])


def check_class_order(adapted: Method) -> None:
    """Refuse statistics whose labels were not numbered as the model's classes are."""
    stats = adapted.stats
    if adapted.network.readout.rows is None:
        return
    (labels,) = stats.counts.nonzero(as_tuple=True)
    means = adapted.constant(stats.raw_class_means[labels])
    confidence, predicted = adapted.apply_head(means).cpu().softmax(1).max(1)
    # Misnumbered labels give confident errors towards many classes, and a poor model does not.
    wrong = predicted[(predicted != labels) & (confidence > 0.8)]
    if len(wrong.unique()) > max(1, len(labels) / 2):
        raise ShiftlabError(
            f"The model is sure of another class for the mean of {len(wrong)} of the source's "
            f"{len(labels)} classes, so the labels were in another order than its own. Number them "
            "as the model does, and compute the source statistics again."
        )
