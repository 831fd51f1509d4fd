"""`shiftlab adapt` and `shiftlab stats`, driven as a user does, on a very small network."""

import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from markdown_it import MarkdownIt
from PIL import Image
from typer.testing import CliRunner

import shiftlab
from shiftlab.cli.main import app
from shiftlab.cli.photos import split_settings
from shiftlab.data.folders import photo_sets
from shiftlab.data.folders.photos import read_photo
from shiftlab.errors import ShiftlabError
from shiftlab.methods.fallback import Verdict
from shiftlab.models.checkpoint import Classifier, load
from shiftlab.models.nets.architectures import build
from shiftlab.photos import report, result

NAMES = ["cat", "=1+1", "<b>é|l, *x*"]
PIXELS = np.random.default_rng(0).integers(0, 256, (18, 16, 16, 3), np.uint8)
LABELS = np.arange(18) % 3
ADAPT = "adapt photos --model net.safetensors --classes classes.txt --batch-size 8"


def run(line):
    done = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def table(out):
    with Path(out, "predictions.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def path_of(row):
    return f"{NAMES[LABELS[row]]}/{row:02}.png"


ROWS = np.array(sorted(range(18), key=path_of))  # the order of the listing


@pytest.fixture
def plot():
    """For a test whose commands are to draw."""


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch, request):
    if "plot" not in request.fixturenames:  # drawing takes longer than all else
        monkeypatch.setattr(report, "plot", lambda path, _: path.touch())
    monkeypatch.chdir(tmp_path)
    for folder, pixels in (("photos", PIXELS // 2), ("train", PIXELS)):
        for row, image in enumerate(pixels):
            Path(folder, path_of(row)).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(Path(folder, path_of(row)))
    Path("classes.txt").write_text("\r\n".join(NAMES) + "\r\n\r\n", encoding="utf-8-sig")
    options = {"blocks": 1, "widths": [4, 8, 8]}
    card = {"architecture": "resnet26", "options": options, "classes": 3, "size": 16}
    card |= {"mean": [0.5] * 3, "std": [0.25] * 3, "label": "net"}
    classifier = Classifier(build("resnet26", 3, **options), card)
    classifier.save(Path("net.safetensors"))
    return classifier


def test_the_command_equals_the_python_interface(net, plot, monkeypatch):
    monkeypatch.setattr(result, "verdict", lambda *_: Verdict(trusted=True, score=0))
    settings = "--lr 0.5 --class-weight=2 --clip none"
    output = run(f"{ADAPT} --method cfa --source train --seed 3 --out out {settings}")

    train, photos = (net.preprocess(torch.from_numpy(p[ROWS])) for p in (PIXELS, PIXELS // 2))
    stats = shiftlab.source_stats(net.module, [(train, torch.from_numpy(LABELS[ROWS]))])
    adapted = shiftlab.adapt(net.module, "cfa", stats=stats, lr=0.5, class_weight=2, clip=None)
    order = torch.from_numpy(np.random.default_rng(3).permutation(18))
    logits = torch.cat([adapted(photos[rows]) for rows in order.split(8)])[order.argsort()]
    after, before = logits.argmax(1).numpy(), net.module(photos).argmax(1).numpy()

    rows, cells = table("out"), np.array(["cat", "'=1+1", NAMES[2]])
    assert [row["path"].removeprefix("'") for row in rows] == [path_of(row) for row in ROWS]
    assert [row["label"] for row in rows] == list(cells[LABELS[ROWS]])
    assert [row["method_prediction"] for row in rows] == list(cells[after])
    assert [row["source_prediction"] for row in rows] == list(cells[before])
    confidences = [float(row["method_confidence"]) for row in rows]
    assert confidences == pytest.approx(logits.softmax(1).amax(1).tolist(), abs=1e-4)
    assert not any(cell.startswith("=") for row in rows for cell in row.values())

    errors = [f"{100 * (said != LABELS[ROWS]).mean():.1f} %" for said in (before, after)]
    assert f"{errors[0]} before, {errors[1]} with CFA" in output
    page = MarkdownIt().enable("table").render(Path("out/report.md").read_text(encoding="utf-8"))
    assert ">&lt;b&gt;é|l, *x*</td>" in page
    assert Image.open("out/report.png").format == "PNG"
    saved = dict(load(Path("out/adapted.safetensors")).module.named_parameters())
    torch.testing.assert_close(saved, dict(adapted.model.named_parameters()), atol=1e-4, rtol=0)


def test_a_moment_file_stands_for_the_source_and_runs_repeat_exactly():
    assert "18 images of 3" in run(
        "stats train --model net.safetensors --classes classes.txt --out m"
    )
    run(f"{ADAPT} --method cfa --stats m --out a")
    run(f"{ADAPT} --method cfa --source train --out b")
    for name in ("predictions.csv", "adapted.safetensors"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()
    with pytest.raises(ShiftlabError, match=r"belong to net\.safetensors"):
        run(f"{ADAPT} --model a/adapted.safetensors --stats m --out c")
    with pytest.raises(ShiftlabError, match="never overwritten"):
        run("stats train --model net.safetensors --out m")


def test_harm_from_batch_statistics_on_few_classes_is_undone_and_explained(net):
    """The folder holds one class, and only images that the unadapted model gets right."""
    said = net.module(net.preprocess(torch.from_numpy(PIXELS // 8))).argmax(1)
    label = int(said.mode().values)
    Path("few", NAMES[label]).mkdir(parents=True)
    for row in np.flatnonzero(said == label):
        Image.fromarray(PIXELS[row] // 8).save(Path("few", NAMES[label], f"{row}.png"))
    command = ADAPT.replace("photos", "few") + " --method tent --lr 0"
    said = run(f"{command} --out a")
    assert "evidence is against Tent" in said and "--batch-stats false" in said
    assert "evidence is against Tent" in Path("a/report.md").read_text(encoding="utf-8")
    assert all(row["prediction"] == row["label"] for row in table("a"))
    assert any(row["method_prediction"] != row["label"] for row in table("a"))
    torch.testing.assert_close(
        load("a/adapted.safetensors").module.state_dict(), net.module.state_dict()
    )
    assert "--lr" not in run(f"{command.replace('tent --lr 0', 'norm')} --out c")
    cured = run(f"{command} --batch-stats false --out b")
    assert "0.0 % before, 0.0 % with Tent. No prediction changed" in cured
    at_once = run(f"{command} --batch-stats false --batch-size 64 --out d")
    assert "all the images fit in one batch" in at_once


@pytest.mark.parametrize("method", ["norm", "early_norm", "neo", "t3a"])
def test_saved_weights_give_the_predictions_that_were_kept(method, monkeypatch):
    monkeypatch.setattr(result, "verdict", lambda *_: Verdict(trusted=True, score=0))
    run(f"{ADAPT} --method {method} --batch-size 18 --out a")
    run(f"{ADAPT} --model a/adapted.safetensors --method source --out b")
    first, again = ([float(row["confidence"]) for row in table(out)] for out in "ab")
    assert again == pytest.approx(first, abs=0.005)


def test_an_own_method_without_labels_and_its_output_as_labels():
    Path("mine.py").write_text(
        "import shiftlab\nclass Mine(shiftlab.GradientMethod):\n"
        "    def loss(self, batch): return -batch.logits[:, 1].mean()\n"
    )
    Path("photos/raw.heic").touch()
    output = run(f"{ADAPT} --method mine.py --unlabelled --out a --lr 50 --modulate all")
    rows = table("a")
    changed = sum(row["method_prediction"] != row["source_prediction"] for row in rows)
    assert f"Mine changed {changed} of 18 predictions" in output
    assert "left out 1 file of other formats, such as raw.heic" in output
    assert {row["label"] for row in rows} == {""}

    with Path("labels.csv").open("w", encoding="utf-8", newline="") as file:
        numbered = [(row["path"], 2) for row in rows]
        csv.writer(file, delimiter=";").writerows([("File", "Class"), *numbered])
    run(f"{ADAPT} --method t3a --labels labels.csv --out b")
    assert {row["label"] for row in table("b")} == {"2"}
    assert all(NAMES[int(r["prediction"])] == r["class_name"].lstrip("'") for r in table("b"))


def test_only_an_image_of_the_models_size_escapes_resizing(net):
    large = Image.fromarray(PIXELS[0]).resize((48, 32))
    Path("flat").mkdir()
    large.save("flat/large.png")
    large.resize((24, 16), Image.Resampling.BILINEAR).crop((4, 0, 20, 16)).save("flat/small.png")
    for out, option, same in (("a", "", True), ("b", "--resize 32", False)):
        run(f"adapt flat --model net.safetensors --method source --out {out} {option}")
        assert (len({row["confidence"] for row in table(out)}) == 1) == same


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--method cfa", "CFA needs source statistics. Give --source"),
        ("--method auto,tent", "Give it alone"),
        ("--method oracle", "trains on the test labels"),
        ("--method tnet", "Did you mean 'tent'"),
        ("--method tent --lrr 1", "Did you mean 'lr'"),
        ("--method tent --lr -1", "lr: should be greater"),
        ("--method tent --lr", "not a switch"),
        ("--method tent --lr 1e30 --clip none --modulate all", "NaN"),
        ("--method tent --resize 8", "below the model's 16"),
        ("--method tent --out photos/out", "lies within photos"),
        ("--method tent --out classes.txt/out", "not a folder that you can write to"),
        ("--method tent --classes absent.txt", "Cannot read absent.txt"),
        ("--method tent more", "Expected one folder"),
        ("--source train/cat", "need labels"),
        ("--source train --stats m", "only one"),
        ("--stats classes.txt", "not a shiftlab moments file"),
    ],
)
def test_a_refusal_writes_nothing(words, message):
    before = sorted(Path().rglob("*"))
    with pytest.raises(ShiftlabError, match=message):
        run(f"{ADAPT} --out out {words}")
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("photos/cat/z.jpg", "<html>", r"z\.jpg is damaged"),
        ("train/cat/z.png", "", r"z\.png is damaged"),
        ("photos/cta/z.png", "", r"z\.png has the unknown class 'cta'. Did you mean 'cat'"),
        ("classes.txt", "a\nb", "names 2 classes, but the model has 3"),
        ("out/report.md", "my notes", "never overwritten"),
    ],
)
def test_a_bad_file_is_named_before_the_model_runs(name, text, message):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    calls = []
    hook = torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: calls.append(1))
    with hook, pytest.raises(ShiftlabError, match=message):
        run(f"{ADAPT} --source train --out out")
    assert not calls
    assert Path(name).read_text() == text


def test_a_plain_state_dict_with_its_architecture():
    tag = "test_convnext.r160_in1k"
    module = build(tag, 3).eval()
    torch.save(module.state_dict(), "mine.pt")
    model = f"--model mine.pt --architecture {tag} --size 32 --resize 32"
    said = run(f"{ADAPT} {model} --method source --out a")
    assert "RGB input of 32 px, from the short side at 32; mean 0.5,0.5,0.5" in said
    image = Image.open(Path("photos", path_of(ROWS[0]))).resize((32, 32), Image.Resampling.BILINEAR)
    x = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1
    expected = module(x).softmax(1).max().item()
    assert float(table("a")[0]["confidence"]) == pytest.approx(expected, abs=1e-4)


def test_settings_in_any_place_and_spelling():
    words = "--lr 1e-3 photos --no-tanh --class_weight=-2 --modulate cls,norms --batch-stats false"
    assert split_settings(words.split()) == (
        Path("photos"),
        {"lr": 0.001, "no_tanh": True, "class_weight": -2, "modulate": "cls,norms"}
        | {"batch_stats": False},
    )


def test_cheap_mistakes_are_reported_without_importing_torch():
    code = (
        "import sys\nfrom shiftlab.cli.main import main\n"
        "try: main()\nfinally: print('torch' in sys.modules)"
    )
    Path("empty").mkdir()
    words = ["adapt", "empty", "--model", "x", "--out", "o"]
    done = subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (1, "False")
    assert done.stderr.startswith("error: empty holds no images")


def test_several_methods_decode_once_and_each_gives_its_own_answers(monkeypatch):
    reads = []
    monkeypatch.setattr(photo_sets, "read_photo", lambda *a: reads.append(a) or read_photo(*a))
    said = run(
        f"{ADAPT} --method tent,t3a --method pl --lr 9 --pl.lr 3 --batch-stats false --out all"
    )
    assert len(reads) == 18 and said.count("Error on 18 images") == 3
    page = Path("all/report.md").read_text(encoding="utf-8")
    for name, settings in {"tent": "--lr 9", "t3a": "", "pl": "--lr 3"}.items():
        run(f"{ADAPT} --method {name} {settings} --batch-stats false --out {name}")
        assert table(f"all/{name}") == table(name) and f"({name}/report.md)" in page


def test_the_command_resumes_from_its_own_output(net):
    run(f"{ADAPT} --method roid --lr 0.5 --out first")
    run(f"{ADAPT} --resume first --out second")
    order = np.random.default_rng(0).permutation(18)
    images = net.preprocess(torch.from_numpy(PIXELS[ROWS[order]] // 2))
    adapted = shiftlab.adapt(net.module, "roid", lr=0.5)
    logits = torch.cat([adapted(batch) for batch in images.split(8) * 2])[18:]
    expected = logits.softmax(1).amax(1)[np.argsort(order)].tolist()
    assert [float(row["method_confidence"]) for row in table("second")] == pytest.approx(
        expected, abs=1e-4
    )
    with pytest.raises(ShiftlabError, match=r"saved with lr = 0\.5"):
        run(f"{ADAPT} --resume first --lr 1 --out third")


def test_the_saved_weights_know_their_class_names():
    run(f"{ADAPT} --method source --out a")
    run("adapt photos --model a/adapted.safetensors --method source --batch-size 8 --out b")
    assert table("a") == table("b")


def test_among_keeps_to_the_listed_classes():
    Path("some.txt").write_text("\n".join(NAMES[1:]), encoding="utf-8")
    run(f"{ADAPT} --unlabelled --method tent --among some.txt --out a")
    assert {row["class_name"].lstrip("'") for row in table("a")} <= set(NAMES[1:])
    with pytest.raises(ShiftlabError, match="lacks 'cat'"):
        run(f"{ADAPT} --method tent --among some.txt --out b")


def test_source_images_that_are_the_test_images_are_warned_about():
    for folder, warned in (("photos", True), ("train", False)):
        run(f"stats {folder} --model net.safetensors --classes classes.txt --out {folder}.moments")
        said = run(f"{ADAPT} --method cfa --stats {folder}.moments --out {folder}.out")
        assert ("18 of these images are among the source images" in said) == warned
        assert f"from {folder}" in Path(f"{folder}.out/report.md").read_text(encoding="utf-8")


def test_auto_is_the_default_and_gives_what_its_choice_gives_alone():
    said = run(f"{ADAPT} --source train --out auto")
    chosen = re.search(r"Tried Early NORM, NORM and CFA. Without labels, (.+) ranks first", said)[1]
    run(f"{ADAPT} --source train --method {chosen.replace(' ', '_')} --out alone")
    assert table("auto") == table("alone")
    page = Path("auto/report.md").read_text(encoding="utf-8")
    assert set(re.findall(r"(.+) lost: ", page)) == {"Early NORM", "NORM", "CFA"} - {chosen}
    assert f"with {chosen}" in run(f"{ADAPT} --source train --resume auto --out again")


def test_auto_passes_over_a_candidate_that_does_not_suit_the_model():
    torch.save(build("test_convnext.r160_in1k", 3).state_dict(), "mine.pt")
    model = "--model mine.pt --architecture test_convnext.r160_in1k --size 32"
    assert "Tried NEO." in run(f"{ADAPT} {model} --out a")


def test_auto_passes_over_batch_statistics_that_one_image_cannot_give(net):
    Classifier(net.module, net.card | {"size": 4}).save("small")  # which ends in maps of 1 x 1
    assert "Tried NEO." in run(f"{ADAPT} --model small --batch-size 1 --out a")


def test_a_moment_file_is_refused_under_another_input():
    run("stats train --model net.safetensors --classes classes.txt --out m")
    for other in ("--mean 0.1", "--resize 20"):
        with pytest.raises(ShiftlabError, match="other preprocessing"):
            run(f"{ADAPT} --stats m {other} --out a")
