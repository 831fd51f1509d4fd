"""Formulas that several methods use."""

from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

Value = TypeVar("Value", Tensor, float)


def entropy(logits: Tensor) -> Tensor:
    """H = −Σ p ln p of each row's softmax, in nats."""
    log_p = logits.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def marginal_entropy(logits: Tensor) -> Tensor:
    """H(p̄), where p̄ is the mean of the rows' softmaxes."""
    # This is ln p̄ up to a constant, and stays finite when a class's probability underflows.
    mean_logits = logits.log_softmax(1).logsumexp(0)
    return entropy(mean_logits)


def bounded(features: Tensor) -> Tensor:
    """h: each feature vector standardised over its own entries, then squashed by tanh."""
    return torch.tanh(F.layer_norm(features, features.shape[-1:], eps=1e-5))


def cross_entropy(targets: Tensor, logits: Tensor) -> Tensor:
    """CE = −Σ softmax(targets) ln softmax(logits) of each row."""
    return -(targets.softmax(1) * logits.log_softmax(1)).sum(1)


def symmetric_cross_entropy(logits: Tensor, others: Tensor) -> Tensor:
    """The mean of CE(logits, others) and CE(others, logits), of each row."""
    log_p = logits.log_softmax(1)
    log_q = others.log_softmax(1)
    return -(log_p.exp() * log_q + log_q.exp() * log_p).sum(1) / 2


def running_mean(mean: Value | None, new: Value) -> Value:
    """m ← 0.9 m + 0.1 new. A mean that is still None starts at the first value."""
    if mean is None:
        return new
    return 0.9 * mean + 0.1 * new
