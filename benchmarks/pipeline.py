"""What the pipeline and the commands cost a user, as multiples of the time to import torch."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.timing import Row, duration, once, skipped, yes_if
from shiftlab.files import downloads
from shiftlab.study.study import Study
from shiftlab.study.yaml_file import read_yaml
from tests import studies

FLOOR = (sys.executable, "-m", "benchmarks.floors")
LOAD_RUNS = "import shiftlab; shiftlab.load_runs()"
ONE_CELL = ("nhl_m1", "--scale", "real", "--method", "source", "--corruption", "fog")


@dataclass
class Timer:
    """Times commands in a study. A goal is in imports of torch, which take about two seconds."""

    project: studies.Project

    def __post_init__(self) -> None:
        self.import_torch = self.seconds(sys.executable, "-c", "import torch", repeats=3)

    def seconds(self, *command: str, repeats: int = 1) -> float:
        return min(once(lambda: self.project.run(*command)) for _ in range(repeats))

    def row(self, work: str, *command: str, goal: float | None = None, repeats: int = 1) -> Row:
        seconds = self.seconds(*command, repeats=repeats)
        ratio = seconds / self.import_torch
        baseline = f"{duration(self.import_torch)} (import torch)"
        row = Row(work, baseline, duration(seconds), f"{ratio:.2f}×", "", "")
        if goal is None:
            return row
        return row._replace(target=f"≤ {goal:g}×", met=yes_if(ratio <= goal))


def quick_scale() -> Iterator[Row]:
    yield from _quick_pipeline()
    with _new_clone(_shipped_params("quick")) as project:
        timer = Timer(project)
        yield timer.row("Floor: the cold work in one program", *FLOOR, "work")
        yield timer.row("Floor: a notebook that draws a line", *FLOOR, "notebook", repeats=3)


def _quick_pipeline() -> Iterator[Row]:
    with _new_clone(_shipped_params("quick")) as project:
        timer = Timer(project)
        yield timer.row("A cold `dvc repro`", "dvc", "repro", goal=138)
        yield timer.row("`dvc repro`, nothing changed", "dvc", "repro", goal=2.4, repeats=3)
        with _stages_doing_nothing(project):
            yield timer.row("Floor: DVC alone, nothing changed", "dvc", "repro", repeats=3)
        studies.edit(project.root, "methods.pl.lr", 0.002)
        yield timer.row("`dvc repro`, PL's rate changed", "dvc", "repro")
        studies.edit(project.root, "methods.pl.lr", 0.001)
        yield timer.row("`dvc repro`, that rate changed back", "dvc", "repro", goal=11.4)
        yield timer.row("`shiftlab plan`", "shiftlab", "plan", goal=1.43, repeats=3)
        project.env["DVC_STAGE"] = "adapt_foa@quick"
        idle = ("shiftlab", "stage", "adapt", "--method", "foa", "--scale", "quick")
        yield timer.row("A stage that no table needs", *idle, goal=0.48, repeats=3)


def real_scale() -> Iterator[Row]:
    """The commands on the whole of the committed results, and on one table's ninth of them."""
    yield from _on_committed_results("the real scale", None)
    yield from _on_committed_results("NHL's Table M1", ["nhl_m1"])


def _on_committed_results(scope: str, tables: list[str] | None) -> Iterator[Row]:
    values = _shipped_params("real")
    if tables:
        values["scales"]["real"]["tables"] = tables
    with _new_clone(values) as project:
        project.env["SHIFTLAB_DATA"] = str(downloads(studies.REPOSITORY))
        for name in ("results", "reports/real"):
            shutil.copytree(studies.REPOSITORY / name, project.root / name)
        project.run("git", "add", "src")
        project.run("git", "commit", "--message", "The code that `adopt` compares with")
        timer = Timer(project)

        yield timer.row(f"`make real` in a new clone, {scope}", "dvc", "repro", goal=114)
        yield timer.row(f"`plan`, {scope}", "shiftlab", "plan", goal=2.4, repeats=3)
        loading = (sys.executable, "-c", LOAD_RUNS)
        yield timer.row(f"`load_runs`, {scope}", *loading, goal=2.4, repeats=3)
        yield timer.row(f"`redraw`, {scope}", "shiftlab", "redraw")
        if Study.load(studies.REPOSITORY, "real").data.present("cifar10"):
            yield timer.row(f"`verify` of one cell, {scope}", "shiftlab", "verify", *ONE_CELL)
        else:
            yield skipped(f"`verify` of one cell, {scope}", "", "CIFAR-10 is not downloaded")
        with (project.root / "src/shiftlab/methods/tent.py").open("a", encoding="utf-8") as file:
            file.write("\nHARMLESS = True\n")
        yield timer.row(f"`adopt` after an edit of Tent, {scope}", "shiftlab", "adopt")


@contextmanager
def _new_clone(values: dict) -> Iterator[studies.Project]:
    """A study with an empty store. It has the committed dvc.lock, which DVC rewrites often."""
    with TemporaryDirectory() as folder:
        project = studies.Project(Path(folder, "study"), values)
        shutil.copy(studies.REPOSITORY / "dvc.lock", project.root)
        project.env["PYTHONPATH"] += f"{os.pathsep}{studies.REPOSITORY}"
        project.env.pop("SHIFTLAB_STORE", None)
        project.env.pop("PYTHONDONTWRITEBYTECODE", None)
        yield project


@contextmanager
def _stages_doing_nothing(project: studies.Project) -> Iterator[None]:
    """Inside, the project's `shiftlab` is a command that ends at once."""
    with TemporaryDirectory() as folder:
        Path(folder, "shiftlab").touch(mode=0o755)
        with patch.dict(project.env, PATH=f"{folder}{os.pathsep}{project.env['PATH']}"):
            yield


def _shipped_params(scale: str) -> dict:
    return read_yaml(studies.REPOSITORY / "params.yaml") | {"scale": scale}
