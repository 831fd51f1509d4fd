"""What a study will cost, and what stands in its way. It needs no data, network or GPU."""

import json
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any

from funcy import group_by
from tabulate import tabulate

from shiftlab.engine.spec import Run
from shiftlab.errors import ShiftlabError
from shiftlab.store import devices
from shiftlab.store.ledger import Maker
from shiftlab.study import disk, footprint, released, timing
from shiftlab.study.state import NEW, Reasons, State, states
from shiftlab.study.study import Study
from shiftlab.study.sweeps import candidates
from shiftlab.study.wanted import wanted

MOST_ON_A_CPU = 20_000_000  # images


def plan(study: Study) -> dict[str, Any]:
    """Totals, then the same figures for each paper and for each table and figure on its own."""
    work = states(study)
    done = {state.task.key.name for state in work if state.done and state.task.key.kind == "run"}
    groups = group_by(lambda item: item.group, study.items)
    return {
        "scale": study.name,
        **cost(study, done),
        "groups": {group: cost(study.only(items), done) for group, items in groups.items()},
        "tables": {item.name: cost(study.only([item]), done) for item in study.items},
        "uncounted": _uncounted(study),
        "obstacles": obstacles(study),
        "warnings": list(disk.warnings(study)),
        "training_images": timing.trainings(study),
        "training_notes": list(timing.training_notes(study)),
        "memory_gib": footprint.demands(study),
        "stale": _stale(work, Reasons(study.store)),
        "earlier_entries": len(released.unconverted(study)),
    }


def describe(summary: dict[str, Any]) -> str:
    rows = summary["tables"] | {f"all {group}": each for group, each in summary["groups"].items()}
    lines = [
        [name, c["runs"], c["done"], c["images"], c["download_bytes"] / 1e9, c["disk_bytes"] / 1e9]
        for name, c in (rows | {"total": summary}).items()
    ]
    header = [f"{summary['scale']} scale", "runs", "done", "images", "download GB", "disk GB"]
    notes = ["Tables share runs and data, so the totals are less than the sums of the rows."]
    if uncounted := ", ".join(summary["uncounted"]):
        notes.append(f"Images and disk leave out your own sets, which are not opened: {uncounted}.")
    notes += summary["training_notes"]
    if sizes := summary["memory_gib"]:
        notes.append("\nThe most device memory that a run needs, by what it adapts:")
        notes += [f"- {what}: {size:.1f} GiB" for what, size in sizes.items()]
    notes += _advice(summary)
    notes += [f"\nWarning: {warning}" for warning in summary["warnings"]]
    if summary["obstacles"]:
        notes += ["\nTo mend before `dvc repro`:", *(f"- {each}" for each in summary["obstacles"])]
    return "\n".join([tabulate(lines, header, intfmt=",", floatfmt=".1f"), "", *notes])


def settings(study: Study) -> str:
    """Each method's final settings, and where each came from. Runs that agree are listed once."""
    found: dict[tuple[str, str], dict[str, set[Run]]] = defaultdict(lambda: defaultdict(set))
    for need in chain.from_iterable(map(candidates, study.needs())):
        if runs := study.runs(need):
            lines = [(k, json.dumps(v), origin) for k, (v, origin) in study.resolved(need).items()]
            text = tabulate(sorted(lines), tablefmt="plain", disable_numparse=True)
            found[need.method, text][need.experiment].update(runs)
    return "\n\n".join(
        f"{method}: {len(set().union(*runs.values())):,} runs in {', '.join(runs)}\n"
        + textwrap.indent(text, "  ")
        for (method, text), runs in sorted(found.items())
    )


def obstacles(study: Study) -> list[str]:
    """Missing data, missing weights and lack of disk space, all at once."""
    files = wanted(study)
    data = [name for name in study.used_datasets() if name in files.data]
    models = sorted(files.models)
    found = [problem for name in data for problem in study.data.problems(name)]
    found += [problem for name in models for problem in study.models.problems(name)]

    found += _lack_of_a_gpu(study, study.all_runs())
    found += disk.obstacles(study)
    return list(dict.fromkeys(found))


def _lack_of_a_gpu(study: Study, runs: list[Run]) -> Iterator[str]:
    compute = study.params.compute
    try:
        on_cpu = not compute.ray and devices.choose(compute.device) == "cpu"
    except ShiftlabError as error:
        yield str(error)
        return
    if on_cpu and compute.device == "auto" and (images := study.images_of(runs)) > MOST_ON_A_CPU:
        yield (
            f"PyTorch sees no GPU here, and the study passes {images:,} images through its models, "
            "which would take a CPU weeks or years. Use a machine with a GPU, select fewer "
            "`tables`, or set compute.device to cpu to go ahead."
        )


def cost(study: Study, done: Collection[str] = ()) -> dict[str, int]:
    runs, data, models = study.all_runs(), study.used_datasets(), study.used_models()
    runs = list(dict.fromkeys([*runs, *(run.twin for run in runs)]))
    images = study.images_of(runs)
    return {
        "runs": len(runs),
        "done": sum(run.id in done for run in runs),
        "images": images,
        "download_bytes": sum(map(study.data.download_bytes, data))
        + sum(map(study.models.download_bytes, models)),
        "disk_bytes": disk.total(study),
    }


def _uncounted(study: Study) -> list[str]:
    """The sets that `Study.images_of` takes as empty."""
    whole = {run.stream.data for run in study.all_runs() if not run.stream.images}
    return sorted(data for data in whole if study.data.count(data) is None)


def _stale(states: list[State], reason: Reasons) -> list[dict[str, Any]]:
    """How much work of each kind is to be computed, and why."""
    missing = (state for state in states if not state.done and state.task.key.kind != "images")
    counts = Counter((state.what, reason(state.task.key)) for state in missing)
    return [{"work": what, "count": count, "why": why} for (what, why), count in counts.items()]


def _advice(summary: dict[str, Any]) -> Iterator[str]:
    if not (stale := summary["stale"]):
        return
    if summary["done"] or any(each["why"] != NEW for each in stale):
        yield "\n" + tabulate(map(dict.values, stale), ["to compute", "count", "why"], intfmt=",")
    if earlier := summary["earlier_entries"]:
        yield f"\nAn earlier shiftlab left {earlier:,} files of work. Run `shiftlab adopt`."
    elif any(part in each["why"] for each in stale for part in Maker._fields):
        yield "\nIf the new code or libraries should give the same numbers, run `shiftlab adopt`."
