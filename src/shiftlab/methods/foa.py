"""Forward-optimisation adaptation: Niu et al., ICML 2024."""

from math import prod, sqrt
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.maths import entropy
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.network import TooFewImages
from shiftlab.methods.core.search import FixedSearch, Search
from shiftlab.methods.core.settings import Views, Weight


class FOA(Method):
    r"""FOA searches, without gradients, for input tokens that give a ViT the source's features.

    $$\text{cost} = \sum_i H(p_i) + \lambda \frac{B}{64}
      \left( \lVert \mu - \mu_0 \rVert^2 + \lVert \sigma - \sigma_0 \rVert^2 \right)$$

    $\mu$ and $\sigma$ are those of the class token after each block, and $\lambda$ is
    `stats_weight`. CMA-ES proposes `population` sets of `prompts` tokens. The best is scored, with
    its features shifted by the source's mean less a running mean $r$.
    """

    class Settings(Method.Settings):
        prompts: NonNegativeInt = 3
        population: Annotated[int, Field(ge=2)] = 27
        stats_weight: Weight = 0.4
        views: Views = "random"

    title = "FOA"
    needs_stats = True
    inner_layers = ("blocks.*.norm1", "norm")

    def replace_layers(self) -> None:
        from timm.models import VisionTransformer

        if not isinstance(self.model, VisionTransformer) or self.model.global_pool != "token":
            raise ShiftlabError(
                f"FOA needs one of timm's ViTs with a class token, and {type(self.model).__name__} "
                "is none. Use such a model, or a method such as 't3a'."
            )

    def start(self) -> None:
        vit: Any = self.model
        self.names = [*(f"blocks.{k}.norm1" for k in range(1, len(vit.blocks))), "norm"]
        pairs = zip(*(self.stats.layers[name] for name in self.names), strict=True)
        self.mu_0, self.sigma_0 = (self.constant(torch.cat(each)) for each in pairs)
        self.r: Tensor | None = None
        if size := self.settings.prompts * vit.embed_dim:
            bound = sqrt(6 / (3 * prod(vit.patch_embed.patch_size) + vit.embed_dim))
            first = bound * (2 * torch.rand(size, generator=self.generator).double() - 1)
            kind = FixedSearch if self.settings.views == "fixed" else Search
            self.search = kind(first.numpy(), self.settings.population, self.seed)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        if not self.settings.prompts:
            tried, best = [self.predict(images).features], 0
        elif len(images) == 1:
            raise TooFewImages("FOA takes a deviation over the batch. Use two images or more.")
        else:
            g = [self.class_tokens(images, self.constant(each)) for each in self.search.ask()]
            tried = [each[:, -self.head.weight.shape[1] :] for each in g]
            costs = torch.stack(list(map(self.cost, g, tried))).cpu()
            self.search.tell(costs.tolist())
            best = int(costs.argmin())
        f, q = tried[best], torch.cat(tried).mean(0)
        shift = 0 if self.r is None else self.mu_0[-len(q) :] - self.r
        self.r = q if self.r is None else 0.9 * self.r + 0.1 * q
        self.mark_stepped()
        return self.apply_head(f + shift)

    def predict_only(self, images: Tensor) -> Tensor:
        if self.r is None:
            return self.predict(images).logits
        width = len(self.r)
        f = (
            self.class_tokens(images, self.constant(self.search.winner))[:, -width:]
            if self.settings.prompts
            else self.predict(images).features
        )
        return self.apply_head(f + self.mu_0[-width:] - self.r)

    def class_tokens(self, images: Tensor, prompts: Tensor) -> Tensor:
        """g, with the prompts put in after the position embedding."""
        vit: Any = self.model

        def insert(_: object, __: object, x: Tensor) -> Tensor:
            tokens = prompts.view(1, -1, x.shape[2]).expand(len(x), -1, -1).to(x.dtype)
            return torch.cat(
                [x[:, : vit.num_prefix_tokens], tokens, x[:, vit.num_prefix_tokens :]], 1
            )

        with vit.patch_drop.register_forward_hook(insert):
            layers = self.predict(images).layers
        return torch.cat([layers[name][:, 0] for name in self.names], 1)

    def cost(self, g: Tensor, f: Tensor) -> Tensor:
        sigma, mu = torch.std_mean(g, 0)
        gap = (mu - self.mu_0).square().sum() + (sigma - self.sigma_0).square().sum()
        h = entropy(self.apply_head(f)).sum()
        return h + self.settings.stats_weight * len(g) / 64 * gap
