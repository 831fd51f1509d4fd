"""What the shared loop promises, whatever the method."""

import copy
import subprocess
import sys

import pytest
import torch
from timm.models import VisionTransformer
from torch import nn

import shiftlab
from benchmarks.timing import noise
from shiftlab import ShiftlabError
from shiftlab.methods import METHODS, load_file, lookup
from shiftlab.methods.core.precision import resolve
from shiftlab.models.nets.architectures import seeded

NINE = ["source", "t3a", "tent", "pl", "shot_im", "tfa", "cfa_f", "cfa_c", "cfa"]
X = noise(3, 8, 3, 8, 8)  # three batches
Y = torch.arange(8) % 4


@pytest.fixture(scope="module")
def cnn():
    with seeded(0):
        stem = nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.Dropout(0.5)
        return nn.Sequential(*stem, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 4))


@pytest.fixture(scope="module")
def vit():
    with seeded(0):
        return VisionTransformer(8, 4, num_classes=4, embed_dim=8, depth=2, num_heads=2)


def make(model, method, **settings):
    stats = shiftlab.source_stats(model, [(X[0] / 2, Y)], fisher_images=0)
    return shiftlab.adapt(model, method, stats=stats, **settings)


def run(adapted):
    return torch.cat([adapted(x) for x in X])


@pytest.mark.parametrize("method", NINE)
def test_reset_is_as_new_and_nothing_of_the_callers_changes(cnn, method):
    before, random = copy.deepcopy(cnn.state_dict()), torch.get_rng_state()
    adapted = make(cnn, method)
    first = run(adapted)
    assert adapted.diagnostics() == {"stepped": float(method != "source")}
    adapted.reset()
    assert adapted.diagnostics() == {"stepped": 0.0}
    assert torch.equal(run(adapted.train()), first)
    torch.testing.assert_close(cnn.state_dict(), before, atol=0, rtol=0)
    assert cnn.training and all(p.requires_grad and p.grad is None for p in cnn.parameters())
    assert torch.equal(torch.get_rng_state(), random)


@pytest.mark.parametrize("method", ["cfa", "t3a"])
@pytest.mark.parametrize(
    "context", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_callers_mode_makes_no_difference(cnn, method, context):
    expected = run(make(cnn, method))
    with context():
        adapted = make(copy.deepcopy(cnn), method)
        adapted.reset()
        assert torch.equal(torch.cat([adapted(x.clone()) for x in X]), expected)


@pytest.mark.parametrize("method", ["cfa", "t3a"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_bad_batch_is_refused_and_leaves_no_trace(cnn, method, value):
    adapted, clean, bad = make(cnn, method), make(cnn, method), X[1].clone()
    adapted(X[0]), clean(X[0])
    bad[3, 1, 2, 2] = value
    with pytest.raises(ValueError, match="NaN or infinity"):
        adapted(bad)
    assert torch.equal(run(adapted), run(clean))
    assert adapted.diagnostics() == clean.diagnostics()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a(X[0].byte()), "float tensor"),
        (lambda a: a(X[0].numpy()), "float tensor"),
        (lambda a: a(X[0, 0]), "images × channels"),
        (lambda a: a(X[0, :0]), "one image or more"),
        (lambda a: a(X[0], Y), "without labels"),
        (lambda a: a(X[0, :1, :, :3, :3]), "batches of two or more"),
        (lambda a: a.half(), "before calling adapt"),
    ],
)
def test_misuse_names_its_cure(cnn, call, message):
    with pytest.raises(ShiftlabError, match=message):
        call(make(cnn, "tent", batch_stats=True))


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("tnet", {}, "Did you mean 'tent'"),
        (nn.Linear, {}, "not a method"),
        ("cfa", {}, "needs source statistics"),
        ("cfa", {"moments": 6}, "moments"),
        ("tent", {"lrr": 1}, "Did you mean 'lr'"),
        ("tent", {"lr": -1}, "lr"),
        ("tent", {"clip": 0}, "clip"),
        ("tent", {"seed": 0.5}, "whole number"),
        ("tent", {"modulate": "bn"}, "two meanings"),
        ("tent", {"modulate": "norm"}, "Did you mean 'norms'"),
        ("tent", {"modulate": []}, "give a name"),
        ("tent", {"modulate": "cls"}, "no class token"),
    ],
)
def test_bad_arguments_name_their_cure(cnn, method, arguments, message):
    with pytest.raises(ShiftlabError, match=message):
        shiftlab.adapt(cnn, method, **arguments)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"modulate": "LN"}, {"modulate": ["main_norms", "norms", "none"]}),
        ({"modulate": "stage1+norms"}, {"modulate": ["norms", "stage1", "norms"]}),
        ({"optimizer": "Adam", "lr": "1e-2"}, {"optimizer": "adam", "lr": 0.01}),
        ({"clip": "off", "precision": "BF16"}, {"clip": None, "precision": "bf16"}),
    ],
)
def test_equal_settings_dump_equally(given, meant):
    parse = lookup("SHOT-IM").Settings.parse
    assert parse(given).model_dump_json() == parse(meant).model_dump_json()
    assert parse(parse(given).model_dump(mode="json")) == parse(meant)


def test_tent_scores_before_it_updates(vit):
    source, tent = run(make(vit, "source")), run(make(vit, "tent", lr=1))
    torch.testing.assert_close(tent[:8], source[:8])
    assert (tent[8:16] - source[8:16]).abs().max() > 1e-4


