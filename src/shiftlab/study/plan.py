"""What a study will cost, and what stands in its way. It needs no data, network or GPU."""

import json
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from typing import TypedDict

from funcy import group_by
from tabulate import tabulate

from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.keys.key import Maker
from shiftlab.store.parts import Part
from shiftlab.store.tasks import Adapting
from shiftlab.study import disk, memory, released, trainings
from shiftlab.study.state import NEW, Reasons, State, in_words, states
from shiftlab.study.study import Study
from shiftlab.study.sweeps import candidates
from shiftlab.study.wanted import Wanted, wanted
from shiftlab.workers import devices

SMALL_MODEL = 10_000_000  # parameters
MOST_ON_A_CPU = 10_000_000  # images, through models that are not small


class Cost(TypedDict):
    runs: int
    done: int
    images: int
    download_bytes: int
    disk_bytes: int


class Stale(TypedDict):
    """Some tasks that are to be computed."""

    work: str  # such as "tent runs"
    count: int
    why: str


class Plan(Cost):
    """The cost of a whole study, and of each paper and each item on its own."""

    scale: str
    groups: dict[str, Cost]
    tables: dict[str, Cost]
    uncounted: list[str]  # the user's sets, whose images are in no count
    obstacles: list[str]
    warnings: list[str]
    training_images: dict[str, int]
    training_notes: list[str]
    memory_gib: dict[str, float]
    stale: list[Stale]
    adoptable: bool  # whether other code or libraries made some of the stale work
    earlier_entries: int  # files of an earlier release, which `adopt` has yet to convert


def plan(study: Study) -> Plan:
    work = states(study)
    files = wanted(study, work)
    done = {task.run for _, task, is_done in work if is_done and isinstance(task, Adapting)}
    groups = group_by(lambda item: item.group, study.items)
    training_images = trainings.pending(study)
    differences = _count_differences(study, work)
    return Plan(
        scale=study.name,
        **cost(study, done),
        groups={group: cost(study.only(items), done) for group, items in groups.items()},
        tables={item.name: cost(study.only([item]), done) for item in study.items},
        uncounted=_uncounted(study),
        obstacles=obstacles(study, files),
        warnings=list(disk.warnings(study, files)),
        training_images=training_images,
        training_notes=list(trainings.notes(study, training_images)),
        memory_gib=memory.demands(study),
        stale=[
            Stale(work=what, count=count, why=in_words(parts))
            for (what, parts), count in differences.items()
        ],
        adoptable=any(part in Maker._fields for _, parts in differences for part in parts),
        earlier_entries=len(released.unconverted(study)),
    )


def cost(study: Study, done: Collection[Run] = ()) -> Cost:
    shown = study.all_runs()
    runs = {*shown, *(run.source_run for run in shown)}
    data_bytes = sum(map(study.data.download_bytes, study.used_datasets()))
    model_bytes = sum(map(study.models.download_bytes, study.used_models()))
    return Cost(
        runs=len(runs),
        done=sum(run in done for run in runs),
        images=study.images_of(runs),
        download_bytes=data_bytes + model_bytes,
        disk_bytes=disk.total(study),
    )


def obstacles(study: Study, files: Wanted | None = None) -> list[str]:
    """Missing data, missing weights and lack of disk space, all at once."""
    files = files or wanted(study)
    problems: list[str] = []
    for name in study.used_datasets():
        if name in files.data:
            problems += study.data.problems(name)
    for name in sorted(files.models):
        problems += study.models.problems(name)
    problems += _lack_of_a_gpu(study)
    problems += disk.obstacles(study, files)
    return list(dict.fromkeys(problems))


def describe(plan: Plan) -> str:
    costs: dict[str, Cost] = dict(plan["tables"])
    costs |= {f"all {group}": cost for group, cost in plan["groups"].items()}
    costs["total"] = plan
    rows = [
        [
            name,
            cost["runs"],
            cost["done"],
            cost["images"],
            cost["download_bytes"] / 1e9,
            cost["disk_bytes"] / 1e9,
        ]
        for name, cost in costs.items()
    ]
    header = [f"{plan['scale']} scale", "runs", "done", "images", "download GB", "disk GB"]
    return "\n".join([tabulate(rows, header, intfmt=",", floatfmt=".1f"), "", *_notes(plan)])


