"""`shiftlab verify`: run just the cells of one table that some selectors name, and print them
beside the paper's numbers, or beside those that a scale has stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tabulate import tabulate

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import PACKAGE, writing
from shiftlab.papers.declare import Figure, Need
from shiftlab.report import published
from shiftlab.report.published import Published
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results
from shiftlab.report.words import counted, listing, spell
from shiftlab.schema import fold
from shiftlab.stages import adapt, compute, download
from shiftlab.study import plan
from shiftlab.study.check import check
from shiftlab.study.keys import Tasks
from shiftlab.study.params import Grid, Params, Scale, read_params
from shiftlab.study.study import Study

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
        table, tables = fold(self.table), dict.fromkeys(cell.table for cell in offered)
        if table not in tables:
            raise ShiftlabError(f"No numbers are known for '{table}'. {suggest(table, tables)}")
        found = [cell for cell in offered if cell.table == table]
        for option in ("model", "method", "severity", "corruption"):
            if (wanted := getattr(self, option)) is not None:
                values = [_about(study, cell.need)[option] for cell in found]
                found = [c for c, v in zip(found, values, strict=True) if v == fold(str(wanted))]
                if not found:
                    cure = suggest(str(wanted), sorted(set(values)))
                    raise ShiftlabError(
                        f"--{option}: no such cell of {table} has '{wanted}'. {cure}"
                    )
        return found


class Verification(Study):
    """The papers' own settings, or those of a `scale`, with the user's
    data, checkpoints, devices and store. It leaves out the source data wherever neither training
    nor statistics need it."""

    def __init__(self, selection: Selection, scale: str | None = None, root: Path = Path()) -> None:
        own = root / "params.yaml"
        given = read_params(own if own.exists() else PACKAGE / "template/params.yaml")
        if scale is None or scale == "paper":
            self.whose, self.reference = "published", published.reference()
            self.cells = selection.cells(published.cells(), self.reference)
            params = _as_published(given, self.cells)
        else:
            stored = Results.load(Study(given, root, scale))
            if stored.frame.empty:
                raise ShiftlabError(
                    f"The {scale} scale has no current run to compare with. `shiftlab plan --scale "
                    f"{scale}` says why."
                )
            self.whose, self.reference = "committed", stored.study
            self.cells = selection.cells(_means(stored), self.reference)
            unkept = given.scales[scale].model_copy(update={"keep_results": False})
            params = given.model_copy(update={"scales": {SCALE: unkept}})
        super().__init__(params, root, SCALE)
        series: dict = {(str(number),): cell.need for number, cell in enumerate(self.cells)}
        self.items = [Figure(name=self.cells[0].table, title="", series=series)]
        check(self)
        streams = {run.stream for run in self.all_runs()}
        for name in self.used_datasets():
            served = [s for s in streams if name in self.data.lineage(s.data)]
            self.data.narrow(
                name, {c for s in served for c in s.corruptions}, {s.severity for s in served}
            )

    def used_datasets(self) -> list[str]:
        models, runs = self.used_models(), self.all_runs()
        trained = [name for name in models if self.models.spec(name).needs_training]
        read = {*self.measured_models(), *trained, *(s.model for s in runs if s.stream.clean)}
        names = {self.models.spec(name).source for name in read}
        return self.with_bases(names | {self.target(need) for need in self.needs()})

    def classes_from(self, model: str) -> tuple[str, str | None, int | None]:
        stream = next(run.stream for run in self.all_runs() if run.model == model)
        return stream.data, next(iter(stream.corruptions), None), stream.severity


def dry_run(study: Verification) -> str:
    rows = [[*_labels(study, cell.need), _value(cell.mean, cell.std)] for cell in study.cells]
    models, cost = study.used_models(), plan.cost(study)
    trained = [name for name in models if study.models.spec(name).needs_training]
    weights = [f"the weights of {name}" for name in models if study.models.spec(name).weights]
    lines = [
        tabulate(rows, [*_HEADINGS, study.whose], disable_numparse=True),
        f"\nRuns: {cost['runs']:,}, over {counted(cost['images'], 'image')}.",
        f"Training: {listing(trained) if trained else 'none'}.",
        f"Source statistics: {listing(study.measured_models() or ['none'])}.",
        f"Files: {listing([*study.used_datasets(), *weights])}.",
        f"Download: {cost['download_bytes'] / 1e9:.1f} GB.",
        f"Disk: {cost['disk_bytes'] / 1e9:.1f} GB.",
    ]
    return "\n".join([*lines, *(f"To mend first: {each}" for each in plan.obstacles(study))])


def run(study: Verification) -> str:
    """The runs are computed in a folder of their own, so no stored one can stand in for them."""
    store = study.store
    with writing(store.local):
        store.local.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=store.local, prefix="verify-") as folder:
        study.store = replace(store, runs=Path(folder))
        study.layout.outputs = Path(folder, "outputs")
        compared = _compare(study, _compute(study))
        for entry in study.store.entries("run"):
            if study.whose == "published" and not store.has_namesake("run", entry.path.name):
                entry.copy_to(store.local, entry.path.name)  # it counts towards the paper scale
    return compared


def _compute(study: Verification) -> Results:
    download.run(study)
    tasks = Tasks(study, check_files=False)
    compute.complete(tasks, map(tasks.training, study.used_models()), "models")
    tasks = Tasks(study, check_files=False)
    compute.complete(tasks, tasks.measurings(), "moment files")
    for method in sorted(study.used_methods()):
        adapt.run(study, method)
    return Results.load(study)


def _compare(study: Verification, results: Results) -> str:
    rows = []
    for cell in study.cells:
        timed = study.whose == "published" and cell.table == "nhl_s2"
        ours = results.estimate(cell.need, "seconds" if timed else "error")
        gap = f"{ours.mean - cell.mean:+z.1f}"
        if study.whose == "published":
            differs = Matcher(study).differences(cell.need, results.records(cell.need), cell)
            gap = f"other {listing(differs)}" if differs else gap
        now = _value(ours.mean, ours.deviation if ours.seeds > 1 else None)
        rows.append([*_labels(study, cell.need), now, _value(cell.mean, cell.std), gap])
    return tabulate(rows, [*_HEADINGS, "ours", study.whose, "difference"], disable_numparse=True)


def _means(results: Results) -> list[Published]:
    """Each mean of the scale's report, and each corruption behind it that is a stream by itself."""
    study, found = results.study, dict[tuple[str, str], Need]()
    for item in study.items:
        for mean in item.needs():
            streams = (run.stream.corruptions for run in study.runs(mean))
            parts = [replace(mean, corruptions=names) for names in streams if len(names) == 1]
            found |= {(item.name, repr(need)): need for need in [*parts, mean]}
    return [
        Published(table, need, results.estimate(need).mean)
        for (table, _), need in found.items()
        if results.records(need)
    ]


