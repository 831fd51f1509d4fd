"""What `shiftlab.adapt` adds to a method. Studies go without, and run each one as published."""

import warnings
from math import log

import torch
from torch import Tensor

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.network import own_modes

SAMPLE, PERIOD = 64, 256  # the last 64 images of every 256 are checked for a collapse


class Guard:
    """Refuses a set-up that cannot work, and warns of a collapse. It changes no logit."""

    def watch(self, adapted: Method, chose_batch_stats: bool) -> None:
        settings = adapted.settings
        by_default = settings.batch_stats and not chose_batch_stats and not settings.window
        self.needs_batches = by_default and bool(batch_norms(adapted.model))
        self.clear()
        adapted.network.checks_on_gpu = True
        adapted.register_forward_pre_hook(self.before, with_kwargs=True)
        adapted.register_forward_hook(self.after, with_kwargs=True)

    def clear(self) -> None:
        self.seen, self.warned = 0, False
        self.recent: list[tuple[Tensor, Tensor]] = []

    def before(self, adapted: Method, args: tuple[Tensor], kwargs: dict[str, Tensor]) -> None:
        if adapted._sizes["stepped"]:  # only the first batch since a reset is judged
            return
        self.clear()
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
        self.seen += len(output)
        if self.warned or self.seen <= PERIOD - SAMPLE:
            return
        images = args[0] if args else kwargs["images"]
        if self.recent and self.recent[0][0].shape[1:] != images.shape[1:]:
            self.recent.clear()
        self.recent.append((images.detach().clone(), adapted.network.readout.logits(output)))
        if self.seen < PERIOD:
            return
        images, logits = (torch.cat(parts)[-SAMPLE:] for parts in zip(*self.recent, strict=True))
        self.clear()
        if sign := collapse(adapted, images, logits):
            self.warned = True
            warnings.warn(
                f"{adapted.title} seems to have collapsed: {sign}. Call reset(), and use larger "
                "batches, a lower rate or another method.",
                stacklevel=5,
            )


def collapse(adapted: Method, images: Tensor, logits: Tensor) -> str | None:
    """A sign of collapse, if the predicted classes have under half the entropy that the unadapted
    model's have. A stream of few classes narrows both, and so gives no sign."""
    if not logits.isfinite().all():
        return "its logits are not finite"
    ours = logits.argmax(1)
    if class_entropy(ours) >= log(min(logits.shape)) / 2:
        return None
    theirs = unadapted(adapted, images).argmax(1)
    if class_entropy(ours) >= class_entropy(theirs) / 2 or class_entropy(theirs) < log(2) / 2:
        return None
    return (
        f"it gives {int(ours.bincount().max())} of the last {len(ours)} images one class, where "
        f"the unadapted model gives no class more than {int(theirs.bincount().max())}"
    )


def class_entropy(classes: Tensor) -> float:
    """The entropy of the shares of the predicted classes."""
    return float(torch.special.entr(classes.bincount() / len(classes)).sum())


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
