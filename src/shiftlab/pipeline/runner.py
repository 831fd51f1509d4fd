"""Run one DVC stage, and fail it if its inputs changed meanwhile.

DVC hashes a stage's inputs only after the command ends. Without this guard, it would file the
result of the old code or settings under the new ones.
"""

import os
from pathlib import Path
from typing import Any

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import file_digest, keep_folder
from shiftlab.methods import METHODS
from shiftlab.pipeline import notebook
from shiftlab.runs import code
from shiftlab.schema import fold
from shiftlab.study import manifests
from shiftlab.study.params import read_params, read_yaml
from shiftlab.study.study import Study

KINDS = ("download", "finetune", "source_stats", "adapt", "figures")
REPORTS = ("cfa", "nhl", "later")
LINK = Path("src/shiftlab")  # the code as dvc.yaml names it


def run_stage(kind: str, method: str | None = None, scale: str | None = None) -> None:
    """Run in the study's folder, as DVC does."""
    os.environ[code.STARTED_VARIABLE] = str(code.STARTED)
    if kind not in KINDS:
        raise ShiftlabError(f"There is no stage '{kind}'. {suggest(kind, KINDS)}")
    if (kind == "adapt") != (method is not None):
        raise ShiftlabError("Give --method to the adapt stage, and to no other.")
    params = read_params(Path("params.yaml"))
    if scale not in (None, params.scale):
        raise ShiftlabError(
            f"This stage is for scale {scale}, but params.yaml now says {params.scale}. "
            "Run `dvc repro` again."
        )
    method, known = fold(method), [*METHODS, *params.own_methods]
    if method and method not in known:
        raise ShiftlabError(f"There is no method '{method}'. {suggest(method, known)}")
    _check_link()
    name = f"adapt_{method}" if method else kind
    inputs = _inputs("adapt_own" if method in params.own_methods else name, params.scale, method)

    study = Study(params, Path())
    if kind == "figures" and (changed := manifests.changes(study)):
        raise ShiftlabError("\n".join(changed))
    report = study.layout.report.relative_to(study.layout.root)
    page = report / f"notebooks/{name}.ipynb"
    arguments = {"scale": params.scale} | ({"method": method} if method else {})
    if method and method not in study.methods_of(study.items):
        _idle(study, method, page)
    else:
        notebook.execute(Path(f"notebooks/{kind}.py"), page, arguments)
    if kind == "figures":
        _finish_report(report, params.scales[params.scale].tables, arguments)

    code.refuse_changes(code.files_in(*inputs), code.STARTED)
    if read_params(Path("params.yaml")).model_copy(update={"compute": params.compute}) != params:
        code.refuse_changes([Path("params.yaml")], since=0)


def _idle(study: Study, method: str, page: Path) -> None:
    """Empty outputs, without the seconds that a kernel and torch take to start."""
    from shiftlab.runs import table

    table.write(study.layout.results(method), [], table.RESULTS)
    table.write(study.layout.costs(method), [], table.COSTS)
    notebook.note(page, f"No selected table needs `{method}`.")


def _finish_report(report: Path, tables: tuple[str, ...], arguments: dict[str, Any]) -> None:
    from shiftlab.report.html import write_html

    folder = report / "notebooks/report"
    for group in REPORTS:
        if any(table.partition("_")[0] == group for table in tables):
            source = Path(f"notebooks/report_{group}.py")
            notebook.execute(source, folder / f"{group}.ipynb", arguments)
    keep_folder(folder)
    write_html(report)
    print(f"The report is in {report / 'README.md'} and {report / 'html/index.html'}")


def _inputs(stage: str, scale: str, method: str | None) -> list[Path]:
    """The stage's `deps` in dvc.yaml."""
    stages = read_yaml(Path("dvc.yaml"))["stages"]
    if stage not in stages:
        raise ShiftlabError(f"dvc.yaml has no stage {stage}. Copy it from a new `shiftlab init`.")
    block = stages[stage]
    values = {"scale": scale, "item.method": method or ""}
    for variables in block.get("vars", ()):
        values |= variables
    paths = []
    for path in block["deps"]:
        for name, value in values.items():
            path = path.replace(f"${{{name}}}", value)
        paths.append(Path(path))
    return paths


def _check_link() -> None:
    """DVC must watch the code that runs, or it would call stale results fresh."""
    if LINK.resolve() == code.PACKAGE:
        return
    watched, running = (
        {file.relative_to(root): file_digest(file) for file in root.rglob("*.py")}
        for root in (LINK, code.PACKAGE)
    )
    if watched != running:
        raise ShiftlabError(
            f"DVC watches {LINK}, but the shiftlab that runs is the one in {code.PACKAGE}. In a "
            "checkout, run `pip install -e .`; in a study of your own, run `shiftlab init .`."
        )
