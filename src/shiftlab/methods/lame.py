"""Laplacian adjusted maximum-likelihood estimation: Boudiaf et al., CVPR 2022."""

from typing import Annotated, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import functional as F

from shiftlab.methods.core.method import Method
from shiftlab.schema import Folded

ROUNDS = 100


def knn_affinities(distances: Tensor, k: int) -> Tensor:
    """1 for each image's k nearest others, and 0 elsewhere."""
    k = min(k, len(distances) - 1)
    distances.fill_diagonal_(torch.inf)
    nearest = distances.topk(k, largest=False).indices
    return torch.zeros_like(distances).scatter(1, nearest, 1.0)


def rbf_affinities(distances: Tensor, k: int) -> Tensor:
    """exp(−d² / 2σ²), where σ is the mean distance to the k-th nearest image, itself included."""
    k = min(k, len(distances))
    sigma = distances.kthvalue(k).values.mean().clamp(min=1e-12)
    return torch.exp(-((distances / sigma) ** 2) / 2)


def laplacian_optimisation(log_p: Tensor, w: Tensor) -> Tensor:
    """ln Y, after Y ← softmax(ln p + W Y) is repeated until the energy settles."""
    scores = log_p
    y = scores.softmax(1)
    energy = log_p.new_zeros(())
    settled = torch.zeros_like(energy, dtype=torch.bool)
    for round_number in range(ROUNDS):
        scores = torch.where(settled, scores, log_p + w @ y)
        y = scores.softmax(1)
        last_energy = energy
        energy = (y * (y.clamp(min=1e-20).log() - scores)).sum()
        if round_number > 1:
            settled |= (energy - last_energy).abs() <= 1e-8 * last_energy.abs()
        # Reading `settled` would wait for a GPU, so a GPU runs the remaining rounds to no effect.
        if settled.is_cpu and settled:
            break
    return scores.log_softmax(1)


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
        if self.settings.symmetric:
            w = (w + w.T) / 2
        log_y = laplacian_optimisation(log_p, w)
        self.mark_stepped()
        return log_y

    def affinities(self, f: Tensor) -> Tensor:
        """W, between every two of the unit vectors `f`."""
        if self.settings.affinity == "linear":
            return f @ f.T
        distances = torch.cdist(f, f, compute_mode="donot_use_mm_for_euclid_dist")
        if self.settings.affinity == "knn":
            return knn_affinities(distances, self.settings.neighbours)
        return rbf_affinities(distances, self.settings.neighbours)
