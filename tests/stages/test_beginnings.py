"""`shiftlab init` inside a repository, odd YAML, an earlier dvc.yaml, and Ctrl-C."""

import subprocess
import sys

import pytest

from shiftlab import ShiftlabError
from shiftlab.cli import main
from shiftlab.cli.init import init
from shiftlab.stages.runner import run_stage
from shiftlab.study.yaml_file import read_yaml
from tests import studies


def test_a_study_inside_a_repository_is_tracked_by_it_and_names_a_missing_stage(
    tmp_path, monkeypatch
):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    root = tmp_path / "studies/tta"
    init(root)
    subprocess.run(["git", "add", "studies"], cwd=tmp_path, check=True)
    tracked = subprocess.check_output(["git", "ls-files"], cwd=tmp_path, text=True).split()
    assert {"studies/tta/params.yaml", "studies/tta/.dvc/config"} <= set(tracked)

    monkeypatch.chdir(root)
    studies.write_yaml(root / "params.yaml", studies.params())
    studies.edit(root, "comparisons.mini.methods", ["lame"])
    studies.replace(root / "dvc.yaml", "  adapt_lame:", "  # adapt_lame:")
    with pytest.raises(ShiftlabError, match=r"no stage adapt_lame.*--upgrade"):
        run_stage("download")
    with pytest.raises(ShiftlabError, match=r"no stage 'survey'.*--upgrade"):
        run_stage("survey")


def test_a_method_without_its_line_is_named_at_once_and_an_upgrade_adds_it(tmp_path, monkeypatch):
    init(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DVC_STAGE", "download")
    path = tmp_path / "params.yaml"
    shipped = read_yaml(path)
    studies.replace(path, "  lame: {}\n", "")
    studies.replace(path, "  pl: {", "  PL: {")
    with pytest.raises(ShiftlabError, match=r"lacks methods.pl, methods.lame.*--upgrade"):
        run_stage("download")
    init(tmp_path, upgrade=True)
    assert read_yaml(path) == shipped
    assert "# The one file to edit." in path.read_text()


def test_init_keeps_the_store_out_of_git_where_a_gitignore_exists(tmp_path):
    (tmp_path / ".gitignore").write_bytes(b"*.log")
    init(tmp_path)
    for name in ("a.log", ".store/run/x", "data/quick/x"):
        subprocess.run(["git", "check-ignore", "-q", name], cwd=tmp_path, check=True)


def test_an_upgrade_lets_git_see_the_dvc_files_under_data_and_nothing_else_there(tmp_path):
    (tmp_path / ".gitignore").write_text("/data/\n")
    init(tmp_path, upgrade=True)
    for name in ("photos.dvc", "raw/more.dvc", "photos/a/0.png", "private.csv", "quick/stats/x"):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    listing = ["git", "ls-files", "--others", "--exclude-standard", "data"]
    seen = subprocess.check_output(listing, cwd=tmp_path, text=True).split()
    assert seen == ["data/photos.dvc", "data/raw/more.dvc"]


def test_images_that_dvc_tracks_and_has_not_pulled_name_the_cure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my photos.dvc").touch()
    own = {"mine": {"kind": "folder", "test": "my photos/test"}}
    (problem,) = studies.load(tmp_path, studies.params(datasets=own)).data.problems("mine")
    assert "`dvc pull 'my photos.dvc'`" in problem


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("a: !!int x", "Put it in quotes"),
        ("a: !!bool x", "Put it in quotes"),
        ("a: " + "[" * 5000, "YAML"),
        ("a: !!python/name:os.system", "not valid YAML"),
    ],
    ids=range(6),
)
def test_odd_yaml_gets_a_message(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(ShiftlabError, match=message):
        read_yaml(tmp_path / "params.yaml")


def test_a_date_stays_text(tmp_path):
    (tmp_path / "params.yaml").write_text("a: 2024-13-01\nb: 2024-01-01")
    assert read_yaml(tmp_path / "params.yaml") == {"a": "2024-13-01", "b": "2024-01-01"}


def test_ctrl_c_ends_a_command_without_a_traceback(monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("shiftlab.cli.study.load", interrupt)
    monkeypatch.setattr(sys, "argv", ["shiftlab", "plan"])
    with pytest.raises(SystemExit) as stop:
        main.main()
    assert stop.value.code and "Traceback" not in capsys.readouterr().err
