"""Run one DVC stage, and fail it if its inputs changed meanwhile.

DVC hashes a stage's inputs only after the command ends. Without this guard, it would file the
result of the old code or settings under the new ones.
"""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import PACKAGE, file_digest, keep_folder, value_digest
from shiftlab.keys import code
from shiftlab.methods import METHODS
from shiftlab.papers import PAPERS, notebook_of
from shiftlab.schema import fold
from shiftlab.stages import dependencies, download, idle, notebook
from shiftlab.study import manifests
from shiftlab.study.params import Params, read_params
from shiftlab.study.study import Study
from shiftlab.study.yaml_file import read_yaml

KINDS = ("download", "finetune", "source_stats", "adapt", "figures")
SECTIONS = ("own_methods", "datasets", "models", "comparisons")
UPGRADE = "Run `shiftlab init --upgrade`."
PARAMS = Path("params.yaml")


def run_stage(kind: str, method: str | None = None, scale: str | None = None) -> None:
    """Run a stage in the study's folder, as DVC does."""
    method = fold(method)
    params = read_params(PARAMS)
    _check_arguments(params, kind, method, scale)
    study = Study.of(params, Path())
    sources = code.states(_sources(study, kind, method))

    if kind == "download":
        _download(study)
    elif kind == "figures":
        _figures(study)
    elif method and method not in study.used_methods():
        idle.write_outputs(study.layout, method)
    else:
        _compute(study, kind, method)

    code.refuse_changes(sources)
    # Where the work runs may change at any time.
    if read_params(PARAMS).model_copy(update={"compute": params.compute}) != params:
        raise code.changed(PARAMS)


def finish_report(study: Study) -> None:
    """Run the report notebooks on the written report, and make the HTML copy."""
    from shiftlab.report.html import write_html

    report = study.layout.report.relative_to(study.layout.root)
    folder = report / "notebooks/report"
    pages = {notebook_of(item.group) for item in study.items if item.group in PAPERS}

    def execute(page: str) -> None:
        notebook.execute(
            _notebook(f"report_{page}"), folder / f"{page}.ipynb", {"scale": study.name}
        )

    with ThreadPoolExecutor() as side_by_side:  # each thread only waits for its kernel
        list(side_by_side.map(execute, sorted(pages)))
    keep_folder(folder)
    write_html(report)
    print(f"The report is in {report / 'README.md'} and {report / 'html/index.html'}")


def absent_keys(params: dict[str, Any], methods: Iterable[str]) -> list[str]:
    """The `params` of dvc.yaml that params.yaml does not have."""
    listed = params.get("methods") or {}
    absent_sections = [section for section in SECTIONS if section not in params]
    absent_methods = [f"methods.{method}" for method in methods if method not in listed]
    return absent_sections + absent_methods


def _download(study: Study) -> None:
    """This stage always runs, so it starts a kernel only if its page would show something new."""
    _check_stages(study)
    source = _notebook("download")
    page = study.layout.page("download")
    if not study.store.recompute and notebook.inputs_of(page) == _shown_by_download(study):
        study.check()
        download.write_outputs(study)
        if notebook.inputs_of(page) == _shown_by_download(study):
            return
    notebook.execute(source, page, {"scale": study.name}, computes=True)
    manifests.require(study)
    notebook.record_inputs(page, _shown_by_download(study))


def _shown_by_download(study: Study) -> str:
    source = _notebook("download")
    return value_digest(
        [
            file_digest(source) if source.is_file() else None,
            dependencies.digest_of_manifests(study.layout),
            repr(study.params.datasets),
        ]
    )


def _compute(study: Study, kind: str, method: str | None) -> None:
    parameters = {"scale": study.name}
    page = study.layout.page(kind)
    if method:
        parameters["method"] = method
        page = study.layout.page(f"adapt_{method}")
    notebook.execute(_notebook(kind), page, parameters, computes=True)
    manifests.require(study)


def _figures(study: Study) -> None:
    manifests.require(study)
    notebook.execute(_notebook("figures"), study.layout.page("figures"), {"scale": study.name})
    finish_report(study)
    manifests.require(study)


def _notebook(name: str) -> Path:
    return Path(f"notebooks/{name}.py")


def _sources(study: Study, kind: str, method: str | None) -> list[Path]:
    """The code among the stage's `deps` in dvc.yaml."""
    places = [_notebook(kind)]
    if kind == "figures":
        places += [PACKAGE, *Path("notebooks").glob("report_*.py")]
    if method:
        places.append(study.own_file(method) or code.file_of_method(method))
    return code.files_in(*(place.resolve() for place in places))


def _check_arguments(params: Params, kind: str, method: str | None, scale: str | None) -> None:
    if kind not in KINDS:
        raise ShiftlabError(
            f"There is no stage '{kind}'. {suggest(kind, KINDS)} If dvc.yaml names it, that file "
            f"is from an earlier shiftlab. {UPGRADE}"
        )
    if (kind == "adapt") != (method is not None):
        raise ShiftlabError("Give --method to the adapt stage, and to no other.")
    if scale not in (None, params.scale):
        raise ShiftlabError(
            f"This stage is for scale {scale}, but params.yaml now says {params.scale}. "
            "Run `dvc repro` again."
        )
    known = [*METHODS, *params.own_methods]
    if method and method not in known:
        raise ShiftlabError(f"There is no method '{method}'. {suggest(method, known)}")


def _check_stages(study: Study) -> None:
    """DVC would pass over a method without a stage, and miss a parameter only after hours."""
    stages = read_yaml(Path("dvc.yaml"))["stages"]
    staged = [method for method in METHODS if f"adapt_{method}" in stages]
    for method in sorted(study.used_methods()):
        if method in METHODS and method not in staged:
            raise ShiftlabError(
                f"dvc.yaml has no stage adapt_{method}, which a selected table needs. {UPGRADE} "
                "If you have edited dvc.yaml, copy that line from a new study's."
            )
    if "DVC_STAGE" in os.environ and (absent := absent_keys(read_yaml(PARAMS), staged)):
        raise ShiftlabError(
            f"params.yaml lacks {', '.join(absent)}. DVC needs a line for each, in lower "
            f"case, even if it holds only {{}}. {UPGRADE}"
        )