def settings(study: Study) -> str:
    """Each method's final settings, and where each came from. Runs that agree are listed once."""
    runs: dict[tuple[str, str], set[Run]] = defaultdict(set)
    experiments: dict[tuple[str, str], list[str]] = defaultdict(list)
    for need in chain.from_iterable(map(candidates, study.needs())):
        if study.runs(need):
            resolved = sorted(study.resolved(need).items())
            rows = [(name, json.dumps(value), origin) for name, (value, origin) in resolved]
            table = tabulate(rows, tablefmt="plain", disable_numparse=True)
            runs[need.method, table].update(study.runs(need))
            experiments[need.method, table].append(need.experiment)
    paragraphs = []
    for method, table in sorted(runs):
        where = ", ".join(dict.fromkeys(experiments[method, table]))
        heading = f"{method}: {len(runs[method, table]):,} runs in {where}"
        paragraphs.append(f"{heading}\n{textwrap.indent(table, '  ')}")
    return "\n\n".join(paragraphs)


def _lack_of_a_gpu(study: Study) -> Iterator[str]:
    compute = study.params.compute
    if compute.ray:
        return
    try:
        device = devices.choose(compute.device)
    except ShiftlabError as error:
        yield str(error)
        return
    if device != "cpu" or compute.device != "auto":
        return
    sizes = {model: study.models.spec(model).parameters or 0 for model in study.used_models()}
    images = study.images_of(run for run in study.all_runs() if sizes[run.model] > SMALL_MODEL)
    if images > MOST_ON_A_CPU:
        yield (
            f"PyTorch sees no GPU here, and the study has {images:,} images to pass through large "
            "models, which would take a CPU weeks or years. Use a machine with a GPU, select "
            "fewer `tables`, or set compute.device to cpu to go ahead."
        )


def _uncounted(study: Study) -> list[str]:
    """The sets that `Study.images_of` takes as empty."""
    whole = {run.stream.data for run in study.all_runs() if not run.stream.images}
    return sorted(data for data in whole if study.data.count(data) is None)


def _count_differences(study: Study, work: Sequence[State]) -> Counter[tuple[str, tuple[str, ...]]]:
    """Count the unfinished tasks by their kind, and by the parts of their keys that are new."""
    reasons = Reasons(study.store)
    return Counter(
        (what, tuple(reasons.differences(task.key)))
        for what, task, done in work
        if not done and not isinstance(task, Part)
    )


def _notes(plan: Plan) -> Iterator[str]:
    yield "Tables share runs and data, so the totals are less than the sums of the rows."
    if uncounted := ", ".join(plan["uncounted"]):
        yield f"Images and disk leave out your own sets, which are not opened: {uncounted}."
    yield from plan["training_notes"]
    if plan["memory_gib"]:
        yield "\nThe most device memory that a run needs, by what it adapts:"
        yield from (f"- {what}: {size:.1f} GiB" for what, size in plan["memory_gib"].items())
    if plan["stale"]:
        yield from _advice(plan)
    yield from (f"\nWarning: {warning}" for warning in plan["warnings"])
    if plan["obstacles"]:
        yield "\nTo mend before `dvc repro`:"
        yield from (f"- {obstacle}" for obstacle in plan["obstacles"])


def _advice(plan: Plan) -> Iterator[str]:
    is_untouched = not plan["done"] and all(stale["why"] == NEW for stale in plan["stale"])
    if not is_untouched:
        rows = [(stale["work"], stale["count"], stale["why"]) for stale in plan["stale"]]
        yield "\n" + tabulate(rows, ["to compute", "count", "why"], intfmt=",")
    if earlier := plan["earlier_entries"]:
        yield f"\nAn earlier shiftlab left {earlier:,} files of work. Run `shiftlab adopt`."
    elif plan["adoptable"]:
        yield "\nIf the new code or libraries should give the same numbers, run `shiftlab adopt`."
