"""Formulas that several methods use."""

import torch
from torch import Tensor
from torch.nn import functional as F


def entropy(logits: Tensor) -> Tensor:
    """H = −Σ p ln p of each row's softmax, in nats."""
    log_p = logits.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def bounded(features: Tensor) -> Tensor:
    """CFA's h: each feature vector standardised over its own entries, then squashed by tanh."""
    return torch.tanh(F.layer_norm(features, features.shape[-1:], eps=1e-5))


def cross_entropy(targets: Tensor, logits: Tensor) -> Tensor:
    """CE = −Σ softmax(targets) ln softmax(logits) of each row."""
    return -(targets.softmax(1) * logits.log_softmax(1)).sum(1)


def symmetric_cross_entropy(logits: Tensor, others: Tensor) -> Tensor:
    log_p, log_q = logits.log_softmax(1), others.log_softmax(1)
    return -(log_p.exp() * log_q + log_q.exp() * log_p).sum(1) / 2
