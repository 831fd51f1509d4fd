"""A change recomputes exactly the work whose numbers it can move."""

import shutil
from importlib.metadata import version

import pytest
from PIL import Image
from typer.testing import CliRunner

from shiftlab.cli.main import app
from shiftlab.data.corruptions.operations import OPERATIONS
from shiftlab.files import read_json
from shiftlab.stages import survey
from shiftlab.store import code
from shiftlab.store.code import Code
from shiftlab.study.plan import describe, plan
from tests import studies
from tests.studies import recomputed, replace

METHODS, SHIFTS = ("source", "pl", "cfa", "cfa_f", "mine"), ("snow", "frost", "field")


def share(methods=METHODS, shifts=SHIFTS):
    return {f"{method}/{shift}" for method in methods for shift in shifts}


def surveyed(root):
    """The files by which DVC decides whether the stages before `figures` run."""
    survey.run(study := studies.load(root))
    return {topic: read_json(study.layout.survey(topic)) for topic in (*survey.TOPICS, "files")}


def upgrade(monkeypatch, library):
    monkeypatch.setattr(
        code, "_release", lambda name: "99" if name == library else version(name).partition("+")[0]
    )


def test_comments_docstrings_annotations_and_messages_recompute_nothing(root, package):
    for path in [*package.rglob("*.py"), *root.glob("methods/**/*.py")]:
        path.write_text(f'"""Other words."""\n# A comment.\n{path.read_text()}\n\n# Another.\n')
    replace(package / "methods/pl.py", "batch: Batch) -> Tensor", "batch) -> 'Tensor | None'")
    replace(package / "methods/cfa.py", 'title = "CFA-F"', 'title = "Half of CFA"')
    replace(package / "methods/core/network.py", "Give a torch.nn.Module", "Give a module")
    assert plan(studies.load(root))["stale"] == []
    assert recomputed(root) == set()


def test_a_new_method_data_set_or_network_in_a_catalogue_recomputes_nothing(root, package):
    (package / "methods/new.py").write_text("class New: ...")
    replace(package / "methods/catalog.py", '"pl": "pl:PL",', '"pl": "pl:PL", "new": "new:New",')
    replace(package / "data/builtin.py", '"mnist5k": {', '"new": {}, "mnist5k": {')
    replace(package / "data/kinds.py", "KINDS = {", 'KINDS = {"new": None,')
    replace(package / "models/nets/catalog.py", "NETS = {", 'NETS = {"new": "new:New",')
    replace(package / "data/readers/cifar.py", "3072", "3 * 1024")
    assert plan(studies.load(root))["stale"] == []
    assert recomputed(root) == set()


def test_captions_recompute_nothing_and_rerun_no_stage(root):
    before = surveyed(root)
    studies.edit(root, "models.net.label", "Mine")
    studies.edit(root, "models.net.published_error", 1.0)
    studies.edit(root, "datasets.field.label", "The field")
    studies.edit(root, "comparisons.mini.title", "Results")
    assert surveyed(root) == before
    assert recomputed(root) == set()


def test_a_clone_with_the_outputs_alone_computes_nothing(root, finished, capsys):
    shutil.rmtree(root / ".store")
    surveyed(root)
    for folder in ("models", "stats", "results", "costs"):  # as DVC does before a stage
        shutil.rmtree(root / "data/mini" / folder)
    assert recomputed(root) == set()
    assert all(": 0 to compute" in line for line in capsys.readouterr().out.splitlines())
    assert studies.outputs(root) == studies.outputs(finished)


def test_a_loss_recomputes_its_method_and_not_its_neighbour_in_the_file(root, package):
    replace(package / "methods/cfa.py", "weight.sum().clamp(min=1) / 2", "weight.sum() / 2")
    summary = plan(studies.load(root))
    assert summary["stale"] == [{"work": "cfa runs", "count": 3, "why": "other code"}]
    assert "shiftlab adopt" in describe(summary)
    assert recomputed(root) == share(["cfa"])


