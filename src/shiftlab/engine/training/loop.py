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
from shiftlab.progress import progress

SAVE_SECONDS = 180
HISTORY_POINTS = 50


def learning_rate(recipe: Recipe, step: int, total: int, per_epoch: int) -> float:
    """The rate of a step, counted from 0."""
    if step < recipe.warmup:
        return recipe.lr * (step + 1) / recipe.warmup
    if recipe.schedule == "step":
        return recipe.lr * recipe.drop_factor ** sum(step >= e * per_epoch for e in recipe.drops)
    cosine = (1 + math.cos(math.pi * (step - recipe.warmup) / (total - recipe.warmup))) / 2
    return recipe.final_lr + (recipe.lr - recipe.final_lr) * cosine


def _batches(count: int, recipe: Recipe, steps: range, per_epoch: int) -> Iterator[Indices]:
    """Every epoch has its own order, and leaves out the images that do not fill a batch."""
    for step in steps:
        epoch, batch = divmod(step, per_epoch)
        if batch == 0 or step == steps.start:
            order = np.random.default_rng([recipe.seed, 0, epoch]).permutation(count)
        yield order[batch * recipe.batch_size : (batch + 1) * recipe.batch_size]


def _optimizer(module: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    decay, nesterov = recipe.weight_decay, recipe.optimizer == "nesterov"
    if recipe.optimizer in ("adam", "adamw"):
        adam = torch.optim.Adam if recipe.optimizer == "adam" else torch.optim.AdamW
        return adam(trained, weight_decay=decay, fused=True)
    return torch.optim.SGD(
        trained, momentum=recipe.momentum, weight_decay=decay, nesterov=nesterov, fused=True
    )


def _backward(
    classifier: Classifier, recipe: Recipe, step: int, pixels: Tensor, labels: Tensor
) -> Tensor:
    """Add up the gradient of one batch, a micro-batch at a time, and return its loss."""
    rng = np.random.default_rng([recipe.seed, 1, step])
    views = objective.augmented(pixels, recipe, rng)
    passes = math.ceil(len(labels) / (recipe.micro_batch or len(labels)))
    total = torch.zeros((), device=pixels.device)
    with seeded(int(rng.integers(2**62)), pixels.device):
        for part, truth in zip(
            views.tensor_split(passes, 1), labels.tensor_split(passes), strict=True
        ):
            with torch.autocast(pixels.device.type, torch.bfloat16, recipe.precision == "bf16"):
                loss = objective.loss(classifier, recipe, part, truth) * len(truth) / len(labels)
            loss.backward()
            total += loss.detach()
    return total


def fit(
    classifier: Classifier,
    recipe: Recipe,
    images: ImageSet,
    resume: Path,
    key: str,
    stretches: int | None = None,
) -> list[dict[str, float]]:
    """Train in place, and return the history: the mean loss and last rate of each stretch.

    A snapshot at `resume` is continued if it was saved under the same `key`. With `stretches`,
    training stops after that many.
    """
    module, name = classifier.module.train(), classifier.card["name"]
    device = classifier.device
    per_epoch = max(len(images) // recipe.batch_size, 1)
    total = recipe.steps or per_epoch * (recipe.epochs or 0)
    parts = np.array_split(np.arange(total), min(total, HISTORY_POINTS))[:stretches]
    optimizer = _optimizer(module, recipe)
    (group,) = optimizer.param_groups
    snapshot, saved = Snapshot(resume, key, module, optimizer), time.monotonic()
    done = snapshot.restore()
    losses = torch.cat([done, torch.zeros(total - len(done))]).to(device)
    steps = range(len(done), parts[-1][-1] + 1)
    batches = read_ahead(images, _batches(len(images), recipe, steps, per_epoch), device)
    bar = progress(batches, f"train {name}", quiet_for=10, total=steps.stop, initial=len(done))
    with bar, torch.enable_grad(), arithmetic(recipe.precision, device):
        for step, (pixels, labels) in enumerate(bar, len(done)):
            group["lr"] = learning_rate(recipe, step, total, per_epoch)
            losses[step] = _backward(classifier, recipe, step, pixels, labels)
            if recipe.clip is not None:
                nn.utils.clip_grad_norm_(group["params"], recipe.clip, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            due = time.monotonic() - saved >= SAVE_SECONDS
            # Reading a loss waits for the GPU, so it is not done at every step.
            if due or step % 20 == 0 or step == total - 1:
                if not math.isfinite(latest := losses[step].item()):
                    raise ShiftlabError(
                        f"Training {name} diverged by step {step + 1}. "
                        f"Lower models.{name}.recipe.lr, or give it a `warmup` or a `clip`."
                    )
                bar.set_postfix(loss=f"{latest:.3f}", refresh=False)
            if due:
                snapshot.save(losses[: step + 1])
                saved = time.monotonic()
    module.eval()
    curve = losses.cpu().numpy()
    return [
        {
            "step": int(stretch[-1]) + 1,
            "loss": round(float(curve[stretch].mean()), 5),
            "lr": learning_rate(recipe, int(stretch[-1]), total, per_epoch),
        }
        for stretch in parts
    ]
