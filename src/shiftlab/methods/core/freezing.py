"""Turn a copy of an adapting network into an ordinary model, which no longer learns."""

from collections.abc import Iterable

from torch import Tensor, nn

from shiftlab.methods.core import fast
from shiftlab.methods.core.batchnorm import batch_norms, stores_stats
from shiftlab.methods.core.network import Network
from shiftlab.methods.core.readout import RULED_OUT, Head


def store_batch_stats(network: Network, batches: Iterable[Tensor]) -> None:
    """Have each layer that normalises by the batch store its mean statistics over `batches`."""
    layers = [
        layer for layer in batch_norms(network.model) if layer.training and stores_stats(layer)
    ]
    if not layers:
        return
    momenta = [layer.momentum for layer in layers]
    images_so_far = 0
    for images in batches:
        if images_so_far > 0 and len(images) == 1:  # BatchNorm may be unable to run a lone image
            continue
        images_so_far += len(images)
        for layer in layers:
            layer.track_running_stats = True
            layer.momentum = len(images) / images_so_far  # which weighs every image equally
        network(network.admit(images))
    for layer, momentum in zip(layers, momenta, strict=True):
        layer.momentum = momentum


def shift_features(network: Network, shift: Tensor) -> None:
    """Have the classifier read f + `shift`, by way of its bias."""
    weight = network.head.weight.flatten(1)
    bias = _ensure_bias(network.head)
    bias += weight @ shift.expand(weight.shape[1])


def replace_classifier(network: Network, weight: Tensor) -> None:
    """Have `weight`, with a row for each class that may be predicted, give the logits."""
    head = network.head
    readout = network.readout
    assert readout.rows is not None
    if readout.width == 1:  # a single logit is the difference between two
        rows = [readout.rows[0]]
        weight = weight[1:] - weight[:1]
    else:
        columns = readout.among or range(readout.width)
        rows = [readout.rows[column] for column in columns]
    head.weight[rows] = weight.view(-1, *head.weight.shape[1:])
    if head.bias is not None or readout.among:
        bias = _ensure_bias(head)
        bias.fill_(RULED_OUT)
        bias[rows] = 0


def plain_model(network: Network) -> nn.Module:
    """The network's model with torch's own layers, in evaluation mode."""
    network.set_modes(batch_stats=False)
    fast.decelerate(network.model)
    return network.model


def _ensure_bias(head: Head) -> Tensor:
    """The head's bias. A head without one is given one of zeros."""
    if head.bias is None:
        zeros = head.weight.new_zeros(len(head.weight))
        head.bias = nn.Parameter(zeros, requires_grad=False)
    return head.bias
