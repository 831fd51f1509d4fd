"""From what a model returns to the logits that a method works on, and back."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shiftlab.errors import ShiftlabError

Head = nn.Linear | nn.Conv2d
RULED_OUT = -1e4  # a logit whose probability is 0. At −∞, entropy would be NaN.


@dataclass(frozen=True)
class Readout:
    """A single logit z becomes (0, z), probabilities become their logarithms, and classes that are
    not `among` those wanted are dropped."""

    width: int  # of the model's output
    rows: tuple[int, ...] | None  # the head's row behind each column, if the head decides them
    probabilities: bool = False
    masked: bool = False
    among: tuple[int, ...] | None = None

    @classmethod
    def plain(cls, width: int) -> Self:
        return cls(width, tuple(range(width)))

    @classmethod
    def of(cls, output: Tensor, head: Tensor) -> Self:
        """From the outputs of a model and of its head."""
        output, head, plain = output.float().cpu(), head.float().cpu(), cls.plain(output.shape[1])
        if head.ndim != 2:  # it is applied at every position
            return (
                plain if plain.width in (head.shape[1], head.shape[-1]) else cls(plain.width, None)
            )
        if output.equal(head):
            return plain
        if (rows := _selection(output, head)) is not None:
            return replace(plain, rows=rows)
        if ((output <= RULED_OUT) & (head.min() > RULED_OUT)).any():
            return replace(plain, rows=None, masked=True)
        whole = (output >= 0).all() and ((output.sum(1) - 1).abs() < 1e-2).all()
        binary = plain.width == head.shape[1] == 1 and output.allclose(head.sigmoid(), atol=1e-3)
        if whole or binary:
            plain = replace(plain, probabilities=True)
        if output.shape != head.shape:
            return replace(plain, rows=None)
        ours, theirs = (
            z - z.mean(1, keepdim=True) for z in (plain.logits(output), two_sided(head))
        )
        opposed = F.cosine_similarity(ours, theirs).mean() < 0.5
        return replace(plain, rows=None) if opposed else plain

    @property
    def classes(self) -> int:
        return len(self.among) if self.among else max(self.width, 2)

    def logits(self, output: Tensor) -> Tensor:
        if self.probabilities:
            output = two_sided(output, complement=True).clamp(min=1e-30).log()
        output = two_sided(output.clamp(min=RULED_OUT) if self.masked else output)
        return output[:, self.among] if self.among else output

    def output(self, logits: Tensor) -> Tensor:
        """With the model's own columns, and in its own units."""
        if self.among:
            whole = logits.new_full((len(logits), max(self.width, 2)), RULED_OUT)
            whole[:, self.among] = logits
            logits = whole
        if self.probabilities:
            return logits.softmax(1)[:, -self.width :]
        return logits[:, 1:] - logits[:, :1] if self.width == 1 else logits

    def linear(self, head: Head, needed_by: str) -> tuple[Tensor, Tensor | None]:
        """The weight and bias that turn features into logits."""
        if self.rows is None:
            raise ShiftlabError(
                f"{needed_by} works on the classifier's weights, but this model's logits do not "
                "come straight from its last linear layer. Merge its adapters, return that layer's "
                "output or some of its columns, or use a method such as 'tent'. To rule classes "
                "out, use `among`."
            )
        weight, bias = head.weight.flatten(1), head.bias
        if self == self.plain(len(weight)) and self.width > 1:
            return weight, bias

        def columns(values: Tensor) -> Tensor:
            values = values[:, self.rows]
            values = torch.cat([-values, values], 1) / 2 if self.width == 1 else values
            return values[:, self.among] if self.among else values

        return columns(weight.T).T, None if bias is None else columns(bias[None])[0]


def two_sided(output: Tensor, complement: bool = False) -> Tensor:
    """A binary classifier's single column, after one for the other class."""
    if output.shape[1] > 1:
        return output
    return torch.cat([1 - output if complement else torch.zeros_like(output), output], 1)


def _selection(output: Tensor, head: Tensor) -> tuple[int, ...] | None:
    """The column of `head` that each of `output`'s is, if each is one."""
    places = {tuple(column): place for place, column in enumerate(head.T.tolist())}
    rows = [places.get(tuple(column), -1) for column in output.T.tolist()]
    return None if -1 in rows else tuple(rows)


def guess_head(model: nn.Module) -> Head:
    """timm names its classifier; otherwise take the last linear layer until a batch has run."""
    within = model
    if callable(named := getattr(model, "get_classifier", None)):
        within = named()
        within = within[0] if isinstance(within, tuple) else within  # distilled: the class head
    for kind in (nn.Linear, nn.Conv2d):
        layers: list[Any] = [module for module in within.modules() if isinstance(module, kind)]
        if layers and all(size == 1 for size in layers[-1].weight.shape[2:]):
            return layers[-1]
    raise ShiftlabError(
        f"{type(model).__name__} has no classifier. Give a model that ends in a torch.nn.Linear."
    )


def trace_head(model: nn.Module, run: Callable[[], Tensor]) -> tuple[Head, Readout]:
    """Find the classifier in one `run` of the model, and how its output becomes the model's.

    The graph is cut at each linear layer, so gradient reaches only the last ones. Those are
    several with an adapter or an ensemble: the head is then the one with the widest input.
    """
    guess, calls = guess_head(model), dict[Any, tuple[Tensor, Tensor]]()

    def cut(layer: nn.Module, inputs: tuple[Tensor, ...], output: Any) -> Any:
        if not inputs or not isinstance(output, Tensor):
            return output
        calls.pop(layer, None)
        calls[layer] = inputs[0].detach(), output.detach().requires_grad_()
        return calls[layer][1].clone()  # the model may mask it in place

    with ExitStack() as stack, torch.enable_grad():
        for layer in filter(_is_linear, model.modules()):
            stack.enter_context(layer.register_forward_hook(cut))
        output = run()
        if not calls:
            return guess, Readout(output.shape[1], None)
        last = []
        if output.requires_grad:
            leaves = [out for _, out in calls.values()]
            found = torch.autograd.grad(output.sum(), leaves, allow_unused=True)
            last = [layer for layer, g in zip(calls, found, strict=True) if g is not None]
    last = last or list(calls)[-1:]
    head = max(reversed(last), key=lambda layer: (layer.weight.shape[1], layer is guess))
    features, logits, output = calls[head][0].float(), calls[head][1].detach(), output.detach()
    readout = Readout.of(output, logits)
    if len(last) > 1 and not output.equal(logits):
        # A distilled model names both its heads, and its papers work on the first.
        distilled = isinstance(getattr(model, "get_classifier", list)(), tuple) and head is guess
        return head, Readout.plain(output.shape[1]) if distilled else replace(readout, rows=None)
    if features.ndim == 2:  # a subclass of Linear may add an adapter of its own
        by_weights = F.linear(features, head.weight, head.bias)
        if (by_weights - logits).norm() > 0.02 * by_weights.norm():
            return head, replace(readout, rows=None)
    return head, readout


def _is_linear(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.shape[2:].numel() == 1
