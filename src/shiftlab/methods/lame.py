"""Laplacian adjusted maximum-likelihood estimation: Boudiaf et al., CVPR 2022."""

from typing import Annotated, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from shiftlab.methods.core.method import Method
from shiftlab.schema import Folded

ROUNDS = 100


class LAME(Method):
    r"""LAME changes no weight. It makes images with near features agree on their class.

    $$Y \leftarrow \mathrm{softmax}(\ln p + W Y) \quad \text{until it settles}$$

    $W$ is the `affinity` between the batch's features, scaled to length 1. It suits batches that
    hold few classes, and does much harm to shuffled ones.
    """

    class Settings(Method.Settings):
        affinity: Annotated[Literal["rbf", "knn", "linear"], Folded] = "rbf"
        neighbours: PositiveInt = 5
        symmetric: bool = False

    title = "LAME"

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        batch = self.predict(images)
        log_p = torch.log(batch.logits.softmax(1) + 1e-10)
        if len(images) == 1:
            return log_p
        w = self.affinities(F.normalize(batch.features, dim=1))
        w = (w + w.T) / 2 if self.settings.symmetric else w
        y, scores, energy = log_p.softmax(1), log_p, log_p.new_zeros(())
        settled = torch.zeros_like(energy, dtype=torch.bool)
        for turn in range(ROUNDS):
            scores = scores.where(settled, log_p + w @ y)
            y, before = scores.softmax(1), energy
            energy = (y * (y.clamp(min=1e-20).log() - scores)).sum()
            if turn > 1:
                settled |= (energy - before).abs() <= 1e-8 * before.abs()
            if settled.is_cpu and settled:  # a GPU runs the idle rounds, and is never waited for
                break
        self.mark_stepped()
        return scores.log_softmax(1)

    def affinities(self, f: Tensor) -> Tensor:
        if self.settings.affinity == "linear":
            return f @ f.T
        d = torch.cdist(f, f, compute_mode="donot_use_mm_for_euclid_dist")
        k = self.settings.neighbours
        if self.settings.affinity == "knn":
            nearest = d.fill_diagonal_(torch.inf).topk(min(k, len(f) - 1), largest=False).indices
            return torch.zeros_like(d).scatter(1, nearest, 1.0)
        sigma = d.kthvalue(min(k, len(f))).values.mean().clamp(min=1e-12)
        return torch.exp(-((d / sigma) ** 2) / 2)
