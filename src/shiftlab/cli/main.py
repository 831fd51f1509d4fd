"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from shiftlab import __version__
from shiftlab.cli.folder import commands
from shiftlab.errors import ShiftlabError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
    commands.adapt
)
app.command()(commands.stats)


@app.callback(invoke_without_command=True)
def shiftlab(version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """Test-time adaptation: reproduce the CFA and NHL papers, or try it on your own images."""
    if version:
        print(f"shiftlab {__version__}")


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a ready study: dvc.yaml, params.yaml and notebooks. Nothing is overwritten."""
    from shiftlab.cli import init

    if kept := init.init(folder):
        print(f"Kept as they were: {', '.join(kept)}")
    print(f"The study is ready. Edit its params.yaml, then run `dvc repro` in {folder}")


@app.command()
def plan(
    scale: Annotated[str | None, typer.Option(help="In place of params.yaml's scale.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check params.yaml, and show runs, images, downloads and disk by table, and what is done."""
    from shiftlab.schema import fold
    from shiftlab.study import plan
    from shiftlab.study.study import Study

    summary = plan.plan(Study.load(scale=fold(scale)))
    print(json.dumps(summary, indent=1) if as_json else plan.describe(summary))


@app.command()
def stage(
    kind: Annotated[str, typer.Argument(help="download, finetune, source_stats, adapt or figures")],
    method: Annotated[str | None, typer.Option(help="The method of an adapt stage.")] = None,
    scale: Annotated[str | None, typer.Option(help="The scale that DVC expects.")] = None,
) -> None:
    """Run one stage's notebook. `dvc repro` calls this."""
    from shiftlab.pipeline.runner import run_stage

    run_stage(kind, method, scale)


def main() -> None:
    try:
        app()
    except ShiftlabError as error:
        sys.exit(f"error: {error}")
