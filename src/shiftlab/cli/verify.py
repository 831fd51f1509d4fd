"""`shiftlab verify`: run just the cells of one published table that some selectors name."""

from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import PACKAGE
from shiftlab.papers.declare import Figure, Item, Need
from shiftlab.report import published
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results
from shiftlab.report.words import counted, listing, named, spell
from shiftlab.schema import fold
from shiftlab.stages import adapt, compute, download
from shiftlab.study import plan
from shiftlab.study.check import check
from shiftlab.study.keys import Tasks
from shiftlab.study.params import Grid, Params, Scale, read_params
from shiftlab.study.study import Study

SCALE = "verify"


@dataclass(frozen=True)
class Selection:
    table: str
    model: str | None = None
    method: str | None = None
    severity: int | None = None
    corruption: str | None = None

    def cells(self) -> list[published.Published]:
        """A selector that matches nothing is named, with what the others leave to choose from."""
        table, tables = fold(self.table), dict.fromkeys(cell.table for cell in published.cells())
        if table not in tables:
            raise ShiftlabError(
                f"No published numbers are known for '{table}'. {suggest(table, tables)}"
            )
        found = [cell for cell in published.cells() if cell.table == table]
        for option in ("model", "method", "severity", "corruption"):
            if (wanted := getattr(self, option)) is not None:
                offered = sorted({_about(cell.need)[option] for cell in found})
                found = [cell for cell in found if _about(cell.need)[option] == fold(str(wanted))]
                if not found:
                    cure = suggest(str(wanted), offered)
                    raise ShiftlabError(
                        f"--{option}: no such cell of {table} has '{wanted}'. {cure}"
                    )
        return found


class Verification(Study):
    """The papers' own settings, with the user's data, checkpoints, devices and store. It leaves
    out the source data wherever neither training nor statistics need it."""

    def __init__(self, selection: Selection, root: Path = Path()) -> None:
        self.cells = selection.cells()
        own = root / "params.yaml"
        super().__init__(
            _params(
                read_params(own if own.exists() else PACKAGE / "template/params.yaml"), self.cells
            ),
            root,
        )
        series: dict[tuple[str, ...], Need] = {
            (str(number),): cell.need for number, cell in enumerate(self.cells)
        }
        self.items = [Figure(name=self.cells[0].table, title="", series=series)]
        check(self)
        streams = {run.stream for run in self.runs_of(self.items)}
        for name in self.datasets_of(self.items):
            served = [s for s in streams if name in self.data.lineage(s.data)]
            self.data.narrow(
                name, {c for s in served for c in s.corruptions}, {s.severity for s in served}
            )

    def datasets_of(self, items: list[Item]) -> list[str]:
        models = self.models_of(items)
        read = {
            *self.stats_of(items),
            *(name for name in models if self.models.spec(name).needs_training),
        }
        names = {self.models.spec(name).source for name in read}
        return self.with_bases(names | {self.target(need) for need in self.needs(items)})

    def classes_from(self, model: str) -> tuple[str, str | None, int | None]:
        stream = next(run.stream for run in self.runs_of(self.items) if run.model == model)
        return stream.data, next(iter(stream.corruptions), None), stream.severity


def dry_run(study: Verification) -> str:
    rows = [
        [*_about(cell.need).values(), _changes(cell.need), _value(cell.mean, cell.std)]
        for cell in study.cells
    ]
    runs, models = study.runs_of(study.items), study.models_of(study.items)
    cost = plan.cost(study, study.items)
    trained = [name for name in models if study.models.spec(name).needs_training]
    weights = [f"the weights of {name}" for name in models if study.models.spec(name).weights]
    lines = [
        tabulate(rows, [*_HEADINGS, "published"], disable_numparse=True),
        f"\nRuns: {len(runs):,}, over {counted(cost['images'], 'image')}.",
        f"Training: {listing(trained) if trained else 'none'}.",
        f"Source statistics: {listing(study.stats_of(study.items) or ['none'])}.",
        f"Files: {listing([*study.datasets_of(study.items), *weights])}.",
        f"Download: {cost['download_bytes'] / 1e9:.1f} GB.",
        f"Disk: {cost['disk_bytes'] / 1e9:.1f} GB.",
    ]
    return "\n".join([*lines, *(f"To mend first: {each}" for each in plan.obstacles(study))])


def run(study: Verification) -> str:
    download.run(study)
    tasks = Tasks(study)
    compute.complete(study, list(map(tasks.training, study.models_of(study.items))), "models")
    compute.complete(study, list(map(tasks.measuring, study.stats_of(study.items))), "moment files")
    for method in sorted(study.methods_of(study.items)):
        adapt.run(study, method)

    results, matcher, rows = Results.load(study), Matcher(study), []
    for cell in study.cells:
        ours = results.estimate(cell.need, "seconds" if cell.table == "nhl_s2" else "error")
        differs = matcher.differences(cell.need, results.summaries(cell.need), cell)
        gap = f"other {named(differs)}" if differs else f"{ours.mean - cell.mean:+z.1f}"
        values = (
            _value(ours.mean, ours.deviation if ours.seeds > 1 else None),
            _value(cell.mean, cell.std),
        )
        rows.append([*_about(cell.need).values(), _changes(cell.need), *values, gap])
    return tabulate(rows, [*_HEADINGS, "ours", "published", "difference"], disable_numparse=True)


_HEADINGS = ["model", "data", "method", "severity", "corruption", "settings"]


def _about(need: Need) -> dict[str, str]:
    paper = published.reference()
    corrupted = paper.data.spec(paper.target(need)).corrupted
    return {
        "model": paper.bind(need.model),
        "data": paper.target(need),
        "method": need.method,
        "severity": ("mean" if need.severities[1:] else str(need.severities[0])) * corrupted,
        "corruption": (need.corruptions or ["mean"])[0] * corrupted,
    }


def _changes(need: Need) -> str:
    settings = published.reference().settings(need)
    batch = [f"batch {need.batch_size}"]
    return ", ".join([*(f"{name} {spell(settings[name])}" for name in need.settings), *batch])


def _value(mean: float, deviation: float | None) -> str:
    return f"{mean:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")


def _params(given: Params, cells: list[published.Published]) -> Params:
    """The paper scale's seeds and precision are kept, so that these runs count towards it."""
    paper, kept = published.reference(), {"seeds", "precision"}
    grid = given.scales["paper"].grid.model_dump(include=kept) if "paper" in given.scales else {}
    scale = Scale(tables=(cells[0].table,), roles=paper.scale.roles, grid=Grid(**grid))
    changes = {"methods": {}, "own_methods": {}, "comparisons": {}, "scales": {SCALE: scale}}
    return given.model_copy(update=changes | {"scale": SCALE})
