"""Self-bootstrapping test-time adaptation: Niu et al., ICML 2025."""

from math import ceil, sqrt

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from shiftlab.methods.core.method import GradientMethod
from shiftlab.methods.core.settings import Clip, Modulate, Rate, Share, Views


def low_frequencies(side: int) -> Tensor:
    """The central fifth of a spectrum."""
    width = max(1, side // 5)
    return torch.arange(width) + side - width - (side - width) // 2 - side // 2


class SPA(GradientMethod):
    r"""SPA makes two weakened views of an image agree with the prediction for the image itself.

    $$L = \sum_{\text{views}} \operatorname*{mean}_{\max \tilde p_i < \max p_i}
      \mathrm{KL}(\bar p_i \,\Vert\, \tilde p_i)$$

    One view loses a share `mask_ratio` of its low frequencies. In the other, square $k$ is noise
    by a share $a_k^2$, which climbs the same gradient and has the mean `noise_ratio`. The views'
    features pass through a learnt projector, and $\bar p$ carries no gradient.
    """

    class Settings(GradientMethod.Settings):
        modulate: Modulate = ("norms",)
        lr: Rate = 0.01
        clip: Clip = None
        projector_lr: Rate = 0.05
        mask_ratio: Share = 0.2
        noise_ratio: Share = 0.4
        patch: PositiveInt = 16
        views: Views = "random"

    title = "SPA"

    def start(self) -> None:
        identity = torch.eye(self.head.weight.shape[1])
        self.projector = self.add_parameter(identity, lr=self.settings.projector_lr)
        self.a: Tensor | None = None  # made for the size of the images

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        with torch.no_grad():
            z = self.predict(images).logits
        squares = [ceil(side / self.settings.patch) for side in images.shape[2:]]
        if self.a is None or list(self.a.shape) != squares:
            self.a = images.new_full(squares, sqrt(self.settings.noise_ratio))
            self.velocity = torch.zeros_like(self.a)
        a = self.a.clone().requires_grad_()
        views = {"frequencies": self.masked(images), "noise": self.noisy(images, a)}
        self.update(torch.stack([self.disagreement(z, *each) for each in views.items()]).sum())
        assert a.grad is not None
        self.velocity = 0.9 * self.velocity + a.grad
        a = self.a + self.velocity
        scale = (self.settings.noise_ratio / a.square().mean().clamp(min=1e-30)).sqrt()
        self.a = (a * scale).clamp(-1, 1)
        return z

    def disagreement(self, z: Tensor, name: str, view: Tensor) -> Tensor:
        def project(head: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            at = 1 if isinstance(head, nn.Conv2d) else -1
            return (inputs[0].movedim(at, -1).float() @ self.projector.T).movedim(-1, at)

        with self.head.register_forward_pre_hook(project):
            log_p, log_q = z.log_softmax(1), self.predict(view).logits.log_softmax(1)
        keep = log_q.amax(1) < log_p.amax(1)
        self.tally(f"passed_{name}", keep)
        return ((log_p.exp() * (log_p - log_q)).sum(1) * keep).sum() / keep.sum().clamp(min=1)

    def masked(self, x: Tensor) -> Tensor:
        u, v = torch.cartesian_prod(*map(low_frequencies, x.shape[2:])).T
        half = (u < 0) | ((u == 0) & (v >= 0))
        u, v, keep = u[half], v[half], torch.ones(x.shape, dtype=torch.bool)
        drawn = torch.rand(*x.shape[:2], len(u), generator=self.generator)
        keep[..., u, v] = keep[..., -u, -v] = drawn >= self.settings.mask_ratio
        return torch.fft.ifft2(torch.fft.fft2(x) * keep.to(self.device)).real

    def noisy(self, x: Tensor, a: Tensor) -> Tensor:
        (height, width), side = x.shape[2:], self.settings.patch
        if self.settings.views == "fixed":
            noise = 2 * (-1.0) ** (torch.arange(height)[:, None] + torch.arange(width))
        else:
            noise = torch.randn(x.shape[1:], generator=self.generator)
        share = a.square().repeat_interleave(side, 0).repeat_interleave(side, 1)[:height, :width]
        return ((1 - share) * x + share * noise.to(self.device)).clamp(-1, 1)
