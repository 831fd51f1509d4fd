import pytest
import torch

DRAWN = 10_007  # a prime, so that the rows of a matrix still differ


def repeating(fill):
    """Make a way to fill a tensor work on its first values alone, and repeat those."""

    def fill_by_repeating(tensor, *arguments, **options):
        if tensor.numel() <= DRAWN or not tensor.is_contiguous():
            return fill(tensor, *arguments, **options)
        values = tensor.view(-1)
        first = fill(values[:DRAWN].clone(), *arguments, **options)
        rest = len(values) % DRAWN
        values[: len(values) - rest].view(-1, DRAWN).copy_(first)
        values[len(values) - rest :] = first[:rest]
        return tensor

    return fill_by_repeating


@pytest.fixture
def quick_initialisation(monkeypatch):
    """New weights repeat a short run of random numbers, since drawing millions takes seconds."""
    for name in ("uniform_", "normal_", "erfinv_"):  # the last is for truncated normals
        monkeypatch.setattr(torch.Tensor, name, repeating(getattr(torch.Tensor, name)))
