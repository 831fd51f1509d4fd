"""Finds a model's classifier by running the model, and how the classifier's output is returned."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab.methods.core.readout import (
    RULED_OUT,
    Head,
    Readout,
    guess_head,
    is_linear,
    two_sided,
)


class _Call(NamedTuple):
    """What went into a linear layer, and what came out."""

    features: Tensor
    output: Tensor


def trace_head(model: nn.Module, run: Callable[[], Tensor]) -> tuple[Head, Readout]:
    """Find the classifier in one `run` of the model, and how its output becomes the model's.

    With an adapter or an ensemble, several linear layers feed the output. The head is then the
    one with the widest input.
    """
    guess = guess_head(model)
    with torch.enable_grad():
        output, calls = _run_with_cuts(model, run)
        if not calls:
            return guess, Readout(output.shape[1], rows=None)
        last_layers = _last_layers(output, calls)

    def preference(layer: Head) -> tuple[int, bool]:
        return layer.weight.shape[1], layer is guess

    head = max(reversed(last_layers), key=preference)  # of equals, the one that ran last
    output = output.detach()
    head_output = calls[head].output.detach()
    readout = _infer_readout(output, head_output)
    if len(last_layers) > 1 and not output.equal(head_output):
        if _is_distilled(model) and head is guess:  # papers work on such a model's class head
            return head, Readout.plain(output.shape[1])
        return head, replace(readout, rows=None)
    if _departs_from_its_weights(head, calls[head].features.float(), head_output):
        return head, replace(readout, rows=None)
    return head, readout


def _run_with_cuts(model: nn.Module, run: Callable[[], Tensor]) -> tuple[Tensor, dict[Head, _Call]]:
    """The model's output, and each linear layer's last call, in the order of those calls.

    The graph is cut at every linear layer, so gradient reaches only the last ones.
    """
    calls: dict[Head, _Call] = {}

    def cut(layer: Any, inputs: tuple[Tensor, ...], output: Any) -> Any:
        if not inputs or not isinstance(output, Tensor):
            return output
        leaf = output.detach().requires_grad_()
        calls.pop(layer, None)  # so that a layer that runs again moves to the end
        calls[layer] = _Call(inputs[0].detach(), leaf)
        return leaf.clone()  # the model may mask its logits in place

    with ExitStack() as stack:
        for layer in filter(is_linear, model.modules()):
            stack.enter_context(layer.register_forward_hook(cut))
        output = run()
    return output, calls


def _last_layers(output: Tensor, calls: dict[Head, _Call]) -> list[Head]:
    """The layers that the output's gradient reaches, or else the one that ran last."""
    layers = list(calls)
    if output.requires_grad:
        leaves = [call.output for call in calls.values()]
        gradients = torch.autograd.grad(output.sum(), leaves, allow_unused=True)
        gradient_at = dict(zip(layers, gradients, strict=True))
        reached = [layer for layer in layers if gradient_at[layer] is not None]
        if reached:
            return reached
    return [layers[-1]]


def _is_distilled(model: Any) -> bool:
    """Whether the model names two heads, as timm's distilled models do."""
    return hasattr(model, "get_classifier") and isinstance(model.get_classifier(), tuple)


def _departs_from_its_weights(head: Head, features: Tensor, head_output: Tensor) -> bool:
    """Whether the head is more than W f + b, as is a subclass of Linear with its own adapter."""
    if features.ndim != 2:
        return False
    expected = F.linear(features, head.weight, head.bias)
    return bool((expected - head_output).norm() > 0.02 * expected.norm())


def _infer_readout(output: Tensor, head_output: Tensor) -> Readout:
    """Compare a model's output with its head's, to learn what the model does in between."""
    output = output.float().cpu()
    head_output = head_output.float().cpu()
    width = output.shape[1]
    if head_output.ndim != 2:  # the head is applied at every position
        if width in (head_output.shape[1], head_output.shape[-1]):
            return Readout.plain(width)
        return Readout(width, rows=None)
    if output.equal(head_output):
        return Readout.plain(width)
    if (rows := _selected_rows(output, head_output)) is not None:
        return Readout(width, rows)
    if (output <= RULED_OUT).any() and head_output.min() > RULED_OUT:
        return Readout(width, rows=None, masked=True)

    readout = replace(Readout.plain(width), probabilities=_are_probabilities(output, head_output))
    if output.shape != head_output.shape:
        return replace(readout, rows=None)
    if _disagree(readout.logits(output), two_sided(head_output)):
        return replace(readout, rows=None)
    return readout


def _selected_rows(output: Tensor, head_output: Tensor) -> tuple[int, ...] | None:
    """The head's row behind each column of `output`, or None if some column is not the head's."""
    row_of = {tuple(column): row for row, column in enumerate(head_output.T.tolist())}
    columns = [tuple(column) for column in output.T.tolist()]
    if not all(column in row_of for column in columns):
        return None
    return tuple(row_of[column] for column in columns)


def _are_probabilities(output: Tensor, head_output: Tensor) -> bool:
    """Whether `output` is a distribution over classes, or the sigmoid of a single logit."""
    sums_to_one = (output.sum(1) - 1).abs() < 1e-2
    if (output >= 0).all() and sums_to_one.all():
        return True
    is_binary = output.shape[1] == 1 and head_output.shape[1] == 1
    return is_binary and output.allclose(head_output.sigmoid(), atol=1e-3)


def _disagree(logits: Tensor, head_logits: Tensor) -> bool:
    """Whether two sets of logits favour different classes, whatever their offsets and scales."""
    logits = logits - logits.mean(1, keepdim=True)
    head_logits = head_logits - head_logits.mean(1, keepdim=True)
    return bool(F.cosine_similarity(logits, head_logits).mean() < 0.5)
