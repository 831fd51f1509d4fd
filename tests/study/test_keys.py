"""A change recomputes exactly the work whose numbers it can move."""

import inspect
import re
import shutil
import sys
import threading
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

import pytest
from PIL import Image
from safetensors.numpy import save
from typer.testing import CliRunner

from shiftlab.cli.main import app
from shiftlab.data.corruptions.operations import OPERATIONS
from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE
from shiftlab.keys import code
from shiftlab.keys.code import Code
from shiftlab.methods import METHODS as BUILT_IN
from shiftlab.methods.core import precision
from shiftlab.stages import adapt, download
from shiftlab.store.tasks import Bundle
from shiftlab.study.plan import describe, plan
from shiftlab.study.tasks import Tasks
from shiftlab.workers import computing
from shiftlab.workers.settings import Workers
from tests import studies
from tests.studies import recomputed, replace

METHODS = ("source", "pl", "cfa", "cfa_f", "mine")
SHIFTS = ("snow", "fog", "field")


def share(methods=METHODS, shifts=SHIFTS):
    return {f"{method}/{shift}" for method in methods for shift in shifts}


def manifests(root):
    """The files by which DVC decides whether the later stages run."""
    download.run(studies.load(root))
    return {path.stem: path.read_bytes() for path in root.glob("data/mini/m[ae]*/*.json")}


def moved(before, after):
    return {name for name in after if after[name] != before.get(name)}


def upgrade(monkeypatch, library):
    monkeypatch.setattr(code, "_version", lambda name: "99" if name == library else version(name))


def test_every_file_that_a_task_runs_is_in_its_own_key(root, package, monkeypatch):
    """The files are found by watching the tasks, and not from the lists that make the keys."""
    ran = defaultdict(set)

    def watched(self, task):
        device = self.prepare()
        keyed = task.runs[0] if isinstance(task, Bundle) else task
        files = ran[keyed.key.kind, keyed.run.method if isinstance(task, Bundle) else ""]

        def profile(frame, *_):
            files.add(frame.f_code.co_filename)

        threading.setprofile(profile)
        sys.setprofile(profile)
        try:
            return task(device) if callable(task) else computing.perform(task, device)
        finally:
            sys.setprofile(None)
            threading.setprofile(None)

    monkeypatch.setattr(Workers, "perform", watched)
    monkeypatch.setenv("SHIFTLAB_RECOMPUTE", "1")
    study = studies.load(root)
    studies.everything(study)
    kinds = {(kind, "") for kind in ("images", "weights", "score", "moments")}
    assert set(ran) == kinds | {("run", method) for method in METHODS}

    def codes():
        """The code's own part of each kind's key. The other parts may move with it or not."""
        tasks = Tasks(study)
        others = [
            tasks.parts()[0],
            tasks.training("net"),
            tasks.scoring("net"),
            tasks.measuring("net"),
        ]
        found = {(task.key.kind, ""): task.key.maker for task in others}
        return found | {("run", name): tasks.runs(name)[0].key.maker for name in METHODS}

    before = codes()
    ours = {Path(file) for files in ran.values() for file in files if file.startswith(str(PACKAGE))}
    assert {PACKAGE / "data/catalog.py", PACKAGE / "methods/core/loop.py"} < ours
    for file in ours:
        copy = package / file.relative_to(PACKAGE)
        source = copy.read_bytes()
        copy.write_bytes(source + b"EDITED = True\n")
        changed = moved(before, codes())
        copy.write_bytes(source)
        # What reads the images is in the images' key, whose pixels are in every other.
        reads = file.is_relative_to(PACKAGE / "data") or file == PACKAGE / "store/parts.py"
        for kind in (kind for kind, files in ran.items() if str(file) in files):
            assert (("images", "") if reads else kind) in changed, (kind, file)


def test_a_methods_file_moves_its_own_key_and_those_of_its_heirs(root, package):
    study = studies.load(root)
    before = {name: Tasks(study).code_of(name).digest for name in BUILT_IN}
    assert len(set(before.values())) == len(BUILT_IN)
    (package / "methods/roid.py").write_text("EDITED = True")
    after = {name: Tasks(study).code_of(name).digest for name in BUILT_IN}
    assert moved(before, after) == {"roid", "cmf"}


