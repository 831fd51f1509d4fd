"""Execute a jupytext notebook through papermill, and keep a copy that is fit to read."""

import ast
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import atomic, read_json, write_json, writing

# At Python's own threshold, a sixth of the time of importing torch goes on looking for garbage.
_RARE_GC = "import gc; gc.set_threshold(100_000)"
_START_WORKERS = "import shiftlab.workers.forking; shiftlab.workers.forking.start_early()"


def execute(
    source: Path, output: Path, parameters: Mapping[str, Any], computes: bool = False
) -> None:
    """Run `source`, and keep it as `output`. If it `computes`, its workers get ready meanwhile."""
    import jupytext
    import papermill
    from nbclient.exceptions import DeadKernelError

    if not source.is_file():
        raise ShiftlabError(f"There is no notebook {source}. Restore it with `shiftlab init .`.")
    notebook = jupytext.read(source)
    _check_parameters(source, notebook, parameters)
    notebook.metadata.kernelspec = {
        "name": "python3",
        "display_name": "Python 3 (ipykernel)",  # or JupyterLab would change it on opening
        "language": "python",
    }
    os.environ.setdefault("PYTHONWARNINGS", "ignore:IProgress not found")  # our bars are plain text
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # the memory profiler is chatty
    first_lines = [_RARE_GC, _START_WORKERS] if computes else [_RARE_GC]
    arguments = [f"--IPKernelApp.exec_lines={line}" for line in first_lines]
    try:
        with writing(output):
            output.parent.mkdir(parents=True, exist_ok=True)
            executed = papermill.execute_notebook(
                notebook,
                str(output),
                dict(parameters),
                kernel_manager_class="shiftlab.stages.kernel.OwnKernel",
                progress_bar=False,
                request_save_on_cell_execute=False,
                stdout_file=sys.stdout,
                stderr_file=sys.stderr,
                extra_arguments=["--log-level=CRITICAL", *arguments],
                shutdown_kernel="immediate",  # unloading torch would take a second
            )
    except papermill.PapermillExecutionError as error:
        if error.ename == ShiftlabError.__name__:
            raise ShiftlabError(error.evalue) from None
        print("\n".join(error.traceback), file=sys.stderr)
        raise ShiftlabError(
            f"{source} failed with {error.ename}: {error.evalue}\n"
            f"The failing cell is marked in {output}. Finished work is kept."
        ) from None
    except DeadKernelError:
        raise ShiftlabError(
            f"The kernel running {source} died: it was killed, or ran out of memory. Free some "
            "memory or lower `compute.workers`, then run `dvc repro` again. Finished work is kept."
        ) from None
    _save(executed, output)


def note(output: Path, text: str) -> None:
    """A page of one paragraph, in place of a notebook that had nothing to do."""
    cell = {"cell_type": "markdown", "id": "cell-0", "metadata": {}, "source": [text]}
    write_json(output, {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})


def record_inputs(page: Path, digest: str) -> None:
    """Note in an executed notebook a digest of all that it was made from."""
    import nbformat

    notebook = nbformat.read(page, as_version=nbformat.NO_CONVERT)
    notebook.metadata["shiftlab_inputs"] = digest
    with atomic(page) as scratch:
        nbformat.write(notebook, scratch)


def inputs_of(page: Path) -> str | None:
    """The digest that `record_inputs` noted, if any."""
    return read_json(page).get("metadata", {}).get("shiftlab_inputs")


def _check_parameters(source: Path, notebook: Any, parameters: Mapping[str, Any]) -> None:
    """papermill would only warn, and run with the defaults."""
    cells = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    if not cells:
        raise ShiftlabError(
            f'{source} has no parameters cell. Open one with # %% tags=["parameters"].'
        )
    names = [node for node in ast.walk(ast.parse(cells[0].source)) if isinstance(node, ast.Name)]
    known = [name.id for name in names if isinstance(name.ctx, ast.Store)]
    for name in parameters:
        if name not in known:
            raise ShiftlabError(
                f"The parameters cell of {source} does not set '{name}'. Add it, or mend its "
                f"spelling. {suggest(name, known)}"
            )


def _save(notebook: Any, output: Path) -> None:
    """Drop progress bars, clock times and random ids, so that equal work gives an equal page."""
    import nbformat

    notebook.metadata.pop("papermill", None)
    notebook.metadata.pop("jupytext", None)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        tags = cell.metadata.get("tags")
        cell.metadata = {"tags": tags} if tags else {}
        if cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
    with atomic(output) as scratch:
        nbformat.write(notebook, scratch)
