"""A change recomputes exactly the work whose numbers it can move."""

import re
import shutil
import sys
import threading
from importlib.metadata import version
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

from shiftlab.cli.main import app
from shiftlab.data.corruptions.operations import OPERATIONS
from shiftlab.files import PACKAGE
from shiftlab.methods import METHODS as BUILT_IN
from shiftlab.stages import download
from shiftlab.store import code, workers
from shiftlab.study.keys import Tasks
from shiftlab.study.plan import describe, plan
from tests import studies
from tests.studies import recomputed, replace

METHODS, SHIFTS = ("source", "pl", "cfa", "cfa_f", "mine"), ("snow", "fog", "field")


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


def test_an_edit_to_any_file_that_a_task_runs_moves_a_key(root, package, monkeypatch):
    """The files are found by watching the tasks, and not from the lists that make the keys."""
    ran = set()

    def watched(self, task):
        device = self.prepare()
        threading.setprofile(profile := lambda frame, *_: ran.add(frame.f_code.co_filename))
        sys.setprofile(profile)
        try:
            return task(device)
        finally:
            sys.setprofile(None)
            threading.setprofile(None)

    monkeypatch.setattr(workers.Workers, "perform", watched)
    monkeypatch.setenv("SHIFTLAB_RECOMPUTE", "1")
    studies.everything(study := studies.load(root))
    files = {Path(f).relative_to(PACKAGE) for f in ran if Path(f).is_relative_to(PACKAGE)}
    assert {"data/catalog.py", "engine/numbering.py", "methods/pl.py"} < set(map(str, files))

    def keys():
        tasks = Tasks(study)
        return [tasks.training("net").key, *(task.key for task in tasks.runs())]

    before = keys()
    for file in files:
        source = (package / file).read_bytes()
        (package / file).write_bytes(source + b"EDITED = True\n")
        assert keys() != before, file
        (package / file).write_bytes(source)


def test_a_methods_file_moves_its_own_key_and_those_of_its_heirs(root, package):
    study = studies.load(root)
    before = {name: Tasks(study).code_of(name).digest for name in BUILT_IN}
    assert len(set(before.values())) == len(BUILT_IN)
    (package / "methods/roid.py").write_text("EDITED = True")
    after = {name: Tasks(study).code_of(name).digest for name in BUILT_IN}
    assert moved(before, after) == {"roid", "cmf"}


def test_a_method_imports_another_only_to_inherit_from_it(root):
    tasks = Tasks(studies.load(root))
    for name in BUILT_IN:
        for file in (files := tasks.code_of(name).states):
            for other in re.findall(r"shiftlab\.methods\.(\w+) import", file.read_text()):
                if file.parent.name == "methods" and other != "core":
                    assert PACKAGE / f"methods/{other}.py" in files


def test_comments_docstrings_and_titles_recompute_nothing(root, package):
    for path in [*package.rglob("*.py"), *root.glob("methods/**/*.py")]:
        path.write_text(f'"""Other words."""\n# A comment.\n{path.read_text()}\n\n# Another.\n')
    replace(package / "methods/cfa.py", 'title = "CFA-F"', 'title = "Half of CFA"')
    assert plan(studies.load(root))["stale"] == []
    assert recomputed(root) == set()


def test_a_new_built_in_method_model_or_data_set_recomputes_none_of_our_methods(root, package):
    (package / "methods/new.py").write_text("class New: ...")
    replace(package / "methods/catalog.py", '"pl": "pl:PL",', '"pl": "pl:PL", "new": "new:New",')
    replace(package / "data/builtin.yaml", "  mnist5k: {", "  new: {}\n  mnist5k: {")
    replace(package / "models/builtin.yaml", "  tiny_resnet50: {", "  new: {}\n  tiny_resnet50: {")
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
    manifests(root)
    for folder in ("models", "stats", "results", "costs"):  # as DVC does before a stage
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
    assert studies.load(root).method("mine").loss.__globals__["sharpness"].__globals__["SCALE"] == 0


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