def test_a_methods_key_has_the_files_of_all_its_bases(root):
    study = studies.load(root)
    tasks = Tasks(study)
    for name in BUILT_IN:
        bases = [
            base
            for base in study.method(name).implementation.__mro__
            if "shiftlab" in base.__module__
        ]
        assert {Path(inspect.getfile(base)) for base in bases} <= set(tasks.code_of(name).states)


def test_comments_docstrings_and_titles_recompute_nothing(root, package):
    for path in [*package.rglob("*.py"), *root.glob("methods/**/*.py")]:
        path.write_text(f'"""Other words."""\n# A comment.\n{path.read_text()}\n\n# Another.\n')
    replace(package / "methods/cfa.py", 'title = "CFA-F"', 'title = "Half of CFA"')
    assert plan(studies.load(root))["stale"] == []
    assert recomputed(root) == set()


def test_a_new_built_in_method_model_or_data_set_recomputes_none_of_our_methods(root, package):
    (package / "methods/new.py").write_text("class New: ...")
    replace(package / "methods/catalog.py", '"pl": "pl:PL",', '"pl": "pl:PL", "new": "new:New",')
    replace(package / "data/builtin.yaml", "  mnist5k:\n", "  new: {}\n  mnist5k:\n")
    replace(package / "models/builtin.yaml", "  tiny_resnet50:", "  new: {}\n  tiny_resnet50:")
    assert recomputed(root) == share(["mine"])


def test_captions_recompute_nothing_and_move_no_manifest(root):
    before = manifests(root)
    studies.edit(root, "models.net.label", "Mine")
    studies.edit(root, "models.net.published_error", 1.0)
    studies.edit(root, "datasets.field.label", "The field")
    studies.edit(root, "comparisons.mini.title", "Results")
    assert manifests(root) == before
    assert recomputed(root) == set()


def test_a_clone_with_the_outputs_alone_computes_nothing(root, finished, capsys):
    shutil.rmtree(root / ".store")
    assert plan(studies.load(root))["stale"] == []
    manifests(root)
    for folder in (
        "models",
        "stats",
        "results",
        "costs",
        "entries/finetune",
        "entries/adapt_pl",
    ):  # as DVC does before a stage
        shutil.rmtree(root / "data/mini" / folder)
    capsys.readouterr()
    assert recomputed(root) == set()
    assert set(re.findall(r"(\d+) to compute", capsys.readouterr().err)) == {"0"}
    assert studies.outputs(root) == studies.outputs(finished)


def test_the_outputs_of_a_scale_that_is_not_selected_are_filed_before_dvc_can_delete_them(root):
    shutil.rmtree(root / ".store")
    mini = studies.read_yaml(root / "params.yaml")["scales"]["mini"]
    studies.edit(root, "scales.other", mini)
    studies.edit(root, "scale", "other")
    download.run(studies.load(root))
    shutil.rmtree(root / "data/mini")  # as `dvc checkout` does
    studies.edit(root, "scale", "mini")
    assert recomputed(root) == set()


def test_a_loss_recomputes_the_methods_of_its_file(root, package):
    replace(package / "methods/pl.py", "def loss", "other = 1\n\n    def loss")
    summary = plan(studies.load(root))
    assert {"work": "pl runs", "count": 3, "why": "other code"} in summary["stale"]
    assert "shiftlab adopt" in describe(summary)
    assert recomputed(root) == share(["pl", "mine"])  # a user's method may call any of ours


def test_a_helper_of_a_helper_recomputes_the_users_method_with_the_new_code(root):
    before = manifests(root)
    replace(root / "methods/helpers/scales.py", "1", "0")
    assert moved(before, manifests(root)) == {"mine"}
    assert recomputed(root) == share(["mine"])
    assert (
        studies.load(root)
        .method("mine")
        .implementation.loss.__globals__["sharpness"]
        .__globals__["SCALE"]
        == 0
    )


def test_a_data_file_beside_a_users_method_counts_and_another_method_does_not(root):
    before = manifests(root)
    shutil.copy(root / "methods/mine.py", root / "methods/second.py")
    studies.edit(root, "own_methods.second", {})
    assert moved(before, manifests(root)) == {"second"}
    (root / "methods/constants.json").write_text("{}")
    assert recomputed(root) == share(["mine"])


