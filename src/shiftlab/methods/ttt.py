"""Test-time training: Sun et al., ICML 2020."""

from math import prod
from typing import Annotated, Any, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.augment import Normalisation, turned_crops
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.settings import Rate
from shiftlab.schema import Folded

# Bounds the memory of the standard mode: as much as a training batch of 256 CIFAR images.
PIXELS_AT_ONCE = 256 * 32 * 32
# Pixels × parameters. Above this, one image keeps a CPU busy, and `vmap` only slows it down.
SMALL_WORK = 2**29


class TTT(Method):
    r"""TTT learns to tell how each test image was turned, and only then classifies it.

    $$\theta \leftarrow \theta - \eta \, \nabla_\theta \,
      \frac{1}{n} \sum_{j=1}^{n} -\ln q_\theta(k_j \mid \mathrm{turn}_{k_j}(\tilde x_j))$$

    $q$ is the model's rotation branch, $\theta$ that branch and the layers that it shares with
    the classifier, and $\tilde x_j$ are $n$ = `copies` fresh crops of the image. The `standard`
    mode takes ten steps and restores $\theta$ after each image; `online` takes one and keeps it.
    """

    class Settings(Method.Settings):
        mode: Annotated[Literal["standard", "online"], Folded] = "standard"
        steps: PositiveInt | None = None  # type: ignore[assignment]
        copies: PositiveInt = 32
        lr: Rate = 1e-3
        flip: bool = True

    title = "TTT"

    def start(self) -> None:
        model: Any = self.model
        if not (hasattr(model, "rotation_logits") and hasattr(model, "rotation_parameters")):
            raise ShiftlabError(
                f"TTT needs a model that was trained with a rotation branch, and "
                f"{type(model).__name__} has none. Use resnet26_ttt or resnet18_ttt, or give the "
                "model rotation_logits(x) and rotation_parameters()."
            )
        self.rotation = _Rotation(model)
        chosen = set(model.rotation_parameters())
        self.theta = {name: value for name, value in model.named_parameters() if value in chosen}
        self.steps = self.settings.steps or (10 if self.settings.mode == "standard" else 1)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        scale = Normalisation.of(self.model, images)
        self.mark_stepped()
        if (size := self.side_by_side(images)) == 1:
            return torch.cat([self.alone(image, *self.views(image, scale)) for image in images])
        logits = []
        for chunk in images.split(size):
            copies, turns = zip(*(self.views(image, scale) for image in chunk), strict=True)
            with self.network.autocast():
                logits.append(vmap(self.apart)(chunk, torch.stack(copies), torch.stack(turns)))
        return torch.cat(logits).float()

    def side_by_side(self, images: Tensor) -> int:
        """How many images train at once, each with its own weights. Only speed depends on it."""
        pixels = self.settings.copies * images[0, 0].numel()
        work = pixels * sum(value.numel() for value in self.theta.values())
        if self.settings.mode == "online" or (images.is_cpu and work > SMALL_WORK):
            return 1
        return max(1, PIXELS_AT_ONCE // pixels)

    def views(self, image: Tensor, scale: Normalisation) -> tuple[Tensor, Tensor]:
        """An image's copies and their turns, each as steps × copies."""
        shape = (self.steps, self.settings.copies)
        copies, turns = turned_crops(
            scale.pixels(image), prod(shape), flip=self.settings.flip, generator=self.generator
        )
        return scale.inputs(copies).unflatten(0, shape), turns.view(shape)

    def apart(self, image: Tensor, copies: Tensor, turns: Tensor) -> Tensor:
        """Train new weights for one image. The model's own are never written."""

        def loss(theta: dict[str, Tensor], x: Tensor, k: Tensor) -> Tensor:
            weights = {f"model.{name}": value for name, value in theta.items()}
            return F.cross_entropy(functional_call(self.rotation, weights, (x,)).float(), k)

        theta: dict[str, Tensor] = dict(self.theta)
        for x, k in zip(copies, turns, strict=True):
            g = grad(loss)(theta, x, k)
            theta = {name: value - self.settings.lr * g[name] for name, value in theta.items()}
        return functional_call(self.model, theta, (image[None],))[0]

    def alone(self, image: Tensor, copies: Tensor, turns: Tensor) -> Tensor:
        """Train the model's own weights on one image."""
        theta: list[Tensor] = [value.requires_grad_() for value in self.theta.values()]
        for x, k in zip(copies, turns, strict=True):
            with self.network.autocast():
                loss = F.cross_entropy(self.rotation(x).float(), k)
            g = torch.autograd.grad(loss, theta, materialize_grads=True)
            with torch.no_grad():
                torch._foreach_add_(theta, g, alpha=-self.settings.lr)
        with torch.no_grad():
            logits = self.predict(image[None]).logits
        if self.settings.mode == "standard":
            self.restore()
        return logits


class _Rotation(nn.Module):
    """The rotation branch as a forward pass, which is all that `functional_call` can run."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.rotation_logits(images)