def test_source_ignores_the_batch_and_keeps_its_buffers(cnn):
    adapted = make(cnn, "source")
    torch.testing.assert_close(torch.cat([adapted(x[None]) for x in X[0]]), adapted(X[0]))
    torch.testing.assert_close(adapted.model.state_dict(), cnn.state_dict(), atol=0, rtol=0)


def test_one_image_gives_batch_statistics(cnn):
    plain = copy.deepcopy(cnn).eval()
    plain[1].train()
    torch.testing.assert_close(make(cnn, "tent", batch_stats=True)(X[0, :1]), plain(X[0, :1]))


@pytest.mark.parametrize("method", NINE[2:])
def test_a_diverged_model_carries_on(vit, method):
    adapted = make(vit, method, lr=1e30, clip=None, modulate="all")
    run(adapted)
    adapted.model.norm.weight.data.fill_(torch.nan)
    assert run(adapted).isnan().all()
    adapted.reset()
    assert adapted(X[0]).isfinite().all()


MINE = """\ufefffrom __future__ import annotations
import shiftlab
from shiftlab.methods.core.maths import entropy

class Mine(shiftlab.GradientMethod):
    class Settings(shiftlab.GradientMethod.Settings):
        every: int = 2

    def start(self):
        self.seen = 0

    def loss(self, batch):
        self.seen += 1
        self.tally("first", batch.logits.new_tensor([1, 0, 0, 0]).bool())
        self.count("calls")
        return entropy(batch.logits).mean() if self.seen % self.settings.every == 0 else None
""".replace("\n", "\r\n")


def test_a_users_file_runs_and_reports(vit, tmp_path):
    path = tmp_path / "my method.py"
    path.write_bytes(MINE.encode())
    adapted = shiftlab.adapt(vit, str(path), every=3)
    run(adapted)
    assert adapted.title == "Mine"
    assert adapted.diagnostics() == {"stepped": 1 / 3, "first": 0.25, "calls": 3}
    path.write_bytes(MINE.replace("= 2", "= 1").encode())
    assert load_file(path).Settings().every == 1


def test_no_old_copy_of_a_module_beside_a_method_is_used(tmp_path):
    def write(folder, title):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "naming.py").write_text(f"TITLE = {title!r}")
        for name in ("one", "two"):
            path = tmp_path / folder / f"{name}.py"
            if not path.exists():
                path.write_text(f"{MINE}\nfrom naming import TITLE\nMine.title = TITLE")

    write("a", "first")
    write("b", "other")
    first = load_file(tmp_path / "a/one.py")
    assert (first.title, load_file(tmp_path / "a/two.py").title) == ("first", "first")
    assert load_file(tmp_path / "a/one.py") is first
    write("a", "edited")
    assert load_file(tmp_path / "a/two.py").title == "edited"
    assert load_file(tmp_path / "b/one.py").title == "other"
    assert str(tmp_path / "a") not in sys.path


def test_a_file_that_was_interrupted_runs_again(tmp_path, monkeypatch):
    stop = "import os\nif os.getenv('STOP'): raise KeyboardInterrupt\n"
    (tmp_path / "mine.py").write_text(f"{MINE}\n{stop}Mine.title = 'whole'")
    monkeypatch.setenv("STOP", "1")
    with pytest.raises(KeyboardInterrupt):
        load_file(tmp_path / "mine.py")
    monkeypatch.delenv("STOP")
    assert load_file(tmp_path / "mine.py").title == "whole"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no method file"),
        ("from shiftlab.methods.tent import Tent", "defines none"),
        (MINE + "class Other(Mine): pass", "defines Mine, Other"),
        ("def f(:", "SyntaxError"),
        ("x = 1\nimport nowhere", "line 2: ModuleNotFoundError"),
        (MINE.replace("def loss", "def los"), "has no loss"),
    ],
)
def test_a_faulty_file_is_explained(tmp_path, text, message):
    if text:
        (tmp_path / "mine.py").write_bytes(text.encode())
    with pytest.raises(ShiftlabError, match=message):
        load_file(tmp_path / "mine.py")


def test_a_loss_per_image_is_explained(vit):
    class Unreduced(shiftlab.GradientMethod):
        def loss(self, batch):
            return batch.logits.sum(1)

    with pytest.raises(ShiftlabError, match=r"end with \.mean"):
        shiftlab.adapt(vit, Unreduced)(X[0])


def test_every_method_shows_a_formula():
    assert [name for name in METHODS if "$$" not in lookup(name).__doc__] == []


def test_the_list_of_methods_needs_no_torch():
    code = "import sys, shiftlab.methods; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("has_bf16", [False, True])
def test_auto_precision_follows_the_hardware(monkeypatch, has_bf16):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    assert resolve("auto", "cpu") == ("bf16" if has_bf16 else "fp32")
    assert (resolve("FP32", "cpu"), resolve("bf16", "cpu")) == ("fp32", "bf16")


@pytest.mark.gpu
@pytest.mark.parametrize("method", NINE)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 5e-3), ("bf16", 5e-2)])
def test_a_gpu_gives_the_cpus_answers(vit, cnn, method, precision, tolerance):
    for model in (vit, cnn):
        on_gpu = run(make(copy.deepcopy(model).cuda(), method, precision=precision))
        torch.testing.assert_close(on_gpu.cpu(), run(make(model, method)), atol=tolerance, rtol=0)
