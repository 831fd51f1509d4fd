"""People's own models: adapters, several heads, patches, compiled and quantised layers."""

import copy
import warnings
from types import MethodType

import pytest
import torch
from timm.models import VisionTransformer
from torch import nn

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods.core.randomness import seeded

X = noise(3, 8, 3, 8, 8)
Y = torch.arange(8) % 4


def cnn():
    with seeded(0):
        stem = nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.AdaptiveMaxPool2d(1)
        return nn.Sequential(*stem, nn.Flatten(), nn.Linear(6, 4)).eval()


def run(adapted):
    return torch.cat([adapted(x) for x in X])


class Ends(nn.Module):
    """A trunk, and more linear layers than its classifier. `end` says how they make the output."""

    def __init__(self, end, named):
        super().__init__()
        self.trunk, self.head, self.end = cnn()[:-1], cnn()[-1], end
        with seeded(1):
            self.down, self.up, self.other = nn.Linear(6, 2), nn.Linear(2, 4), nn.Linear(6, 4)
        if named:  # wrongly
            self.get_classifier = MethodType(lambda self: self.up, self)

    def forward(self, x):
        return self.end(self, self.trunk(x))


ENDS = {  # and whether one layer's weights give the logits
    "a second head runs later": (lambda m, f: (m.head(f), m.other(f))[0], True),
    "an adapter at zero": (lambda m, f: m.head(f) + 0 * m.up(m.down(f)), True),
    "an adapter": (lambda m, f: m.head(f) + m.up(m.down(f)) / 10, False),
    "two heads": (lambda m, f: (m.head(f) + m.other(f)) / 2, False),
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("end", ENDS)
def test_the_classifier_is_the_layer_that_the_output_comes_from(end, named):
    model = Ends(ENDS[end][0], named)
    stats = shiftlab.source_stats(model, [(X[0], Y)], fisher_images=0)
    torch.testing.assert_close(stats.raw_moments[0].float(), model.trunk(X[0]).mean(0))
    for method in ("t3a", "neo", "zerosiam"):
        if ENDS[end][1]:
            expected = run(shiftlab.adapt(cnn(), method))
            torch.testing.assert_close(run(shiftlab.adapt(model, method)), expected)
        else:
            with pytest.raises(ShiftlabError, match="Merge its adapters"):
                run(shiftlab.adapt(model, method))


def test_a_linear_layer_that_adds_its_own_adapter_is_not_taken_for_its_weights():
    class Adapted(nn.Linear):
        def forward(self, x):
            return super().forward(x) + x[:, :4]

    model = cnn()
    model[-1].__class__ = Adapted
    torch.testing.assert_close(run(shiftlab.adapt(model, "source")), run(model))
    with pytest.raises(ShiftlabError, match="Merge its adapters"):
        run(shiftlab.adapt(model, "t3a"))


def test_a_convolution_is_the_classifier_even_after_linear_layers():
    with seeded(0):
        model = nn.Sequential(*cnn(), nn.Unflatten(1, (4, 1, 1)), nn.Conv2d(4, 3, 1), nn.Flatten())
    (adapted := shiftlab.adapt(model, "source"))(X[0])
    torch.testing.assert_close(adapted.predict(X[0]).features, cnn()(X[0]))


@pytest.mark.parametrize("part", ["", "1", "5"])
def test_a_forward_that_closes_over_the_original_is_refused_before_it_changes_it(part):
    model = cnn().train()
    inner, before = model.get_submodule(part).forward, copy.deepcopy(model.state_dict())
    model.get_submodule(part).forward = lambda x: inner(x)
    with pytest.raises(ShiftlabError, match="still runs the original's layers"):
        run(shiftlab.adapt(model, "tent"))
    with pytest.raises(ShiftlabError, match="still runs the original's layers"):
        shiftlab.source_stats(model, [(X[0], Y)])
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)


def test_a_bound_patch_runs_on_the_copy_and_no_shortcut_passes_it_by():
    with seeded(0):
        vit = VisionTransformer(8, 4, num_classes=4, embed_dim=8, depth=1, num_heads=2).eval()
    attention = vit.blocks[-1].attn
    attention.forward = MethodType(lambda self, x, **_: 50 * self.proj(x.flip(1)), attention)
    torch.testing.assert_close(run(shiftlab.adapt(vit, "source")), run(vit))


@pytest.mark.parametrize(
    ("convert", "cause"),
    [
        (lambda model: torch.jit.trace(model, X[0]), "TorchScript"),
        (lambda model: nn.Sequential(torch.jit.script(model[:2]), *model[2:]), "TorchScript"),
        (lambda model: torch.ao.quantization.quantize_dynamic(model), "quantised Linear"),
    ],
)
def test_a_model_whose_layers_are_hidden_is_refused_with_the_cause(convert, cause):
    with warnings.catch_warnings(action="ignore"):
        model = convert(cnn())
    with pytest.raises(ShiftlabError, match=cause):
        shiftlab.adapt(model, "tent")


def test_a_state_dict_held_in_memory_restores_exactly_and_more_than_once():
    holder = nn.ModuleDict({"inner": shiftlab.adapt(cnn(), "zerosiam", lr=0.5)})
    holder.inner(X[0])
    kept, expected = holder.state_dict(), run(holder.inner)
    for _ in range(2):
        holder.load_state_dict(kept)
        assert run(holder.inner).equal(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mean": (0.9,) * 3}, r"mean was \[0.1, 0.1, 0.1\], and is now \[0.9"),
        ({"input_size": (3, 16, 16)}, "input_size was"),
        ({"label_names": list("abdc")}, "'d' was class 3, and is now class 2"),
        ({"label_names": list("wxyz"), "mean": torch.full((3,), 0.1).tolist()}, None),
        ({"label_names": None, "mean": None}, None),
    ],
)
def test_statistics_and_states_go_only_with_the_inputs_that_made_them(tmp_path, change, message):
    model, other = cnn(), cnn()
    model.pretrained_cfg = {"mean": (0.1,) * 3, "input_size": (3, 8, 8), "label_names": [*"abcd"]}
    other.pretrained_cfg = model.pretrained_cfg | change
    shiftlab.source_stats(model, [(X[0], Y)]).save(tmp_path / "moments")
    stats = shiftlab.SourceStats.load(tmp_path / "moments")
    saved = shiftlab.adapt(model, "cfa", stats=stats).state_dict()
    if message is None:
        (adapted := shiftlab.adapt(other, "cfa", stats=stats)).load_state_dict(saved)
        assert run(adapted).equal(run(shiftlab.adapt(model, "cfa", stats=stats)))
        return
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(other, "cfa", stats=stats)
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(other, "tent").load_state_dict(shiftlab.adapt(model, "tent").state_dict())
