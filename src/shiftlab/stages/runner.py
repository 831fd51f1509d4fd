"""Run one DVC stage, and fail it if its inputs changed meanwhile.

DVC hashes a stage's inputs only after the command ends. Without this guard, it would file the
result of the old code or settings under the new ones.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from string import Template
from typing import Any

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import keep_folder, write_json
from shiftlab.methods import METHODS
from shiftlab.papers import PAPERS, notebook_of
from shiftlab.schema import fold
from shiftlab.stages import notebook
from shiftlab.store import code, table
from shiftlab.study import manifests, outputs
from shiftlab.study.params import read_params, read_yaml
from shiftlab.study.study import Study

KINDS = ("download", "finetune", "source_stats", "adapt", "figures")
SECTIONS = ("own_methods", "datasets", "models", "comparisons")
UPGRADE = "Run `shiftlab init --upgrade`."


def run_stage(kind: str, method: str | None = None, scale: str | None = None) -> None:
    """Run in the study's folder, as DVC does."""
    if kind not in KINDS:
        raise ShiftlabError(
            f"There is no stage '{kind}'. {suggest(kind, KINDS)} If dvc.yaml names it, that file "
            f"is from an earlier shiftlab. {UPGRADE}"
        )
    if (kind == "adapt") != (method is not None):
        raise ShiftlabError("Give --method to the adapt stage, and to no other.")
    params = read_params(file := Path("params.yaml"))
    if scale not in (None, params.scale):
        raise ShiftlabError(
            f"This stage is for scale {scale}, but params.yaml now says {params.scale}. "
            "Run `dvc repro` again."
        )
    method, known = fold(method), [*METHODS, *params.own_methods]
    if method and method not in known:
        raise ShiftlabError(f"There is no method '{method}'. {suggest(method, known)}")
    study, name = Study(params, Path()), f"adapt_{method}" if method else kind
    stages = read_yaml(Path("dvc.yaml"))["stages"]
    if kind == "download":
        _check_stages(study, stages)
    inputs = _sources(stages.get("adapt_own" if method in params.own_methods else name, {}), method)
    before = code.states(code.files_in(*inputs))

    report = study.layout.report.relative_to(study.layout.root)
    page = report / f"notebooks/{name}.ipynb"
    arguments = {"scale": study.name} | ({"method": method} if method else {})
    if method and method not in study.used_methods():
        _idle(study, method, page)
    else:
        if kind == "figures":
            manifests.require(study)
        computes = kind not in ("download", "figures")
        notebook.execute(Path(f"notebooks/{kind}.py"), page, arguments, computes)
        if kind == "figures":
            finish_report(study)
        manifests.require(study)

    code.refuse_changes(before)
    if read_params(file).model_copy(update={"compute": params.compute}) != params:
        raise code.changed(file)


def _idle(study: Study, method: str, page: Path) -> None:
    """Empty outputs, without the seconds that a kernel and torch take to start."""
    write_json(study.layout.method_manifest(method), {})
    table.write(study.layout.results(method), [], table.RESULTS)
    table.write(study.layout.costs(method), [], table.COSTS)
    outputs.export(study.store, [], study.layout.entries(f"adapt_{method}"))
    notebook.note(page, f"No selected table needs `{method}`.")


def finish_report(study: Study) -> None:
    """Run the report notebooks on the written report, and make the HTML copy."""
    from shiftlab.report.html import write_html

    report = study.layout.report.relative_to(study.layout.root)
    folder = report / "notebooks/report"
    for page in sorted({notebook_of(item.group) for item in study.items if item.group in PAPERS}):
        source = Path(f"notebooks/report_{page}.py")
        notebook.execute(source, folder / f"{page}.ipynb", {"scale": study.name})
    keep_folder(folder)
    write_html(report)
    print(f"The report is in {report / 'README.md'} and {report / 'html/index.html'}")


def _sources(stage: dict[str, Any], method: str | None) -> list[Path]:
    """The code among a stage's `deps` in dvc.yaml."""
    values: dict[str, str] = next(iter(stage.get("vars", ())), {})
    paths = (Template(path).safe_substitute(values) for path in stage.get("deps", ()))
    named = (path.replace("${item.method}", method or "") for path in paths)
    return [Path(path).resolve() for path in named if not path.startswith("data/")]


def _check_stages(study: Study, stages: dict[str, Any]) -> None:
    """DVC would pass over a method without a stage, and miss a parameter only after hours."""
    for method in sorted(study.used_methods() & METHODS.keys()):
        if f"adapt_{method}" not in stages:
            raise ShiftlabError(
                f"dvc.yaml has no stage adapt_{method}, which a selected table needs. {UPGRADE} "
                "If you have edited dvc.yaml, copy that line from a new study's."
            )
    if "DVC_STAGE" in os.environ:
        staged = [method for method in METHODS if f"adapt_{method}" in stages]
        if absent := absent_keys(read_yaml(Path("params.yaml")), staged):
            raise ShiftlabError(
                f"params.yaml lacks {', '.join(absent)}. DVC needs a line for each, in lower "
                f"case, even if it holds only {{}}. {UPGRADE}"
            )


def absent_keys(params: dict[str, Any], methods: Iterable[str]) -> list[str]:
    """The `params` of dvc.yaml that params.yaml does not have."""
    sections = [key for key in SECTIONS if key not in params]
    return sections + [f"methods.{m}" for m in methods if m not in (params.get("methods") or ())]