def _about(study: Study, need: Need) -> dict[str, str]:
    corrupted = study.target_spec(need).corrupted
    severity = "mean" if need.severities[1:] else str(need.severities[0])
    return {
        "model": study.bind(need.model),
        "data": study.target(need),
        "method": need.method,
        "severity": severity if corrupted else "",
        "corruption": (need.corruptions or ["mean"])[0] if corrupted else "",
    }


def _labels(study: Verification, need: Need) -> list[str]:
    settings = study.reference.settings(need)
    changes = [f"{name} {spell(settings[name])}" for name in need.settings]
    changes += [f"batch {need.batch_size}", *([need.order] if need.order != "shuffled" else [])]
    return [*_about(study.reference, need).values(), ", ".join(changes)]


def _value(mean: float, deviation: float | None) -> str:
    return f"{mean:.1f}" + ("" if deviation is None else f" ± {deviation:.1f}")


def _as_published(given: Params, cells: list[Published]) -> Params:
    """The paper scale's seeds and precision are kept, so that these runs count towards it."""
    paper, kept = published.reference(), {"seeds", "precision"}
    grid = given.scales["paper"].grid.model_dump(include=kept) if "paper" in given.scales else {}
    scale = Scale(tables=(cells[0].table,), roles=paper.scale.roles, grid=Grid(**grid))
    changes = {"methods": {}, "own_methods": {}, "comparisons": {}, "scales": {SCALE: scale}}
    return given.model_copy(update=changes)
