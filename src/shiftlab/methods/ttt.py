"""Test-time training: Sun et al., ICML 2020."""

from typing import Annotated, Any, Literal, NamedTuple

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

# The standard mode takes no more memory than a training batch of 256 CIFAR images.
PIXELS_AT_ONCE = 256 * 32 * 32
# Above this many pixels × parameters, one image keeps a CPU busy, and `vmap` only slows it down.
SMALL_WORK = 2**29
DEFAULT_STEPS = {"standard": 10, "online": 1}


class RotationTask(NamedTuple):
    """One image's turned copies and their numbers of turns, each as steps × copies."""

    copies: Tensor
    turns: Tensor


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
        branch = set(model.rotation_parameters())
        self.theta = {name: value for name, value in model.named_parameters() if value in branch}
        self.steps = self.settings.steps or DEFAULT_STEPS[self.settings.mode]

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        normalisation = Normalisation.of(self.model, images)
        self.mark_stepped()
        at_once = self.images_at_once(images)
        logits = []
        for chunk in images.split(at_once):
            tasks = [self.rotation_task(image, normalisation) for image in chunk]
            if at_once == 1:
                logits.append(self.train_in_place(chunk[0], tasks[0]))
            else:
                logits.append(self.train_side_by_side(chunk, tasks))
        return torch.cat(logits).float()

    def images_at_once(self, images: Tensor) -> int:
        """How many images train side by side, each with its own weights. It affects only speed."""
        height, width = images.shape[2:]
        pixels = self.settings.copies * height * width
        parameters = sum(value.numel() for value in self.theta.values())
        keeps_a_cpu_busy = images.is_cpu and pixels * parameters > SMALL_WORK
        if self.settings.mode == "online" or keeps_a_cpu_busy:
            return 1
        return max(1, PIXELS_AT_ONCE // pixels)

    def rotation_task(self, image: Tensor, normalisation: Normalisation) -> RotationTask:
        n = self.settings.copies
        pixels, turns = turned_crops(
            normalisation.pixels(image),
            self.steps * n,
            flip=self.settings.flip,
            generator=self.generator,
        )
        copies = normalisation.inputs(pixels)
        return RotationTask(copies.unflatten(0, (self.steps, n)), turns.view(self.steps, n))

    def train_in_place(self, image: Tensor, task: RotationTask) -> Tensor:
        """Train the model's own weights on one image, and return the image's logits."""
        theta: list[Tensor] = [value.requires_grad_() for value in self.theta.values()]
        for x, k in zip(task.copies, task.turns, strict=True):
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

    def train_side_by_side(self, images: Tensor, tasks: list[RotationTask]) -> Tensor:
        """Train new weights for each image, all at once, and return the images' logits."""
        copies = torch.stack([task.copies for task in tasks])
        turns = torch.stack([task.turns for task in tasks])
        with self.network.autocast():
            return vmap(self.train_new_weights)(images, copies, turns)

    def train_new_weights(self, image: Tensor, copies: Tensor, turns: Tensor) -> Tensor:
        """One image's logits under weights trained for it. The model's own are never written."""

        def loss(theta: dict[str, Tensor], x: Tensor, k: Tensor) -> Tensor:
            weights = {f"model.{name}": value for name, value in theta.items()}
            rotation_logits = functional_call(self.rotation, weights, (x,))
            return F.cross_entropy(rotation_logits.float(), k)

        theta: dict[str, Tensor] = dict(self.theta)
        for x, k in zip(copies, turns, strict=True):
            g = grad(loss)(theta, x, k)
            theta = {name: value - self.settings.lr * g[name] for name, value in theta.items()}
        return functional_call(self.model, theta, (image[None],))[0]


class _Rotation(nn.Module):
    """The rotation branch as a forward pass, which is all that `functional_call` can run."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model.rotation_logits(images)
