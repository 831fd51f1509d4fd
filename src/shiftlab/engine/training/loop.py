"""One training loop for every recipe.

A step's images and random draws follow from the seed and the step's number alone, so a
resumed training continues exactly as the killed one would have.
"""

import math
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from shiftlab.data.images import ImageSet, Indices
from shiftlab.engine.feeding import read_ahead
from shiftlab.engine.training import objective
from shiftlab.engine.training.resume import Snapshot
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.precision import arithmetic
from shiftlab.methods.core.randomness import seeded
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.spec import Recipe
from shiftlab.models.weights.card import HistoryPoint
from shiftlab.progress import progress

SAVE_SECONDS = 180
HISTORY_POINTS = 50
CHECK_EVERY = 20  # steps; reading a loss waits for the GPU, so it is not done at each

# These keep apart the random numbers that a seed gives to an epoch and to a step.
_ORDER_OF_EPOCH = 0
_DRAWS_OF_STEP = 1


def learning_rate(recipe: Recipe, step: int, total: int, per_epoch: int) -> float:
    """The rate of a step, counted from 0."""
    if step < recipe.warmup:
        return recipe.lr * (step + 1) / recipe.warmup
    if recipe.schedule == "step":
        drops = sum(step >= epoch * per_epoch for epoch in recipe.drops)
        return recipe.lr * recipe.drop_factor**drops
    cosine = (1 + math.cos(math.pi * (step - recipe.warmup) / (total - recipe.warmup))) / 2
    return recipe.final_lr + (recipe.lr - recipe.final_lr) * cosine


def fit(
    classifier: Classifier,
    recipe: Recipe,
    images: ImageSet,
    resume: Path,
    key: str,
    history_points: int | None = None,
) -> list[HistoryPoint]:
    """Train in place, and return the history.

    A snapshot at `resume` is continued if it was saved under the same `key`. With `history_points`,
    training stops once its history has that many.
    """
    module = classifier.module.train()
    name = classifier.card["name"]
    device = classifier.device
    per_epoch = max(len(images) // recipe.batch_size, 1)
    total = recipe.steps or per_epoch * (recipe.epochs or 0)
    steps_of_points = np.array_split(np.arange(total), min(total, HISTORY_POINTS))[:history_points]
    last_step = int(steps_of_points[-1][-1])

    optimizer = _optimizer(module, recipe)
    snapshot = Snapshot(resume, key, module, optimizer)
    saved_at = time.monotonic()
    earlier_losses = snapshot.restore()
    steps = range(len(earlier_losses), last_step + 1)
    losses = torch.cat([earlier_losses, torch.zeros(total - steps.start)]).to(device)

    batches = read_ahead(images, _batches(len(images), recipe, steps, per_epoch), device)
    bar = progress(batches, f"train {name}", quiet_for=10, total=steps.stop, initial=steps.start)
    with bar, torch.enable_grad(), arithmetic(recipe.precision, device):
        for step, (pixels, labels) in enumerate(bar, steps.start):
            losses[step] = _backward(classifier, recipe, step, pixels, labels)
            _descend(optimizer, learning_rate(recipe, step, total, per_epoch), recipe.clip)
            save_is_due = time.monotonic() - saved_at >= SAVE_SECONDS
            if save_is_due or step % CHECK_EVERY == 0 or step == total - 1:
                loss = losses[step].item()
                _refuse_divergence(name, step, loss)
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
            if save_is_due:
                snapshot.save(losses[: step + 1])
                saved_at = time.monotonic()
    module.eval()

    curve = losses.cpu().numpy()
    history = []
    for steps_of_point in steps_of_points:
        step = int(steps_of_point[-1])
        mean_loss = round(float(curve[steps_of_point].mean()), 5)
        rate = learning_rate(recipe, step, total, per_epoch)
        history.append(HistoryPoint(step=step + 1, loss=mean_loss, lr=rate))
    return history


def _batches(count: int, recipe: Recipe, steps: range, per_epoch: int) -> Iterator[Indices]:
    """Every epoch has its own order, and leaves out the images that do not fill a batch."""
    for step in steps:
        epoch, batch = divmod(step, per_epoch)
        if batch == 0 or step == steps.start:
            rng = np.random.default_rng([recipe.seed, _ORDER_OF_EPOCH, epoch])
            order = rng.permutation(count)
        start = batch * recipe.batch_size
        yield order[start : start + recipe.batch_size]


def _optimizer(module: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    if recipe.optimizer == "adam":
        return torch.optim.Adam(trained, weight_decay=recipe.weight_decay, fused=True)
    if recipe.optimizer == "adamw":
        return torch.optim.AdamW(trained, weight_decay=recipe.weight_decay, fused=True)
    return torch.optim.SGD(
        trained,
        momentum=recipe.momentum,
        weight_decay=recipe.weight_decay,
        nesterov=recipe.optimizer == "nesterov",
        fused=True,
    )


def _backward(
    classifier: Classifier, recipe: Recipe, step: int, pixels: Tensor, labels: Tensor
) -> Tensor:
    """Add up the gradient of one batch, a micro-batch at a time, and return its loss."""
    device = pixels.device
    rng = np.random.default_rng([recipe.seed, _DRAWS_OF_STEP, step])
    views = objective.augmented(pixels, recipe, rng)
    dropout_seed = int(rng.integers(2**62))
    parts = math.ceil(len(labels) / recipe.micro_batch) if recipe.micro_batch else 1
    micro_batches = zip(views.tensor_split(parts, dim=1), labels.tensor_split(parts), strict=True)
    total = torch.zeros((), device=device)
    with seeded(dropout_seed, device):
        for micro_views, micro_labels in micro_batches:
            with torch.autocast(device.type, torch.bfloat16, enabled=recipe.precision == "bf16"):
                mean_loss = objective.loss(classifier, recipe, micro_views, micro_labels)
                loss = mean_loss * len(micro_labels) / len(labels)
            loss.backward()
            total += loss.detach()
    return total


def _descend(optimizer: torch.optim.Optimizer, rate: float, clip: float | None) -> None:
    """Clip the gradients, apply them at this rate, and clear them."""
    (group,) = optimizer.param_groups
    group["lr"] = rate
    if clip is not None:
        nn.utils.clip_grad_norm_(group["params"], clip, foreach=True)
    optimizer.step()
    optimizer.zero_grad()


def _refuse_divergence(name: str, step: int, loss: float) -> None:
    if not math.isfinite(loss):
        raise ShiftlabError(
            f"Training {name} diverged by step {step + 1}. "
            f"Lower models.{name}.recipe.lr, or give it a `warmup` or a `clip`."
        )
