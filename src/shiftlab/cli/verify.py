"""`shiftlab verify`: run just the cells of one table that some selectors name, and print them
beside the paper's numbers, or beside those that a scale has stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from tabulate import tabulate

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import PACKAGE, writing
from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import Measure, Table
from shiftlab.report import published
from shiftlab.report.published import Published
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results
from shiftlab.report.words import counted, listing, spell
from shiftlab.schema import fold
from shiftlab.stages import adapt, compute, download
from shiftlab.study import plan
from shiftlab.study.params import Grid, Params, Scale, read_params
from shiftlab.study.study import Study
from shiftlab.study.tasks import Tasks

SCALE = "verify"
_HEADINGS = ["model", "data", "method", "severity", "corruption", "settings"]


@dataclass(frozen=True)
class Selection:
    table: str
    model: str | None = None
    method: str | None = None
    severity: int | None = None
    corruption: str | None = None

    def cells(self, offered: Sequence[Published], study: Study) -> list[Published]:
        """A selector that matches nothing is named, with what the others leave to choose from."""
        table = fold(self.table)
        tables = dict.fromkeys(cell.table for cell in offered)
        if table not in tables:
            raise ShiftlabError(f"No numbers are known for '{table}'. {suggest(table, tables)}")
        cells = [cell for cell in offered if cell.table == table]
        for option in ("model", "method", "severity", "corruption"):
            wanted = getattr(self, option)
            if wanted is None:
                continue
            choices = {_about(study, cell.need)[option] for cell in cells}
            cells = [
                cell for cell in cells if _about(study, cell.need)[option] == fold(str(wanted))
            ]
            if not cells:
                cure = suggest(str(wanted), sorted(choices))
                raise ShiftlabError(f"--{option}: no such cell of {table} has '{wanted}'. {cure}")
        return cells


@dataclass(frozen=True)
class Verification:
    """Some cells with known numbers, and the study that computes just those again."""

    cells: list[Published]
    is_published: bool  # whether the numbers are a paper's, and not a scale's committed ones
    reference: Study  # the study that the numbers belong to
    study: Study  # with the user's data, checkpoints, devices and store

    @classmethod
    def of(cls, selection: Selection, scale: str | None = None, root: Path = Path()) -> Self:
        """With the papers' own settings, or else those of a `scale`."""
        own = root / "params.yaml"
        given = read_params(own if own.exists() else PACKAGE / "template/params.yaml")
        if scale is None or scale == "paper":
            reference = published.reference()
            cells = selection.cells(published.cells(), reference)
            params = _as_published(given, cells)
            return cls(cells, True, reference, _study_of(cells, params, root))

        stored = Results.load(Study.of(given, root, scale))
        if stored.frame.empty:
            raise ShiftlabError(
                f"The {scale} scale has no current run to compare with. `shiftlab plan --scale "
                f"{scale}` says why."
            )
        cells = selection.cells(_means(stored), stored.study)
        uncommitted = given.scales[scale].model_copy(update={"keep_results": False})
        params = given.model_copy(update={"scales": {SCALE: uncommitted}})
        return cls(cells, False, stored.study, _study_of(cells, params, root))

    @property
    def heading(self) -> str:
        """The heading of the known numbers."""
        return "published" if self.is_published else "committed"

    def labels(self, cell: Published) -> list[str]:
        need = cell.need
        settings = self.reference.settings(need)
        changes = [f"{name} {spell(settings[name])}" for name in need.settings]
        changes.append(f"batch {need.batch_size}")
        if need.order != "shuffled":
            changes.append(need.order)
        return [*_about(self.reference, need).values(), ", ".join(changes)]

    def measure(self, cell: Published) -> Measure:
        """What the cell's known number is of."""
        item = self.reference.catalogue.get(cell.table)
        if self.is_published and isinstance(item, Table) and cell.need in item.timed():
            return "seconds"
        return "error"


def dry_run(verification: Verification) -> str:
    study = verification.study
    rows = [
        [*verification.labels(cell), _value(cell.mean, cell.std)] for cell in verification.cells
    ]
    cost = plan.cost(study)
    specs = [study.models.spec(name) for name in study.used_models()]
    trained = [spec.name for spec in specs if spec.needs_training]
    weights = [f"the weights of {spec.name}" for spec in specs if spec.weights]
    lines = [
        tabulate(rows, [*_HEADINGS, verification.heading], disable_numparse=True),
        f"\nRuns: {cost['runs']:,}, over {counted(cost['images'], 'image')}.",
        f"Training: {listing(trained or ['none'])}.",
        f"Source statistics: {listing(study.measured_models() or ['none'])}.",
        f"Files: {listing([*study.used_datasets(), *weights])}.",
        f"Download: {cost['download_bytes'] / 1e9:.1f} GB.",
        f"Disk: {cost['disk_bytes'] / 1e9:.1f} GB.",
    ]
    lines += [f"To mend first: {obstacle}" for obstacle in plan.obstacles(study)]
    return "\n".join(lines)


