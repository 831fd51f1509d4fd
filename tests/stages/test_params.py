import pytest

from shiftlab.errors import ShiftlabError
from shiftlab.methods import METHODS
from shiftlab.papers import cfa
from shiftlab.study.plan import describe, plan
from shiftlab.study.study import Study
from shiftlab.study.yaml_file import read_yaml
from tests import studies

SHIPPED = (studies.REPOSITORY / "params.yaml").read_text(encoding="utf-8")


def runs(root):
    study = Study.load(root)
    return study.all_runs()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("methods.cfa.lrr", 0.1, r"methods\.cfa: unknown key 'lrr'\. Did you mean 'lr'"),
        ("methods.cfa.lr", -1, r"methods\.cfa\.lr: should be greater than"),
        ("methods.cfa.lr", "fast", r"methods\.cfa\.lr: should be a valid number.*'fast'"),
        ("methods.cfa.lr", True, r"methods\.cfa: 'lr' is not a switch"),
        ("methods.cfa.lr", float("nan"), r"methods\.cfa\.lr: should be a finite number"),
        ("methods.cfa.moments", 9, r"methods\.cfa\.moments: should be less than or equal to 5"),
        ("methods.tnet", {}, r"methods: unknown method 'tnet'\. Did you mean 'tent'"),
        ("methods.CFA", {}, r"methods: cfa is listed twice"),
        ("scael", "mini", r"unknown key 'scael'\. Did you mean 'scale'"),
        ("scale", "qick", r"scale: unknown scale 'qick'\. Did you mean 'quick'"),
        ("scale", "Mini", r"scale: 'Mini' is used in paths\. Write it 'mini'"),
        ("scales.mini.grid.sedes", [1], r"scales\.mini\.grid: .*Did you mean 'seeds'"),
        ("scales.mini.grid.seeds", [1, 1], r"grid\.seeds: 1 is listed twice"),
        ("scales.mini.grid.seeds", [], r"grid\.seeds: the list is empty"),
        ("scales.mini.grid.corruptions", ["fogg"], r"corruptions\.0: .*Did you mean 'fog'"),
        ("scales.mini.grid.images", 2001, r"asks for 2001, but mnist5k_c has 2000"),
        ("scales.mini.grid.thin", {"cfa_2": {}}, r"thin: unknown experiment .* 'cfa_02'"),
        ("scales.mini.grid.skip", ["tentt"], r"grid\.skip: unknown method or role .* 'tent'"),
        ("scales.mini.tables", ["cfa_2"], r"tables: unknown table 'cfa_2'\. Did you mean"),
        ("scales.mini.roles", {"vit_b16": "nett"}, r"roles\.vit_b16: .*Did you mean 'net'"),
        ("comparisons.mini.model", "nett", r"comparisons\.mini: .*Did you mean 'net'"),
        ("comparisons.mini.severities", [6], r"mnist5k_c has no severity 6 of"),
        ("comparisons.mini.corruptions", "fog; rm -r x", r"is not a name"),
        ("own_methods", {"cfa": {}}, r"own_methods\.cfa: a built-in method has that name"),
        ("own_methods", {"mine": {}}, r"no method file at .*methods/mine\.py"),
    ],
)
def test_a_fault_names_its_place_and_cure(tmp_path, key, value, message):
    studies.write_yaml(tmp_path / "params.yaml", studies.params())
    studies.edit(tmp_path, key, value)
    with pytest.raises(ShiftlabError, match=message):
        Study.load(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no keys"),
        (SHIPPED.encode("utf-16"), "Save it as UTF-8"),
        (SHIPPED.replace("  pl:", "\tpl:").encode(), r"(?s)not valid YAML.*line \d+"),
        (SHIPPED.replace("  pl:", "  tent:").encode(), r'line 11: .* key "tent"\. Keep one'),
        ((SHIPPED + "models:\n  mine: {}\n").encode(), r'duplicate key "models"\. Keep one'),
        (
            SHIPPED.replace("\ncomparisons:", "\n  mine: {}\ncomparisons:").encode(),
            "take the {} off",
        ),
    ],
    ids=["empty", "utf-16", "tab", "duplicate", "pasted at the end", "pasted under braces"],
)
def test_an_unreadable_file_says_why(tmp_path, content, message):
    (tmp_path / "params.yaml").write_bytes(content)
    with pytest.raises(ShiftlabError, match=message):
        Study.load(tmp_path)


