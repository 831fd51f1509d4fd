"""Turn a copy of an adapting network into an ordinary model, which no longer learns."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from shiftlab.methods.core import fast
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.network import Network
from shiftlab.methods.core.readout import RULED_OUT


def store_batch_stats(network: Network, batches: Iterable[Tensor]) -> None:
    """Each layer that normalises by the batch stores its mean statistics over `batches`."""
    layers = [x for x in batch_norms(network.model) if x.training and x.running_mean is not None]
    if not layers:
        return
    momenta = [layer.momentum for layer in layers]
    seen = 0
    for images in batches:
        if seen and len(images) == 1:
            continue
        seen += len(images)
        for layer in layers:
            layer.track_running_stats = True
            layer.momentum = len(images) / seen
        network(network.admit(images))
    for layer, momentum in zip(layers, momenta, strict=True):
        layer.momentum = momentum


def shift_features(network: Network, shift: Tensor) -> None:
    """Have the classifier read f + `shift`, by way of its bias."""
    weight = network.head.weight.flatten(1)
    _bias(network).add_(weight @ shift.expand(weight.shape[1]))


def replace_classifier(network: Network, weight: Tensor) -> None:
    """Have `weight`, with a row for each class that may be predicted, give the logits."""
    readout = network.readout
    assert readout.rows is not None
    if readout.width == 1:  # a single logit is the difference between two
        rows = [readout.rows[0]]
        weight = weight[1:] - weight[:1]
    else:
        rows = [readout.rows[column] for column in readout.among or range(readout.width)]
    network.head.weight[rows] = weight.view(-1, *network.head.weight.shape[1:])
    if network.head.bias is not None or readout.among:
        _bias(network).fill_(RULED_OUT)[rows] = 0


def plain(network: Network) -> nn.Module:
    """Its model with torch's own layers, in evaluation mode."""
    network.set_modes(batch_stats=False)
    fast.decelerate(network.model)
    return network.model


def _bias(network: Network) -> Tensor:
    head = network.head
    if head.bias is None:
        head.bias = nn.Parameter(torch.zeros_like(head.weight.flatten(1)[:, 0]), False)
    return head.bias
