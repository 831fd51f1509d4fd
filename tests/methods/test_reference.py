"""The same logits, batch after batch, as the authors' own programs."""

import pytest
import torch

from shiftlab.methods import reference
from shiftlab.methods.core import fast, shortcuts

pytestmark = pytest.mark.parametrize("name", reference.MODELS)


def test_source_statistics_match(name):
    _, stats = reference.traced(name)
    for key in ("moments", "class_means"):
        expected = reference.traces()[f"{name}.stats.{key}"].double()
        torch.testing.assert_close(getattr(stats, key), expected, atol=1e-5, rtol=0)


LARGE, CUDA = (
    pytest.param("large", marks=pytest.mark.slow),
    pytest.param("cuda", marks=pytest.mark.gpu),
)


@pytest.mark.parametrize("way", ["small", LARGE, CUDA])
def test_every_case_matches(name, monkeypatch, way):
    if way == "large":  # the paths that only full-size models take: oneDNN, and slices of the batch
        monkeypatch.setattr(fast, "ONEDNN_PRODUCTS", 0)
        monkeypatch.setattr(shortcuts, "SLICE_VALUES", 20 * 16 * 24)
    gaps = reference.gaps(name, "cuda" if way == "cuda" else "cpu")
    assert {f"{name}.logits.{case}" for case in gaps} == {
        key for key in reference.traces() if key.startswith(f"{name}.logits.")
    }
    assert {case: gap for case, gap in gaps.items() if not gap < 1e-3} == {}