def test_one_corruptions_formula_recomputes_that_corruption(root, package, monkeypatch):
    snow = OPERATIONS["snow"]
    monkeypatch.setitem(OPERATIONS, "snow", lambda *given: snow(*given) // 2)
    replace(package / "data/corruptions/weather.py", "def snow(", "@halved\ndef snow(")
    assert recomputed(root) == share(shifts=["snow"])


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("field", share(shifts=["field"])),
        ("test", share(shifts=["snow", "fog"])),
        ("train", share() | {"weights", "moments"}),
    ],
)
def test_one_image_recomputes_the_work_that_reads_it(root, folder, expected):
    before = manifests(root)
    Image.new("RGB", (32, 32)).save(root / folder / "a/0.png")
    noticed = manifests(root)
    assert "pixels" in moved(before, noticed)
    assert all(
        "images" in e["why"] or "weights" in e["why"] for e in plan(studies.load(root))["stale"]
    )
    assert recomputed(root) == expected
    assert manifests(root) == noticed


def test_the_same_pixels_in_other_bytes_or_under_another_pillow_recompute_nothing(
    root, monkeypatch
):
    Image.open(root / "train/a/0.png").save(root / "train/a/0.png", compress_level=0)
    upgrade(monkeypatch, "pillow")
    assert recomputed(root) == set()


def test_the_size_of_the_statistics_recomputes_only_what_reads_them(root):
    studies.edit(root, "models.net.stats_images", 12)
    assert recomputed(root) == share(["cfa", "cfa_f"]) | {"moments"}


def test_another_torch_is_noticed_and_named(root, monkeypatch):
    before = manifests(root)
    upgrade(monkeypatch, "torch")
    assert "libraries" in moved(before, manifests(root))
    summary = plan(studies.load(root))
    assert summary["stale"][0] == {"work": "models", "count": 1, "why": "other libraries"}
    assert summary["done"] == 0


@pytest.mark.parametrize("library", ["numpy", "timm", "torchvision", "cma"])
def test_each_library_that_decides_a_number_is_in_the_keys(root, monkeypatch, library):
    def makers():
        return {name: Code.of_method(name).maker for name in ("pl", "foa")}

    before = makers()
    upgrade(monkeypatch, library)
    assert moved(before, makers()) == ({"foa"} if library == "cma" else {"pl", "foa"})


def test_auto_has_the_key_of_the_precision_that_it_comes_to(root, monkeypatch):
    def keys(asked, has_bf16):
        monkeypatch.setattr(precision, "has_bf16", lambda device: has_bf16)
        studies.edit(root, "scales.mini.grid.precision", asked)
        run = Tasks(studies.load(root)).runs("pl")[0].key
        studies.edit(root, "models.net.recipe.precision", asked)
        training = Tasks(studies.load(root)).training("net").key
        studies.edit(root, "models.net.recipe.precision", "fp32")
        return run.digest, training.digest

    assert keys("auto", False) == keys("tf32", True) == keys("fp32", True)
    assert keys("auto", True) == keys("bf16", False)
    assert set(keys("auto", True)).isdisjoint(keys("auto", False))


SHARING = """
from methods.helpers.losses import sharpness
from shiftlab import GradientMethod

class Sharing(GradientMethod):
    def loss(self, batch):
        return {sign}sharpness(batch.logits)
"""


def test_two_methods_that_import_their_whole_folder_have_two_keys(root):
    for name, sign in (("up", "+"), ("down", "-")):
        (root / f"methods/{name}.py").write_text(SHARING.format(sign=sign))
        studies.edit(root, f"own_methods.{name}", {})
    tasks = Tasks(studies.load(root))
    assert set(tasks.code_of("up").states) == set(tasks.code_of("down").states)
    assert tasks.code_of("up").digest != tasks.code_of("down").digest


READING = """
import importlib, pathlib
import safetensors.numpy
from shiftlab import Method

STUDY = pathlib.Path(__file__).parents[1]
{at_import}

class Reading(Method):
    class Settings(Method.Settings):
        file: str = ""

    def start(self):
        {in_a_run}
"""


