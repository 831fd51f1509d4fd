"""What `shiftlab.adapt` adds to a method. Studies go without, and run each one as published."""

import warnings
from math import log, sqrt

import torch
from torch import Tensor

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.copying import named_tensors
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.precision import own_modes
from shiftlab.methods.fallback import CLEAR_RISE, SURE
from shiftlab.methods.mix import effective_classes

SAMPLE = 64  # the checks look at this many of the latest images
COLLAPSE_PERIOD = 256  # images between two checks for a collapse
DRIFT_PERIOD = 1024  # images between two checks for a drift, which each cost an unadapted pass
FIRST_DRIFT_CHECK = 32
DRIFT = 1.5  # times as many effective classes as the unadapted model predicts


class Guard:
    """Refuses a set-up that cannot work, and warns of a collapse or drift. It changes no logit."""

    def __init__(self, chose_batch_stats: bool, warns: bool) -> None:
        """`chose_batch_stats` says that the caller set `batch_stats`, which is then respected."""
        self.chose_batch_stats = chose_batch_stats
        self.warns = warns

    def attach(self, adapted: Method) -> None:
        self.clear(adapted)
        adapted.network.checks_on_gpu = True
        adapted.register_forward_pre_hook(self.before_batch, with_kwargs=True)
        adapted.register_forward_hook(self.after_batch, with_kwargs=True)

    def clear(self, adapted: Method) -> None:
        self.images_so_far = 0
        self.next_collapse_check = COLLAPSE_PERIOD
        self.next_drift_check = FIRST_DRIFT_CHECK
        self.has_warned = False
        self.recent_logits: Tensor | None = None
        adapted.network.recent = None

    def before_batch(self, adapted: Method, args: tuple[Tensor], kwargs: dict[str, Tensor]) -> None:
        """Check the set-up at the first batch, and at the first batch after each reset."""
        if adapted._batches_so_far > 0:
            return
        self.clear(adapted)
        with own_modes():
            images = adapted.network.admit(_images_of_call(args, kwargs))
            if len(images) == 1 and not self.chose_batch_stats:
                check_single_image(adapted)
            if adapted.needs_stats:
                adapted._probe(images)
                check_class_order(adapted)

    def after_batch(
        self, adapted: Method, args: tuple[Tensor], kwargs: dict[str, Tensor], output: Tensor
    ) -> None:
        """Keep the latest images and logits, and warn at most once between two resets."""
        network = adapted.network
        images = _latest(network.recent, _images_of_call(args, kwargs).detach())
        logits = _latest(self.recent_logits, network.readout.logits(output))
        logits = logits[-len(images) :]  # there are fewer images if their size has just changed
        network.recent = images
        self.recent_logits = logits
        self.images_so_far += len(output)
        if not self.warns or self.has_warned:
            return
        if warning := self.run_due_checks(adapted, images, logits):
            self.has_warned = True
            warnings.warn(warning, stacklevel=5)  # the caller's line, beyond torch's own frames

    def run_due_checks(self, adapted: Method, images: Tensor, logits: Tensor) -> str | None:
        """The first warning that the checks now due give, if any."""
        if self.images_so_far >= self.next_collapse_check:
            self.next_collapse_check = self.images_so_far + COLLAPSE_PERIOD
            if symptom := collapse_symptom(adapted, images, logits):
                return (
                    f"{adapted.title} seems to have collapsed: {symptom}. Call reset(), and use "
                    "larger batches, a lower rate or another method."
                )
        if self.images_so_far >= self.next_drift_check:
            self.next_drift_check = self.images_so_far + DRIFT_PERIOD
            if symptom := drift_symptom(adapted, images, logits):
                return (
                    f"{adapted.title} has drifted far from the unadapted model's mix of classes: "
                    f"{symptom}. If a few classes prevail in your stream, it is ruining the "
                    "predictions. The method 'auto' guards against that."
                )
        return None


def check_single_image(adapted: Method) -> None:
    """Refuse a batch of one image, if BatchNorm would take its statistics from that alone."""
    settings = adapted.settings
    if settings.batch_stats and not settings.window and batch_norms(adapted.model):
        raise ShiftlabError(
            f"{adapted.title} has BatchNorm take its statistics from the batch, and those of a "
            "single image ruin the predictions. Use batches of 16 or more, or set window=64 to "
            "pool recent images. To run it all the same, pass batch_stats=True."
        )


