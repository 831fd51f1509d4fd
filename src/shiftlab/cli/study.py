"""The commands that work on a study. Each imports what it needs, so that `--help` is instant."""

import json
from collections import Counter
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shiftlab.errors import ShiftlabError

if TYPE_CHECKING:
    from shiftlab.study.study import Study

Scale = Annotated[str | None, typer.Option(help="In place of params.yaml's scale.")]


def load(scale: str | None = None, root: Path = Path()) -> "Study":
    from shiftlab.schema import fold
    from shiftlab.study.study import Study

    return Study.load(root, fold(scale))


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")] = Path(),
    upgrade: Annotated[
        bool, typer.Option("--upgrade", help="Refresh the files that you have not edited.")
    ] = False,
) -> None:
    """Write a ready study: dvc.yaml, params.yaml and notebooks. No edit is overwritten."""
    from shiftlab.cli import init

    kept = init.init(folder, upgrade)
    if kept and upgrade:
        print(f"Kept, since you edited them: {', '.join(kept)}. Today's are in {init.TEMPLATE}")
    elif kept:
        print(f"Kept as they were: {', '.join(kept)}")
    step = "Run `shiftlab adopt`" if upgrade else "Edit its params.yaml"
    print(f"The study is ready. {step}, then run `dvc repro` in {folder}")


def plan(
    scale: Scale = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    settings: Annotated[
        bool, typer.Option("--settings", help="Show each run's settings, and their origins.")
    ] = False,
) -> None:
    """Check params.yaml. Show the cost of each table, what is done, and why the rest is not."""
    from shiftlab.study import plan

    if settings:
        print(plan.settings(load(scale)))
        return
    summary = plan.plan(load(scale))
    print(json.dumps(summary, indent=1) if as_json else plan.describe(summary))


def doctor(scale: Scale = None) -> None:
    """Check the device against the authors' traces, and estimate each table's hours and memory."""
    from shiftlab.cli.doctor import examine
    from shiftlab.files import PACKAGE

    root = Path() if Path("params.yaml").exists() else PACKAGE / "template"
    for finding in examine(load(scale, root)):
        print(finding, flush=True)


def verify(
    table: Annotated[str, typer.Argument(help="A table, such as nhl_s4.")],
    model: Annotated[str | None, typer.Option(help="Such as wrn28_10.")] = None,
    method: Annotated[str | None, typer.Option(help="Such as tent.")] = None,
    severity: Annotated[int | None, typer.Option(help="From 1 to 8.")] = None,
    corruption: Annotated[str | None, typer.Option(help="Such as fog, or mean.")] = None,
    scale: Annotated[str | None, typer.Option(help="Such as real, for its own cells.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what it takes.")] = False,
) -> None:
    """Run some cells of a table, and print them beside the published or the committed ones."""
    from shiftlab.cli import verify

    selection = verify.Selection(table, model, method, severity, corruption)
    verification = verify.Verification.of(selection, scale)
    print(verify.dry_run(verification) if dry_run else verify.run(verification))


def adopt(
    scale: Scale = None,
    sample: Annotated[
        int,
        typer.Option(min=1, help="Runs to repeat of each setting, where probes cannot be used."),
    ] = 1,
    python: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, help="That of the environment before the upgrade."
        ),
    ] = None,
) -> None:
    """After an edit or an upgrade, carry finished work over where the numbers stay the same."""
    from shiftlab.adoption.adopt import adopt

    refusals = []
    found_work = False
    for outcome in adopt(load(scale), sample, python):
        print(outcome, flush=True)
        found_work = True
        if not isinstance(outcome, str) and outcome.refused:
            refusals.append(f"- {outcome.what}: {outcome.difference}")
    if refusals:
        opening = "These give other numbers now, so `dvc repro` will compute them again:"
        raise ShiftlabError("\n".join([opening, *refusals]))
    print("Now run `dvc repro`." if found_work else "There is no earlier work to adopt.")


def train(
    model: Annotated[str, typer.Argument(help="A model with a recipe, such as vit_ti16_cifar100.")],
    out: Annotated[Path, typer.Argument(help="The file to write, for the model's key `trained`.")],
) -> None:
    """Train a model by its recipe, and keep only what changed, in a file small enough to commit."""
    from shiftlab.cli.train import train_update

    train_update(load(), model, out)
    print(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).")


def gc(yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Free what the store holds and no scale of this study needs."""
    from shiftlab.files import writing
    from shiftlab.study.garbage import garbage, superseded

    study = load()
    unneeded = [*garbage(study), *superseded(study)]
    if not unneeded:
        print("Every entry in the store is needed.")
        return
    counts = Counter(file.kind for file in unneeded)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    megabytes = sum(file.path.stat().st_size for file in unneeded) / 1e6
    print(f"No scale needs these files of the store ({megabytes:,.1f} MB): {kinds}.")
    print(f"If another study or branch shares {study.layout.store}, its work is among them.")
    if not yes:
        typer.confirm("Delete them?", abort=True)
    for file in unneeded:
        with writing(file.path):
            file.path.unlink(missing_ok=True)
    print(f"Freed {megabytes:,.1f} MB.")


def redraw(scale: Scale = None) -> None:
    """Draw a report again from the runs that are done. It needs no data and no model."""
    from shiftlab.report.build import write_report
    from shiftlab.report.results import Results
    from shiftlab.stages.runner import finish_report

    study = load(scale)
    results = Results.load(study)
    if results.pending and results.frame.empty:
        raise ShiftlabError(
            f"None of the {results.pending:,} runs of the {study.name} scale is done with today's "
            "code, models and data, so the report is left as it is. `shiftlab plan` says why."
        )
    write_report(results)
    with chdir(study.layout.root):
        finish_report(study)


def stage(
    kind: Annotated[
        str, typer.Argument(help="A stage of dvc.yaml, with `adapt` for any method's.")
    ],
    method: Annotated[str | None, typer.Option(help="The method of an adapt stage.")] = None,
    scale: Annotated[str | None, typer.Option(help="The scale that DVC expects.")] = None,
) -> None:
    """Run one stage. `dvc repro` calls this."""
    from shiftlab.stages import idle
    from shiftlab.study.layout import Layout

    if kind == "adapt" and method and scale:
        layout = Layout.of(Path(), scale)
        if idle.is_known_to_be_idle(layout, method):
            idle.write_outputs(layout, method)
            return
    from shiftlab.stages.runner import run_stage

    run_stage(kind, method, scale)


COMMANDS = (init, plan, doctor, verify, adopt, train, gc, redraw, stage)