@pytest.mark.parametrize(
    ("file", "at_import", "in_a_run"),
    [
        ("prior.txt", "", "(STUDY / 'prior').with_suffix('.txt').read_text()"),
        ("prior.txt", "(STUDY / 'prior').with_suffix('.txt').read_text()", "pass"),
        ("methods/.prior", "", "next(STUDY.glob('methods/.p*')).read_text()"),
        ("prior.bin", "", "safetensors.numpy.load_file(STUDY / 'prior.bin')"),
        ("setting.bin", "", "safetensors.numpy.load_file(STUDY / self.settings.file)"),
        ("lately.py", "", "importlib.import_module('late' + 'ly')"),
    ],
)
def test_a_file_that_a_method_reads_is_refused_until_its_key_covers_it(
    root, file, at_import, in_a_run
):
    (root / file).write_bytes(save({}) if file.endswith(".bin") else b"")
    (root / "methods/mine.py").write_text(READING.format(at_import=at_import, in_a_run=in_a_run))
    studies.edit(root, "own_methods.mine", {"file": "setting.bin"})
    known = studies.entries(root)
    with pytest.raises(
        ShiftlabError, match=f"3 of 3 runs failed(?s:.*)reads .*{file}, and a change"
    ):
        adapt.run(studies.load(root), "mine")
    assert studies.entries(root) == known
    (root / "methods/link").symlink_to(root / file)
    assert recomputed(root) == share(["mine"])


def test_a_method_may_write_a_log_outside_its_folder(root):
    log = "open(STUDY / 'log.txt', 'a').close()"
    (root / "methods/mine.py").write_text(READING.format(at_import="", in_a_run=log))
    assert recomputed(root) == share(["mine"])


def test_a_users_method_has_the_parts_of_shiftlab_that_it_imports(root):
    corruptions = PACKAGE / "data/corruptions/noise.py"
    assert corruptions not in Tasks(studies.load(root)).code_of("mine").states
    replace(
        root / "methods/mine.py", "from shiftlab", "import shiftlab.data.corruptions\nfrom shiftlab"
    )
    assert corruptions in Tasks(studies.load(root)).code_of("mine").states


def test_what_a_users_file_imports_is_found_wherever_it_lies(tmp_path, monkeypatch):
    sources = {
        "methods/mine.py": "def f():\n    import tabulate\n    from far.away import thing",
        "far/away.py": "import importlib\nimportlib.import_module('alone')",
        "far/table.csv": "1",
        "alone.py": "import json",
    }
    for name, source in {**sources, "unused.py": ""}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    found = code.own_files(tmp_path / "methods/mine.py", [])
    assert found == ({tmp_path / name for name in sources}, {"tabulate"})


def test_gc_asks_first_and_frees_only_what_no_scale_needs(root, monkeypatch):
    monkeypatch.chdir(root)
    first = studies.entries(root)
    mini = studies.read_yaml(root / "params.yaml")["scales"]["mini"]
    studies.edit(root, "scales.other", mini | {"grid": mini["grid"] | {"seeds": [2]}})
    studies.edit(root, "scale", "other")
    recomputed(root)
    studies.edit(root, "scale", "mini")
    assert "Every entry in the store is needed" in CliRunner().invoke(app, ["gc"]).output

    studies.edit(root, "scales", {"mini": mini})
    both = studies.entries(root)
    assert CliRunner().invoke(app, ["gc"], input="n\n").exit_code == 1
    assert studies.entries(root) == both
    assert "12 run" in CliRunner().invoke(app, ["gc"], input="y\n").output
    assert len(studies.entries(root)) == len(first)
    assert recomputed(root) == set()


def test_gc_spares_outdated_work_that_could_still_be_adopted(root, package, monkeypatch):
    monkeypatch.chdir(root)
    shutil.rmtree(root / "data/mini/results")
    replace(package / "methods/core/maths.py", "torch.tanh(", "torch.tanh(1 * ")
    before = studies.entries(root)
    assert CliRunner().invoke(app, ["gc", "--yes"]).exit_code == 0
    assert studies.entries(root) == before