def test_a_file_as_people_type_it_means_the_same(tmp_path):
    typed = (
        SHIPPED.replace("0.001", "1e-3")
        .replace("  cfa: {lr", "  CFA: {lr")
        .replace("  shot_im:", "  SHOT-IM:")
        .replace("source: {}", "source:")
        .replace("[cfa, nhl, own]", "[CFA, NHL, own]")
        .replace("\n", "  \r\n")
    )
    (tmp_path / "params.yaml").write_bytes(typed.encode("utf-8-sig"))
    assert runs(tmp_path) == runs(studies.REPOSITORY)


def test_the_rate_factor_scales_sgd_alone(tmp_path):
    values = studies.params()
    adam = {"method": "tent", "settings": {"optimizer": "adam"}}
    values["comparisons"]["mini"]["methods"] = ["tent", adam]
    studies.write_yaml(tmp_path / "params.yaml", values)
    rates = {run.settings["optimizer"]: run.settings["lr"] for run in runs(tmp_path)}
    assert rates == {"sgd": 0.025, "adam": 0.001}


def test_every_method_has_its_stage_and_some_table_that_runs_it():
    stages = read_yaml(studies.REPOSITORY / "dvc.yaml")["stages"]
    for name, address in METHODS.items():
        assert stages[f"adapt_{name}"]["vars"] == [{"method": name, "file": address.split(":")[0]}]
    study = Study.load(studies.REPOSITORY)
    whole = study.only(study.catalogue.values())
    assert whole.used_methods() == set(METHODS) - {"foa"}  # too costly


def test_the_real_scale_needs_nothing_from_its_user_and_one_line_gives_the_official_set(tmp_path):
    (tmp_path / "params.yaml").write_text(SHIPPED, encoding="utf-8")
    study = Study.load(tmp_path, "real")
    assert plan(study)["obstacles"] == []
    assert plan(study)["download_bytes"] < 1e9
    downloaded = [name for name in study.used_datasets() if study.data.download_bytes(name)]
    assert downloaded == ["cifar10", "cifar100"]
    official = SHIPPED.replace("cifar10_c: cifar10_generated", "cifar10_c: cifar10_c")
    (tmp_path / "params.yaml").write_text(official, encoding="utf-8")
    study = Study.load(tmp_path, "real")
    assert "cifar10_c" in study.used_datasets()


@pytest.mark.slow
def test_the_paper_plan_names_all_that_is_missing_together(tmp_path):
    (tmp_path / "params.yaml").write_text(SHIPPED, encoding="utf-8")
    summary = plan(Study.load(tmp_path, "paper"))
    assert summary["groups"]["cfa"]["runs"] == 5679 + 96 + 30  # with NORM, and Source's twins
    assert summary["runs"] == sum(group["runs"] for group in summary["groups"].values())
    manual = (studies.REPOSITORY / "docs/paper_scale.md").read_text(encoding="utf-8")
    for counts in (summary, *summary["groups"].values()):
        assert f"| {counts['runs']:,} |" in manual
    assert summary["done"] == 0
    assert summary["uncounted"] == []
    assert "ILSVRC2012_img_val.tar" in "\n".join(summary["obstacles"])


@pytest.mark.parametrize(("cap", "images", "named"), [(None, 0, True), (100, 100, False)])
def test_the_plan_names_a_set_whose_images_it_leaves_out(tmp_path, cap, images, named):
    params = read_yaml(studies.REPOSITORY / "params.yaml")
    params["datasets"] = {"scans": {"kind": "folder", "test": "scans"}}
    mine = {"model": "tiny_vit_b16", "targets": ["scans"], "methods": ["source"]}
    params["comparisons"] = {"mine": mine}
    params["scales"]["quick"] = {"tables": ["own"], "roles": {}, "grid": {"images": cap}}
    summary = plan(studies.load(tmp_path, params))
    assert summary["images"] == images
    assert ("not opened: scans." in describe(summary)) == named


def test_a_scale_takes_over_a_shipped_one_only_with_like_and_its_own_keys_win(tmp_path):
    params = read_yaml(studies.REPOSITORY / "params.yaml")
    changes = {"roles": {"usps": "mnist5k"}, "grid": {"thin": {"cfa_01": {"seeds": [9]}}}}
    params["scales"]["quick"] = {"like": "quick", **changes}
    study = studies.load(tmp_path, params)
    assert (study.bind("usps"), study.bind("vit_b16")) == ("mnist5k", "tiny_vit_b16")
    thinned = study.grid(cfa.need("cfa_01", "tent"))
    assert thinned.seeds == (9,)
    assert thinned.rate_factor == 25
    assert study.grid(cfa.need("cfa_03", "tent")).seeds == (1,)

    params["scales"]["quick"] = {"tables": ["cfa_02"], **changes}
    assert studies.load(tmp_path, params).bind("vit_b16") == "vit_b16"
    assert len(SHIPPED.splitlines()) <= 100