def run(verification: Verification) -> str:
    """The runs are computed in a folder of their own, so no stored one can stand in for them."""
    store = verification.study.store
    with writing(store.local):
        store.local.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=store.local, prefix="verify-") as folder:
        study = verification.study.writing_to(Path(folder, "outputs"))
        study = replace(study, store=replace(store, runs=Path(folder)))
        compared = _compare(verification, _compute(study))
        for entry in study.store.entries("run"):
            if verification.is_published and not store.has_namesake("run", entry.path.name):
                entry.copy_to(store.local, entry.path.name)  # it counts towards the paper scale
    return compared


def _study_of(cells: list[Published], params: Params, root: Path) -> Study:
    """The study of these cells alone, which fetches no more of a data set than they read."""
    series: dict = {(str(number),): cell.need for number, cell in enumerate(cells)}
    item = Figure(name=cells[0].table, title="", group=cells[0].need.group, series=series)
    study = replace(Study.of(params, root, SCALE), items=(item,), targets_only=True)
    study.check()
    streams = {run.stream for run in study.all_runs()}
    for name in study.used_datasets():
        served = [stream for stream in streams if name in study.data.lineage(stream.data)]
        corruptions = {corruption for stream in served for corruption in stream.corruptions}
        study.data.narrow(name, corruptions, {stream.severity for stream in served})
    return study


def _compute(study: Study) -> Results:
    download.write_outputs(study)
    tasks = Tasks(study, check_files=False)
    compute.complete(tasks, tasks.trainings(), "models")
    tasks = Tasks(study, check_files=False)
    compute.complete(tasks, tasks.measurings(), "moment files")
    for method in sorted(study.used_methods()):
        adapt.run(study, method)
    return Results.load(study)


def _compare(verification: Verification, results: Results) -> str:
    rows = []
    for cell in verification.cells:
        ours = results.estimate(cell.need, verification.measure(cell))
        gap = f"{ours.mean - cell.mean:+z.1f}"
        if verification.is_published:
            matcher = Matcher(results.study)
            if differences := matcher.differences(cell.need, results.records(cell.need), cell):
                gap = f"other {listing(differences)}"
        computed = _value(ours.mean, ours.deviation if ours.seeds > 1 else None)
        rows.append([*verification.labels(cell), computed, _value(cell.mean, cell.std), gap])
    headings = [*_HEADINGS, "ours", verification.heading, "difference"]
    return tabulate(rows, headings, disable_numparse=True)


def _means(results: Results) -> list[Published]:
    """Each mean of the scale's report, and each corruption behind it that is a stream by itself."""
    study = results.study
    cells = {}
    for item in study.items:
        for mean in item.needs():
            streams = (run.stream.corruptions for run in study.runs(mean))
            parts = [replace(mean, corruptions=names) for names in streams if len(names) == 1]
            for need in filter(results.records, [*parts, mean]):
                cells[item.name, repr(need)] = Published(
                    item.name, need, results.estimate(need).mean
                )
    return list(cells.values())


def _about(study: Study, need: Need) -> dict[str, str]:
    """What the need is, in the words of the selectors."""
    about = {"model": study.bind(need.model), "data": study.target(need), "method": need.method}
    if not study.target_spec(need).corrupted:
        return about | {"severity": "", "corruption": ""}
    about["severity"] = "mean" if len(need.severities) > 1 else str(need.severities[0])
    about["corruption"] = need.corruptions[0] if need.corruptions else "mean"
    return about


def _value(mean: float, deviation: float | None) -> str:
    if deviation is None:
        return f"{mean:.1f}"
    return f"{mean:.1f} ± {deviation:.1f}"


def _as_published(given: Params, cells: list[Published]) -> Params:
    """The paper scale's seeds and precision are kept, so that these runs count towards it."""
    grid = Grid()
    if paper := given.scales.get("paper"):
        grid = Grid(seeds=paper.grid.seeds, precision=paper.grid.precision)
    scale = Scale(tables=(cells[0].table,), roles=published.reference().scale.roles, grid=grid)
    changes = {"methods": {}, "own_methods": {}, "comparisons": {}, "scales": {SCALE: scale}}
    return given.model_copy(update=changes)
