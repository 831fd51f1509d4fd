"""`shiftlab adapt` and `shiftlab stats`, driven as a user does, on a very small network."""

import csv
import re
import shlex
import subprocess
import sys
from functools import partialmethod
from pathlib import Path

import numpy as np
import pytest
import torch
from markdown_it import MarkdownIt
from PIL import Image
from scipy.stats import binomtest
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
from shiftlab.photos import plot, report, result

NAMES = ["cat", "=1+1", "<b>é|l, *x*"]
PIXELS = np.random.default_rng(0).integers(0, 256, (18, 16, 16, 3), np.uint8)  # in `train`
DIMMED = PIXELS // 2  # in `photos`
LABELS = np.arange(18) % 3
ADAPT = "adapt photos --model net.safetensors --classes classes.txt --batch-size 8"


def run(line):
    done = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def table(out):
    """The rows of the predictions in an --out folder."""
    with Path(out, "predictions.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def column(out, name):
    return [row[name] for row in table(out)]


def numbers(out, name):
    return [float(cell) for cell in column(out, name)]


def page(out):
    return Path(out, "report.md").read_text(encoding="utf-8")


def path_of(row):
    return f"{NAMES[LABELS[row]]}/{row:02}.png"


ROWS = np.array(sorted(range(18), key=path_of))  # the order of the listing


@pytest.fixture
def draws():
    """For a test whose commands are to draw their plot, which takes longer than all else."""


@pytest.fixture
def trusted(monkeypatch):
    """The command keeps the method's predictions, whatever the evidence."""
    monkeypatch.setattr(result, "verdict", lambda *_: Verdict(trusted=True, score=0))


@pytest.fixture
def decoded(monkeypatch):
    """The path of each image that is decoded, in turn."""
    paths = []

    def noting_read_photo(path, *arguments, **options):
        paths.append(path)
        return read_photo(path, *arguments, **options)

    monkeypatch.setattr(photo_sets, "read_photo", noting_read_photo)
    return paths


@pytest.fixture(autouse=True)
def net(tmp_path, monkeypatch, request):
    """Fill the working folder with two folders of images, their classes and a model."""
    if "draws" not in request.fixturenames:
        monkeypatch.setattr(plot, "draw", lambda path, _: path.touch())
    monkeypatch.chdir(tmp_path)
    for folder, pixels in {"photos": DIMMED, "train": PIXELS}.items():
        for row, image in enumerate(pixels):
            path = Path(folder, path_of(row))
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
    Path("classes.txt").write_text("\r\n".join(NAMES) + "\r\n\r\n", encoding="utf-8-sig")
    options = {"blocks": 1, "widths": [4, 8, 8]}
    card = {
        "label": "net",
        "architecture": "resnet26",
        "options": options,
        "classes": 3,
        "size": 16,
        "mean": [0.5] * 3,
        "std": [0.25] * 3,
    }
    classifier = Classifier(build("resnet26", 3, **options), card)
    classifier.save(Path("net.safetensors"))
    return classifier


def test_the_command_equals_the_python_interface(net, draws, trusted):
    settings = "--lr 0.5 --class-weight=2 --clip none"
    output = run(f"{ADAPT} --method cfa --source train --seed 3 --out out {settings}")

    train = net.preprocess(torch.from_numpy(PIXELS[ROWS]))
    photos = net.preprocess(torch.from_numpy(DIMMED[ROWS]))
    labels = LABELS[ROWS]
    stats = shiftlab.source_stats(net.module, [(train, torch.from_numpy(labels))])
    adapted = shiftlab.adapt(net.module, "cfa", stats=stats, lr=0.5, class_weight=2, clip=None)
    order = torch.from_numpy(np.random.default_rng(3).permutation(18))
    streamed = torch.cat([adapted(photos[rows]) for rows in order.split(8)])
    logits = streamed[order.argsort()]
    before = net.module(photos).argmax(1).numpy()
    after = logits.argmax(1).numpy()

    cells = np.array(["cat", "'=1+1", NAMES[2]])  # a formula is marked as text
    paths = [cell.removeprefix("'") for cell in column("out", "path")]
    assert paths == [path_of(row) for row in ROWS]
    assert column("out", "label") == list(cells[labels])
    assert column("out", "method_prediction") == list(cells[after])
    assert column("out", "source_prediction") == list(cells[before])
    confidences = logits.softmax(1).amax(1).tolist()
    assert numbers("out", "method_confidence") == pytest.approx(confidences, abs=1e-4)
    for row in table("out"):
        assert not any(cell.startswith("=") for cell in row.values())

    error_before = 100 * (before != labels).mean()
    error_after = 100 * (after != labels).mean()
    assert f"{error_before:.1f} % before, {error_after:.1f} % with CFA" in output
    html = MarkdownIt().enable("table").render(page("out"))
    assert ">&lt;b&gt;é|l, *x*</td>" in html
    assert Image.open("out/report.png").format == "PNG"
    saved = dict(load("out/adapted.safetensors").module.named_parameters())
    torch.testing.assert_close(saved, dict(adapted.model.named_parameters()), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("wins", "losses"), [(0, 1), (3, 3), (3, 4), (9, 2), (400, 500)])
def test_the_sign_test_is_scipys(wins, losses):
    assert report.sign_test(wins, losses) == pytest.approx(binomtest(wins, wins + losses).pvalue)


def test_a_moment_file_stands_for_the_source_and_runs_repeat_exactly():
    output = run("stats train --model net.safetensors --classes classes.txt --out m")
    assert "18 images of 3" in output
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
    dark = PIXELS // 8
    predictions = net.module(net.preprocess(torch.from_numpy(dark))).argmax(1)
    label = int(predictions.mode().values)
    Path("few", NAMES[label]).mkdir(parents=True)
    for row in np.flatnonzero(predictions == label):
        Image.fromarray(dark[row]).save(Path("few", NAMES[label], f"{row}.png"))
    command = ADAPT.replace("photos", "few") + " --method tent --lr 0"
    output = run(f"{command} --out a")
    assert "evidence is against Tent" in output
    assert "--batch-stats false" in output
    assert "evidence is against Tent" in page("a")
    assert column("a", "prediction") == column("a", "label")
    assert column("a", "method_prediction") != column("a", "label")
    saved = load("a/adapted.safetensors")
    torch.testing.assert_close(saved.module.state_dict(), net.module.state_dict())
    assert "--lr" not in run(f"{command.replace('tent --lr 0', 'norm')} --out c")
    cured = run(f"{command} --batch-stats false --out b")
    assert "0.0 % before, 0.0 % with Tent. No prediction changed" in cured
    at_once = run(f"{command} --batch-stats false --batch-size 64 --out d")
    assert "all the images fit in one batch" in at_once


@pytest.mark.parametrize("method", ["norm", "early_norm", "neo", "t3a"])
def test_saved_weights_give_the_predictions_that_were_kept(method, trusted):
    run(f"{ADAPT} --method {method} --batch-size 18 --out a")
    run(f"{ADAPT} --model a/adapted.safetensors --method source --out b")
    assert numbers("b", "confidence") == pytest.approx(numbers("a", "confidence"), abs=0.005)


def test_an_own_method_without_labels_and_its_output_as_labels():
    Path("mine.py").write_text(
        "import shiftlab\n"
        "class Mine(shiftlab.GradientMethod):\n"
        "    def loss(self, batch):\n"
        "        return -batch.logits[:, 1].mean()\n"
    )
    Path("photos/raw.heic").touch()
    output = run(f"{ADAPT} --method mine.py --unlabelled --out a --lr 50 --modulate all")
    rows = table("a")
    changed = sum(row["method_prediction"] != row["source_prediction"] for row in rows)
    assert f"Mine changed {changed} of 18 predictions" in output
    assert "left out 1 file of other formats, such as raw.heic" in output
    assert set(column("a", "label")) == {""}

    with Path("labels.csv").open("w", encoding="utf-8", newline="") as file:
        numbered = [(row["path"], 2) for row in rows]
        csv.writer(file, delimiter=";").writerows([("File", "Class"), *numbered])
    run(f"{ADAPT} --method t3a --labels labels.csv --out b")
    assert set(column("b", "label")) == {"2"}
    for row in table("b"):
        assert NAMES[int(row["prediction"])] == row["class_name"].lstrip("'")


def test_only_an_image_of_the_models_size_escapes_resizing(net):
    large = Image.fromarray(PIXELS[0]).resize((48, 32))
    Path("flat").mkdir()
    large.save("flat/large.png")
    resized = large.resize((24, 16), Image.Resampling.BILINEAR)
    resized.crop((4, 0, 20, 16)).save("flat/small.png")  # what the model sees of the large one
    command = "adapt flat --model net.safetensors --method source"
    run(f"{command} --out a")
    assert len(set(column("a", "confidence"))) == 1
    run(f"{command} --resize 32 --out b")
    assert len(set(column("b", "confidence"))) == 2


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
        ("--method tent --std 0", "--std is '0'"),
        ("--method tent --mean 0,1", "or three with commas"),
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
    output = run(f"{ADAPT} {model} --method source --out a")
    assert "RGB input of 32 px, from the short side at 32; mean 0.5,0.5,0.5" in output
    image = Image.fromarray(DIMMED[ROWS[0]]).resize((32, 32), Image.Resampling.BILINEAR)
    x = torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1
    expected = module(x).softmax(1).max().item()
    assert numbers("a", "confidence")[0] == pytest.approx(expected, abs=1e-4)


def test_settings_in_any_place_and_spelling():
    words = "--lr 1e-3 photos --no-tanh --class_weight=-2 --modulate cls,norms --batch-stats false"
    folder, settings = split_settings(words.split())
    assert folder == Path("photos")
    assert settings == {
        "lr": 0.001,
        "no_tanh": True,
        "class_weight": -2,
        "modulate": "cls,norms",
        "batch_stats": False,
    }


def run_in_new_process(line):
    """Run a command, whose last line of output names the modules that it imported."""
    code = (
        "import sys\n"
        "from shiftlab.cli.main import main\n"
        "try:\n"
        "    main()\n"
        "finally:\n"
        "    print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, *shlex.split(line)]
    return subprocess.run(command, capture_output=True, text=True)


def test_cheap_mistakes_are_reported_without_importing_torch():
    Path("empty").mkdir()
    done = run_in_new_process("adapt empty --model x --out o")
    assert done.returncode == 1
    assert done.stderr.startswith("error: empty holds no images")
    imported = done.stdout.split()
    assert "shiftlab" in imported
    assert "torch" not in imported


def test_several_methods_decode_once_and_each_gives_its_own_answers(decoded):
    methods = "--method tent,t3a --method pl --lr 9 --pl.lr 3"
    output = run(f"{ADAPT} {methods} --batch-stats false --out all")
    assert len(decoded) == 18
    assert output.count("Error on 18 images") == 3
    for name, settings in {"tent": "--lr 9", "t3a": "", "pl": "--lr 3"}.items():
        run(f"{ADAPT} --method {name} {settings} --batch-stats false --out {name}")
        assert table(f"all/{name}") == table(name)
        assert f"({name}/report.md)" in page("all")


def test_later_passes_decode_only_the_images_that_could_not_be_kept(decoded, trusted, monkeypatch):
    """NORM's saved weights take a second pass."""
    run(f"{ADAPT} --method norm --out a")
    assert len(decoded) == 18
    decoded.clear()
    keeping_five = partialmethod(photo_sets.ImageFolder.check, keep_bytes=PIXELS[:5].nbytes)
    monkeypatch.setattr(photo_sets.ImageFolder, "check", keeping_five)
    run(f"{ADAPT} --method norm --out b")
    assert len(decoded) == 18 + 13
    for name in ("predictions.csv", "adapted.safetensors"):
        assert Path("a", name).read_bytes() == Path("b", name).read_bytes()


def test_the_command_resumes_from_its_own_output(net):
    run(f"{ADAPT} --method roid --lr 0.5 --out first")
    run(f"{ADAPT} --resume first --out second")
    order = np.random.default_rng(0).permutation(18)
    images = net.preprocess(torch.from_numpy(DIMMED[ROWS[order]]))
    adapted = shiftlab.adapt(net.module, "roid", lr=0.5)
    for batch in images.split(8):
        adapted(batch)
    logits = torch.cat([adapted(batch) for batch in images.split(8)])
    expected = logits.softmax(1).amax(1)[np.argsort(order)].tolist()
    assert numbers("second", "method_confidence") == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ShiftlabError, match=r"saved with lr = 0\.5"):
        run(f"{ADAPT} --resume first --lr 1 --out third")


def test_the_saved_weights_know_their_class_names():
    run(f"{ADAPT} --method source --out a")
    run("adapt photos --model a/adapted.safetensors --method source --batch-size 8 --out b")
    assert table("a") == table("b")


def test_among_keeps_to_the_listed_classes():
    Path("some.txt").write_text("\n".join(NAMES[1:]), encoding="utf-8")
    run(f"{ADAPT} --unlabelled --method tent --among some.txt --out a")
    assert {cell.lstrip("'") for cell in column("a", "class_name")} <= set(NAMES[1:])
    with pytest.raises(ShiftlabError, match="lacks 'cat'"):
        run(f"{ADAPT} --method tent --among some.txt --out b")


@pytest.mark.parametrize(("source", "warned"), [("photos", True), ("train", False)])
def test_source_images_that_are_the_test_images_are_warned_about(source, warned):
    run(f"stats {source} --model net.safetensors --classes classes.txt --out m")
    output = run(f"{ADAPT} --method cfa --stats m --out a")
    assert ("18 of these images are among the source images" in output) == warned
    assert f"from {source}" in page("a")


def test_auto_is_the_default_and_gives_what_its_choice_gives_alone():
    output = run(f"{ADAPT} --source train --out auto")
    ranking = re.search("Tried Early NORM, NORM and CFA. Without labels, (.+) ranks first", output)
    chosen = ranking[1]
    run(f"{ADAPT} --source train --method {chosen.replace(' ', '_')} --out alone")
    assert table("auto") == table("alone")
    losers = set(re.findall("(.+) lost: ", page("auto")))
    assert losers == {"Early NORM", "NORM", "CFA"} - {chosen}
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
