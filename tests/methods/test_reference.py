"""The same logits, batch after batch, as the CFA and Tent authors' own programs."""

import json

import pytest
import torch
from safetensors.torch import load_file
from timm.models import Beit, MlpMixer, ResNet, VisionTransformer, deit, resnet

import shiftlab
from shiftlab.methods.core import fast

T = {"img_size": 16, "patch_size": 4, "embed_dim": 24, "num_classes": 10}
BLOCKS = {"depth": 2, "num_heads": 2}
MODELS = {
    "vit": lambda: VisionTransformer(**T, **BLOCKS),
    "deit_distilled": lambda: deit.VisionTransformerDistilled(**T, **BLOCKS),
    "beit": lambda: Beit(
        **T, **BLOCKS, use_abs_pos_emb=False, use_rel_pos_bias=True, init_values=0.1
    ),
    "mixer": lambda: MlpMixer(**T, num_blocks=2),
    "resnet": lambda: ResNet(
        resnet.BasicBlock, layers=[1, 1, 1, 1], channels=[8, 12, 16, 24], num_classes=10
    ),
}


@pytest.fixture(scope="module")
def traces(shared):
    return load_file(shared / "reference" / "traces.safetensors")


@pytest.fixture(scope="module", params=MODELS)
def traced(request, traces):
    name, prefix = request.param, f"{request.param}.weights."
    model = MODELS[name]()
    model.load_state_dict({k[len(prefix) :]: v for k, v in traces.items() if k.startswith(prefix)})
    images, labels = traces["source.images"] / 127.5 - 1, traces["source.labels"]
    batches = zip(images.split(64), labels.split(64), strict=True)
    return name, model, shiftlab.source_stats(model, batches, fisher_images=0)


def test_source_statistics_match(traced, traces):
    name, _, stats = traced
    for key in ("moments", "class_means"):
        expected = traces[f"{name}.stats.{key}"].double()
        torch.testing.assert_close(getattr(stats, key), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("as_large", [False, True])
def test_every_case_matches(traced, traces, shared, monkeypatch, as_large):
    if as_large:  # the paths that only full-size models take: oneDNN, and slices of the batch
        monkeypatch.setattr(fast, "ONEDNN_PRODUCTS", 0)
        monkeypatch.setattr(fast, "SLICE_VALUES", 20 * 16 * 24)
    name, model, stats = traced
    listed = json.loads((shared / "reference" / "cases.json").read_text())
    cases = listed["every_model"] | listed.get(name, {})
    assert {f"{name}.logits.{case}" for case in cases} == {
        key for key in traces if key.startswith(f"{name}.logits.")
    }
    gaps = {}
    for case, arguments in cases.items():
        adapted = shiftlab.adapt(model, stats=stats, **arguments)
        logits = torch.cat([adapted(x) for x in (traces["target.images"] / 127.5 - 1).split(32)])
        gaps[case] = float((logits - traces[f"{name}.logits.{case}"]).abs().max())
    assert {case: gap for case, gap in gaps.items() if not gap < 1e-3} == {}
