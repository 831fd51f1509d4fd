"""Test-time training: Sun et al., ICML 2020."""

from typing import Annotated, Any, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.augment import Normalisation, turned_crops
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.settings import Rate
from shiftlab.schema import Folded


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
        steps: PositiveInt | None = None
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
        self.rotation_logits = model.rotation_logits
        self.theta = [value.requires_grad_() for value in model.rotation_parameters()]
        self.theta_0 = [value.detach().clone() for value in self.theta]
        self.steps = self.settings.steps or (10 if self.settings.mode == "standard" else 1)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        scale, logits = Normalisation.of(self.model, images), []
        for image, pixels in zip(images, scale.pixels(images), strict=True):
            for _ in range(self.steps):
                copies, turns = turned_crops(
                    pixels, self.settings.copies, flip=self.settings.flip, generator=self.generator
                )
                self.descend(scale.inputs(copies), turns)
            with torch.no_grad():
                logits.append(self.predict(image[None]).logits)
                if self.settings.mode == "standard":
                    torch._foreach_copy_(self.theta, self.theta_0)
        self.mark_stepped()
        return torch.cat(logits)

    def descend(self, copies: Tensor, turns: Tensor) -> None:
        """One step of plain SGD on the rotation loss."""
        with self.network.autocast():
            logits = self.rotation_logits(copies)
        loss = F.cross_entropy(logits.float(), turns)
        gradients = torch.autograd.grad(loss, self.theta, materialize_grads=True)
        with torch.no_grad():
            torch._foreach_add_(self.theta, gradients, alpha=-self.settings.lr)
