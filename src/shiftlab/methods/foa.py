"""Forward-optimisation adaptation: Niu et al., ICML 2024."""

from math import prod, sqrt
from typing import Any

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.batch import TooFewImages
from shiftlab.methods.core.maths import entropy, running_mean
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.search import FixedSearch, Search
from shiftlab.methods.core.settings import TwoOrMore, Views, Weight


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
        population: TwoOrMore = 27
        stats_weight: Weight = 0.4
        views: Views = "random"

    title = "FOA"
    needs_stats = True
    inner_layers = ("blocks.*.norm1", "norm")

    def replace_layers(self) -> None:
        """Replace nothing, but refuse another kind of model before its layers are looked for."""
        from timm.models import VisionTransformer

        if not isinstance(self.model, VisionTransformer) or self.model.global_pool != "token":
            raise ShiftlabError(
                f"FOA needs one of timm's ViTs with a class token, and {type(self.model).__name__} "
                "is none. Use such a model, or a method such as 't3a'."
            )

    def start(self) -> None:
        vit: Any = self.model
        # A block's output is read where it is next normalised: in the next block, or at the end.
        self.names = [f"blocks.{k}.norm1" for k in range(1, len(vit.blocks))] + ["norm"]
        source = [self.stats.layers[name] for name in self.names]
        self.mu_0 = self.constant(torch.cat([layer.mean for layer in source]))
        self.sigma_0 = self.constant(torch.cat([layer.std for layer in source]))
        self.r: Tensor | None = None
        if self.settings.prompts > 0:
            search = FixedSearch if self.settings.views == "fixed" else Search
            self.search = search(self.first_prompts().numpy(), self.settings.population, self.seed)

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        if self.settings.prompts > 0:
            candidates, best = self.search_once(images)
        else:
            candidates = [self.predict(images).features]
            best = 0
        shift = 0 if self.r is None else self.final_part(self.mu_0) - self.r
        self.r = running_mean(self.r, torch.cat(candidates).mean(0))
        self.mark_stepped()
        return self.apply_head(candidates[best] + shift)

    def predict_only(self, images: Tensor) -> Tensor:
        if self.r is None:
            return self.predict(images).logits
        if self.settings.prompts > 0:
            f = self.final_part(self.class_tokens(images, self.constant(self.search.winner)))
        else:
            f = self.predict(images).features
        return self.apply_head(f + self.final_part(self.mu_0) - self.r)

    def first_prompts(self) -> Tensor:
        """Xavier-uniform prompts, as one vector."""
        vit: Any = self.model
        values_in_patch = 3 * prod(vit.patch_embed.patch_size)
        bound = sqrt(6 / (values_in_patch + vit.embed_dim))
        uniform = torch.rand(self.settings.prompts * vit.embed_dim, generator=self.generator)
        return bound * (2 * uniform.double() - 1)

    def search_once(self, images: Tensor) -> tuple[list[Tensor], int]:
        """Run one generation. Return each candidate's features, and the number of the best."""
        if len(images) == 1:
            raise TooFewImages("FOA takes a deviation over the batch. Use two images or more.")
        population = [self.constant(prompts) for prompts in self.search.ask()]
        tokens = [self.class_tokens(images, prompts) for prompts in population]
        costs = torch.stack([self.cost(g) for g in tokens]).cpu()
        self.search.tell(costs.tolist())
        return [self.final_part(g) for g in tokens], int(costs.argmin())

    def class_tokens(self, images: Tensor, prompts: Tensor) -> Tensor:
        """g: the class token after each block, side by side, when the input has these prompts."""
        vit: Any = self.model

        def insert_prompts(layer: nn.Module, inputs: object, x: Tensor) -> Tensor:
            count, _, width = x.shape
            prompt_tokens = prompts.view(1, -1, width).expand(count, -1, -1).to(x.dtype)
            prefix = x[:, : vit.num_prefix_tokens]
            patches = x[:, vit.num_prefix_tokens :]
            return torch.cat([prefix, prompt_tokens, patches], 1)

        # `patch_drop` is the first layer after the position embedding.
        with vit.patch_drop.register_forward_hook(insert_prompts):
            layers = self.predict(images).layers
        return torch.cat([layers[name][:, 0] for name in self.names], 1)

    def final_part(self, g: Tensor) -> Tensor:
        """The last block's part of g, which is the feature f."""
        width = self.head.weight.shape[1]
        return g[..., -width:]

    def cost(self, g: Tensor) -> Tensor:
        sigma, mu = torch.std_mean(g, 0)
        gap = (mu - self.mu_0).square().sum() + (sigma - self.sigma_0).square().sum()
        h = entropy(self.apply_head(self.final_part(g))).sum()
        return h + self.settings.stats_weight * len(g) / 64 * gap