def test_a_helper_of_a_helper_recomputes_the_users_method_with_the_new_code(root):
    before, results = surveyed(root), studies.outputs(root)
    replace(root / "methods/helpers/scales.py", "1", "0")
    assert [topic for topic, now in surveyed(root).items() if now != before[topic]] == ["schedule"]
    assert recomputed(root) == share(["mine"])
    assert studies.load(root).method("mine").loss.__globals__["sharpness"].__globals__["SCALE"] == 0
    assert studies.outputs(root)["results/pl.parquet"] == results["results/pl.parquet"]


def test_one_corruptions_formula_recomputes_that_corruption(root, package, monkeypatch):
    snow = OPERATIONS["snow"]
    monkeypatch.setitem(OPERATIONS, "snow", lambda *given: snow(*given) // 2)
    replace(package / "data/corruptions/weather.py", "def snow(", "@halved\ndef snow(")
    assert recomputed(root) == share(shifts=["snow"])


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("field", share(shifts=["field"])),
        ("test", share(shifts=["snow", "frost"])),
        ("train", share() | {"weights", "moments"}),
    ],
)
def test_one_image_recomputes_the_work_that_reads_it(root, folder, expected):
    before = surveyed(root)
    Image.new("RGB", (32, 32)).save(root / folder / "a/0.png")
    noticed = surveyed(root)
    assert noticed["files"] != before["files"]
    assert all(
        "images" in e["why"] or "weights" in e["why"] for e in plan(studies.load(root))["stale"]
    )
    assert recomputed(root) == expected
    assert surveyed(root) == noticed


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
    before = surveyed(root)
    upgrade(monkeypatch, "torch")
    assert surveyed(root)["finetune"] != before["finetune"]
    summary = plan(studies.load(root))
    assert summary["stale"][0] == {"work": "models", "count": 1, "why": "other libraries"}
    assert summary["done"] == 0


@pytest.mark.parametrize(
    ("source", "ours", "library"),
    [
        ("import shiftlab\nshiftlab.adapt(None, 'tent')", "methods/tent.py", "torch"),
        ("from shiftlab.methods.core import maths\nmaths.entropy", "methods/core/maths.py", "timm"),
        (
            "def f():\n    import tabulate\n    from shiftlab.methods.pl import PL\n    PL",
            "methods/pl.py",
            "tabulate",
        ),
    ],
)
def test_all_the_code_behind_a_users_file_is_found(tmp_path, package, source, ours, library):
    (tmp_path / "mine.py").write_text(source)
    found = Code.of(tmp_path / "mine.py")
    assert package / ours in found.files
    assert library in found.libraries


def test_gc_asks_first_and_frees_only_what_no_scale_needs(root, monkeypatch):
    monkeypatch.chdir(root)
    first = studies.entries(root)
    studies.edit(root, "methods.pl.lr", 0.01)
    recomputed(root)
    mini = studies.read_yaml(root / "params.yaml")["scales"]["mini"]
    studies.edit(
        root, "scales.other", mini | {"grid": mini["grid"] | {"methods": {"pl": {"lr": 0.001}}}}
    )
    assert "Every entry in the store is needed" in CliRunner().invoke(app, ["gc"]).output

    studies.edit(root, "scales", {"mini": mini})
    both = studies.entries(root)
    assert CliRunner().invoke(app, ["gc"], input="n\n").exit_code == 1
    assert studies.entries(root) == both
    assert "3 run" in CliRunner().invoke(app, ["gc"], input="y\n").output
    assert len(studies.entries(root)) == len(first)
    assert recomputed(root) == set()


def test_gc_spares_outdated_work_that_could_still_be_adopted(root, package, monkeypatch):
    monkeypatch.chdir(root)
    shutil.rmtree(root / "data/mini/results")
    replace(package / "methods/core/maths.py", "torch.tanh(", "torch.tanh(1 * ")
    before = studies.entries(root)
    assert CliRunner().invoke(app, ["gc", "--yes"]).exit_code == 0
    assert studies.entries(root) == before