def check_class_order(adapted: Method) -> None:
    """Refuse statistics whose labels were not numbered as the model's classes are."""
    if adapted.network.readout.rows is None:  # the head alone cannot classify the class means
        return
    stats = adapted.stats
    labels = stats.counts.nonzero()[:, 0]
    class_means = adapted.constant(stats.raw_class_means[labels])
    p = adapted.apply_head(class_means).cpu().softmax(1)
    confidence, predicted = p.max(1)
    # Misnumbered labels give confident errors towards many classes, and a poor model does not.
    confident_errors = predicted[(predicted != labels) & (confidence > 0.8)]
    if len(confident_errors.unique()) > max(1, len(labels) / 2):
        raise ShiftlabError(
            f"The model is sure of another class for the mean of {len(confident_errors)} of the "
            f"source's {len(labels)} classes, so the labels were in another order than its own. "
            "Number them as the model does, and compute the source statistics again."
        )


def collapse_symptom(adapted: Method, images: Tensor, logits: Tensor) -> str | None:
    """What shows a collapse: predicted classes with under half the unadapted model's entropy.

    A stream of few classes lowers both entropies, and so shows no collapse.
    """
    if not logits.isfinite().all():
        return "its logits are not finite"
    predictions = logits.argmax(1)
    classes = _effective_classes(predictions)
    most_classes = min(logits.shape)
    if classes >= sqrt(most_classes):  # half the greatest entropy, so the costly pass is spared
        return None
    source_predictions = unadapted_logits(adapted, images).argmax(1)
    source_entropy = log(_effective_classes(source_predictions))
    stream_has_one_class = source_entropy < log(2) / 2
    if stream_has_one_class or log(classes) >= source_entropy / 2:
        return None
    largest_class = int(predictions.bincount().max())
    largest_source_class = int(source_predictions.bincount().max())
    return (
        f"it gives {largest_class} of the last {len(predictions)} images one class, where "
        f"the unadapted model gives no class more than {largest_source_class}"
    )


def drift_symptom(adapted: Method, images: Tensor, logits: Tensor) -> str | None:
    """What shows a drift: the method scatters predictions that the unadapted model was sure of."""
    if adapted.diagnostics()["stepped"] == 0:
        return None
    confidence, predictions = logits.softmax(1).max(1)
    source_confidence, source_predictions = unadapted_logits(adapted, images).softmax(1).max(1)
    classes = _effective_classes(predictions)
    source_classes = _effective_classes(source_predictions)
    if classes < DRIFT * source_classes or source_confidence.mean() < SURE:
        return None
    if confidence.mean() - source_confidence.mean() > CLEAR_RISE:
        return None
    return (
        f"it spreads the last {len(predictions)} images over about {classes:.1f} classes, "
        f"and not {source_classes:.1f}"
    )


def unadapted_logits(adapted: Method, images: Tensor) -> Tensor:
    """The source's logits, from a copy of the model that lasts only for this call."""
    with own_modes(), torch.no_grad():
        source = adapted.network.with_model(adapted.network.copy_model())
        for name, value in named_tensors(source.model):
            if name in adapted.source:
                value.copy_(adapted.source[name])
        source.set_modes(batch_stats=False)
        batches = source.admit(images).split(16)
        return torch.cat([source(batch).logits for batch in batches])


def _images_of_call(args: tuple[Tensor], kwargs: dict[str, Tensor]) -> Tensor:
    return args[0] if args else kwargs["images"]


def _latest(earlier: Tensor | None, new: Tensor) -> Tensor:
    """A copy of the last `SAMPLE` rows. Earlier rows of another shape are dropped."""
    room = SAMPLE - len(new)
    if earlier is None or room <= 0 or earlier.shape[1:] != new.shape[1:]:
        return new[-SAMPLE:].clone()
    return torch.cat([earlier.to(new)[-room:], new])


def _effective_classes(predictions: Tensor) -> float:
    return effective_classes(predictions.cpu().numpy())
