"""The CFA paper's methods as a plain float32 eager loop: what every ratio is measured against.

It is written the obvious way and is not slowed on purpose: all that does not adapt is frozen, so
no weight gradient is wasted. The tests check that it gives shiftlab's answers.
"""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

METHODS = ("source", "t3a", "tent", "pl", "shot_im", "tfa", "cfa_f", "cfa_c", "cfa")
Stats = dict[str, Tensor]


def forward(model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    features: list[Tensor] = []
    with model.get_classifier().register_forward_pre_hook(lambda _, x: features.append(x[0])):
        return model(images), features[0]


def squash(features: Tensor) -> Tensor:
    return F.layer_norm(features, features.shape[1:]).tanh()


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1)


@torch.no_grad()
def source_stats(model: nn.Module, batches: Sequence[tuple[Tensor, Tensor]]) -> Stats:
    """Two passes, as the CFA authors make: one for the means, and one for what is centred."""
    weight = model.get_classifier().weight
    classes, width = weight.shape
    zeros = weight.new_zeros
    by_class = zeros(classes, width)
    counts = zeros(classes)
    raw_mean = zeros(width)
    for images, labels in batches:
        features = forward(model, images)[1]
        by_class.index_add_(0, labels, squash(features))
        counts += labels.bincount(minlength=classes)
        raw_mean += features.sum(0)
    n = counts.sum()
    moments = zeros(3, width)
    covariance = zeros(width, width)
    moments[0] = by_class.sum(0) / n
    raw_mean = raw_mean / n
    for images, _ in batches:
        features = forward(model, images)[1]
        for k in (2, 3):
            moments[k - 1] += ((squash(features) - moments[0]) ** k).sum(0) / n
        covariance += (features - raw_mean).T @ (features - raw_mean) / (n - 1)
    return {
        "moments": moments,
        "class_means": by_class / counts.clamp(min=1)[:, None],
        "mean": raw_mean,
        "covariance": covariance,
    }


def loss(method: str, logits: Tensor, features: Tensor, stats: Stats) -> Tensor:
    if method == "tent":
        return entropy(logits).mean()
    if method == "pl":
        return F.cross_entropy(logits, logits.argmax(1))
    if method == "shot_im":
        mean = logits.softmax(1).mean(0)
        return entropy(logits).mean() + (mean * mean.log()).sum()
    if method == "tfa":
        mean_gap = stats["mean"] - features.mean(0)
        covariance_gap = stats["covariance"] - features.T.cov()
        return mean_gap.square().sum() + covariance_gap.square().sum()
    h = squash(features)
    predicted = logits.argmax(1)
    terms = []
    if method != "cfa_c":
        moments = [h.mean(0), *(((h - h.mean(0)) ** k).mean(0) for k in (2, 3))]
        terms += [(stats["moments"][k] - m).norm() / 2 ** (k + 1) for k, m in enumerate(moments)]
    if method != "cfa_f":
        present = predicted.unique()
        for c in present:
            gap = stats["class_means"][c] - h[predicted == c].mean(0)
            terms.append(gap.norm() / 2 / len(present))
    return torch.stack(terms).sum()


class Supports:
    """T3A's bookkeeping: one growing list, filtered class by class and summed anew each batch."""

    def __init__(self, head: nn.Linear, filter_size: int = 100) -> None:
        self.head = head
        self.filter_size = filter_size
        self.vectors = head.weight.detach()
        logits = head(self.vectors).detach()
        self.labels = logits.argmax(1)
        self.entropies = entropy(logits)

    @torch.no_grad()
    def __call__(self, features: Tensor) -> Tensor:
        logits = self.head(features)
        vectors = torch.cat([self.vectors, features])
        labels = torch.cat([self.labels, logits.argmax(1)])
        entropies = torch.cat([self.entropies, entropy(logits)])
        best = []
        for c in range(self.head.out_features):
            members = (labels == c).nonzero()[:, 0]
            best.append(members[entropies[members].argsort()[: self.filter_size]])
        keep = torch.cat(best)
        self.vectors = vectors[keep]
        self.labels = labels[keep]
        self.entropies = entropies[keep]
        one_hot = F.one_hot(self.labels, self.head.out_features).float()
        return features @ F.normalize(F.normalize(self.vectors, dim=1).T @ one_hot, dim=0)


def adapt(
    model: nn.Module, method: str, stats: Stats, lr: float = 1e-3
) -> Callable[[Tensor], Tensor]:
    model = copy.deepcopy(model).eval().requires_grad_(False)
    if method == "source":
        return model
    if method == "t3a":
        supports = Supports(model.get_classifier())
        return lambda images: supports(forward(model, images)[1])
    kinds = nn.LayerNorm | nn.BatchNorm2d
    norms = nn.ModuleList(m for m in model.modules() if isinstance(m, kinds)).train()
    optimizer = torch.optim.SGD(norms.requires_grad_().parameters(), lr, momentum=0.9)

    def step(images: Tensor) -> Tensor:
        logits, features = forward(model, images)
        optimizer.zero_grad()
        loss(method, logits, features, stats).backward()
        nn.utils.clip_grad_norm_(norms.parameters(), 1.0)
        optimizer.step()
        return logits.detach()

    return step
