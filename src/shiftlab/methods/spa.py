"""Self-bootstrapping test-time adaptation: Niu et al., ICML 2025."""

from math import ceil, sqrt

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from shiftlab.methods.core.method import GradientMethod
from shiftlab.methods.core.settings import Clip, Modulate, Rate, Share, Views


def low_frequencies(side: int) -> Tensor:
    """The frequencies, with their signs, in the central fifth of a centred spectrum."""
    width = max(1, side // 5)
    start = ceil((side - width) / 2)
    place_of_zero = side // 2
    return torch.arange(start, start + width) - place_of_zero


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
        self.a: Tensor | None = None  # made once the size of the images is known

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        with torch.no_grad():
            z = self.predict(images).logits
        a = self.noise_levels(images).clone().requires_grad_()
        masked = self.masked(images)
        noisy = self.noisy(images, a)
        losses = [self.disagreement(z, masked, "frequencies"), self.disagreement(z, noisy, "noise")]
        self.update(torch.stack(losses).sum())
        self.climb(a)
        return z

    def disagreement(self, z: Tensor, view: Tensor, view_name: str) -> Tensor:
        """The mean of KL(p̄ ‖ p̃), over the images that the view makes less confident."""
        log_p = z.log_softmax(1)
        with self.head.register_forward_pre_hook(self.project):
            log_q = self.predict(view).logits.log_softmax(1)
        weakened = log_q.amax(1) < log_p.amax(1)
        self.tally(f"passed_{view_name}", weakened)
        kl = (log_p.exp() * (log_p - log_q)).sum(1)
        return (kl * weakened).sum() / weakened.sum().clamp(min=1)

    def project(self, head: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
        """A hook that passes the classifier's input through the projector."""
        channel_axis = 1 if isinstance(head, nn.Conv2d) else -1
        f = inputs[0].movedim(channel_axis, -1).float()
        return (f @ self.projector.T).movedim(-1, channel_axis)

    def masked(self, x: Tensor) -> Tensor:
        """The images without a random share of their low frequencies."""
        count, channels, height, width = x.shape
        u, v = torch.cartesian_prod(low_frequencies(height), low_frequencies(width)).T
        # In a real image (u, v) mirrors (−u, −v), so one draw decides for both.
        in_one_half = (u < 0) | ((u == 0) & (v >= 0))
        u = u[in_one_half]
        v = v[in_one_half]
        draws = torch.rand(count, channels, len(u), generator=self.generator)
        kept = draws >= self.settings.mask_ratio
        mask = torch.ones(x.shape, dtype=torch.bool)
        mask[..., u, v] = kept
        mask[..., -u, -v] = kept
        spectrum = torch.fft.fft2(x) * mask.to(self.device)
        return torch.fft.ifft2(spectrum).real

    def noisy(self, x: Tensor, a: Tensor) -> Tensor:
        """The images with square k made noise by the share a_k²."""
        height, width = x.shape[2:]
        if self.settings.views == "fixed":  # a chessboard of ±2
            noise = 2 * (-1.0) ** (torch.arange(height)[:, None] + torch.arange(width))
        else:
            noise = torch.randn(x.shape[1:], generator=self.generator)
        side = self.settings.patch
        share = a.square().repeat_interleave(side, 0).repeat_interleave(side, 1)
        share = share[:height, :width]
        return ((1 - share) * x + share * noise.to(self.device)).clamp(-1, 1)

    def noise_levels(self, images: Tensor) -> Tensor:
        """a, with an entry for each square. It starts afresh if the images change their size."""
        squares = [ceil(side / self.settings.patch) for side in images.shape[2:]]
        if self.a is None or list(self.a.shape) != squares:
            self.a = images.new_full(squares, sqrt(self.settings.noise_ratio))
            self.velocity = torch.zeros_like(self.a)
        return self.a

    def climb(self, a: Tensor) -> None:
        """Move a up its gradient with momentum, then rescale a² to the mean `noise_ratio`."""
        assert a.grad is not None
        self.velocity = 0.9 * self.velocity + a.grad
        a = a.detach() + self.velocity
        mean_share = a.square().mean().clamp(min=1e-30)
        scale = (self.settings.noise_ratio / mean_share).sqrt()
        self.a = (a * scale).clamp(-1, 1)
