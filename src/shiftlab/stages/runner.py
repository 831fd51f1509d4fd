"""Run one DVC stage, and fail it if its inputs changed meanwhile.

DVC hashes a stage's inputs only after the command ends. Without this guard, it would file the
result of the old code or settings under the new ones.
"""

import os
import time
from pathlib import Path
from typing import Any

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import PACKAGE, file_digest, keep_folder
from shiftlab.methods import METHODS
from shiftlab.papers import PAPERS
from shiftlab.schema import fold
from shiftlab.stages import notebook, schedule, survey
from shiftlab.store import code, table
from shiftlab.study import manifests
from shiftlab.study.params import read_params, read_yaml
from shiftlab.study.study import Study

KINDS = ("survey", "download", "finetune", "source_stats", "schedule", "adapt", "figures")
SLACK = 2 * 10**9  # nanoseconds by which a file's time may lag behind the clock
LINK = Path("src/shiftlab")  # the code, as the dvc.yaml of shiftlab 0.1 names it


def run_stage(kind: str, method: str | None = None, scale: str | None = None) -> None:
    """Run in the study's folder, as DVC does."""
    os.environ[code.STARTED_VARIABLE] = str(code.STARTED)
    if kind not in KINDS:
        raise ShiftlabError(f"There is no stage '{kind}'. {suggest(kind, KINDS)}")
    if (kind == "adapt") != (method is not None):
        raise ShiftlabError("Give --method to the adapt stage, and to no other.")
    since, params = time.time_ns(), read_params(Path("params.yaml"))
    if scale not in (None, params.scale):
        raise ShiftlabError(
            f"This stage is for scale {scale}, but params.yaml now says {params.scale}. "
            "Run `dvc repro` again."
        )
    method, known = fold(method), [*METHODS, *params.own_methods]
    if method and method not in known:
        raise ShiftlabError(f"There is no method '{method}'. {suggest(method, known)}")
    name = f"adapt_{method}" if method else kind
    inputs = _inputs("adapt_own" if method in params.own_methods else name, params.scale, method)
    if any(path.is_relative_to(LINK) for path in inputs):
        _check_link()

    study = Study(params, Path())
    if kind in ("survey", "download"):
        _check_stages(study)
    # A stage that is run alone must still be filed under what it really used.
    if kind not in ("survey", "adapt") and study.layout.survey("sources").exists():
        survey.refresh(study)
    if kind == "survey":
        survey.run(study)
    elif kind == "schedule":
        schedule.run(study)
    else:
        _run_notebook(study, kind, method, name)

    ours = [study.layout.survey("any").parent, study.layout.schedule("any").parent]
    watched = [path for path in inputs if not any(map(path.resolve().is_relative_to, ours))]
    drawing = code.package_files() if kind == "figures" else []
    code.refuse_changes([*code.files_in(*watched), *drawing], code.STARTED)
    if (file := Path("params.yaml")).stat().st_ctime_ns > since - SLACK:
        now = read_params(file).model_copy(update={"compute": params.compute})
        code.refuse_changes([file] * (now != params), since=0)


def _run_notebook(study: Study, kind: str, method: str | None, name: str) -> None:
    if kind == "figures" and (changed := manifests.changes(study)):
        raise ShiftlabError("\n".join(changed))
    report = study.layout.report.relative_to(study.layout.root)
    page = report / f"notebooks/{name}.ipynb"
    arguments = {"scale": study.name} | ({"method": method} if method else {})
    if method and method not in study.methods_of(study.items):
        _idle(study, method, page)
    else:
        notebook.execute(Path(f"notebooks/{kind}.py"), page, arguments)
    if kind == "figures":
        _finish_report(study, report, arguments)


def _idle(study: Study, method: str, page: Path) -> None:
    """Empty outputs, without the seconds that a kernel and torch take to start."""
    if study.layout.schedule(method).exists():
        schedule.write(study, method, [])
    table.write(study.layout.results(method), [], table.RESULTS)
    table.write(study.layout.costs(method), [], table.COSTS)
    notebook.note(page, f"No selected table needs `{method}`.")


def _finish_report(study: Study, report: Path, arguments: dict[str, Any]) -> None:
    from shiftlab.report.html import write_html

    folder = report / "notebooks/report"
    for group in dict.fromkeys(item.group for item in study.items):
        if group in PAPERS and PAPERS[group].notebook:
            source = Path(f"notebooks/report_{group}.py")
            notebook.execute(source, folder / f"{group}.ipynb", arguments)
    keep_folder(folder)
    write_html(report)
    print(f"The report is in {report / 'README.md'} and {report / 'html/index.html'}")


def _inputs(stage: str, scale: str, method: str | None) -> list[Path]:
    """The stage's `deps` in dvc.yaml."""
    stages = read_yaml(Path("dvc.yaml"))["stages"]
    if stage not in stages:
        raise ShiftlabError(f"dvc.yaml has no stage {stage}. Run `shiftlab init --upgrade .`.")
    block = stages[stage]
    values = {"scale": scale, "item.method": method or ""}
    for variables in block.get("vars", ()):
        values |= variables
    paths = []
    for path in block.get("deps", ()):
        for name, value in values.items():
            path = path.replace(f"${{{name}}}", value)
        paths.append(Path(path))
    return paths


def _check_stages(study: Study) -> None:
    """An earlier release's dvc.yaml has no stages for the methods that came after it."""
    stages = read_yaml(Path("dvc.yaml"))["stages"]
    named = {need.method for item in study.items for need in item.needs() if not study.skips(need)}
    for method in sorted(named & METHODS.keys()):
        if f"adapt_{method}" not in stages:
            raise ShiftlabError(
                f"dvc.yaml has no stage adapt_{method}, which a selected table needs. Run "
                "`shiftlab init --upgrade`, or copy that line from a new study's dvc.yaml."
            )


def _check_link() -> None:
    """DVC must watch the code that runs, or it would call stale results fresh."""
    if LINK.resolve() == PACKAGE:
        return
    watched, running = (
        {file.relative_to(root): file_digest(file) for file in root.rglob("*.py")}
        for root in (LINK, PACKAGE)
    )
    if watched != running:
        raise ShiftlabError(
            f"DVC watches {LINK}, but the shiftlab that runs is the one in {PACKAGE}. In a "
            "checkout, run `pip install -e .`; in a study of your own, run `shiftlab init .`."
        )
