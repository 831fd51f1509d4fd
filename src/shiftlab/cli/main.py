"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import gc
import sys
from typing import Annotated

import typer

from shiftlab import __version__
from shiftlab.cli import photos, study
from shiftlab.errors import ShiftlabError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(
    photos.adapt
)
app.command()(photos.stats)


@app.callback(invoke_without_command=True)
def shiftlab(version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """Test-time adaptation: reproduce the CFA and NHL papers, or try it on your own images."""
    if version:
        print(f"shiftlab {__version__}")


for command in study.COMMANDS:
    app.command()(command)


def main() -> None:
    gc.set_threshold(100_000)  # or importing torch spends a sixth of its time looking for garbage
    try:
        app()
    except ShiftlabError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
