"""The facts of an experiment, from which its caption and its row of the set-up table are made."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from funcy import group_by, group_values, lcat, ldistinct, mapcat

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.engine.spec import Run
from shiftlab.papers import PAPERS
from shiftlab.papers.declare import CLEAN, Item, Need, Paper
from shiftlab.report.absences import label_in_the_papers
from shiftlab.report.labels import citation
from shiftlab.report.markup import render, render_line
from shiftlab.report.published import lookup, reference
from shiftlab.report.results import Results
from shiftlab.report.words import spell
from shiftlab.study.study import Study


class Setup:
    """The values that the runs of some needs take in a study, each without repeats."""

    def __init__(self, study: Study, needs: list[Need], pass_sizes: Iterable[int]) -> None:
        self.needs = needs
        self.pass_sizes = sorted(set(pass_sizes))
        self.models = ldistinct(study.model_spec(need).label for need in needs)
        self.data = ldistinct(study.data.spec(name).label for name in mapcat(study.targets, needs))

        runs_by_need = [study.runs(need) for need in needs]
        runs = lcat(runs_by_need)
        self.severities = sorted({run.stream.severity for run in runs if run.stream.severity})
        self.batch_sizes = sorted({run.stream.batch_size for run in runs})
        self.corruptions = _corruptions(runs)
        by_model = group_by(lambda run: study.models.spec(run.model).label, runs)
        self.models_by_corruptions = group_values(
            (_corruptions(its_runs), model) for model, its_runs in by_model.items()
        )
        self.models_by_corruptions.pop((), None)

        # Source runs once, and all orders are the same to it.
        adapting = [each for each in runs_by_need if each[0].method != "source"] or runs_by_need
        self.seeds = sorted(set(map(_count_seeds, adapting)))
        self.orders = ldistinct(each[0].stream.order for each in adapting)

    @classmethod
    def of(cls, results: Results, needs: Iterable[Need]) -> "Setup":
        """Describe the runs of these needs, and pass over any need that did not run."""
        ran = [need for need in needs if results.records(need)]
        pass_sizes = lcat(record.truth.pass_sizes for record in mapcat(results.records, ran))
        return cls(results.study, ran, pass_sizes)

    @property
    def caption(self) -> str:
        return render_line("caption.txt", setup=self)


class Experiment(NamedTuple):
    """A row of the set-up table."""

    name: str
    paper: Paper | None  # None for what ran here
    setup: Setup
    settings: dict[str, list[object]]  # the values of those that we changed


def setup_page(results: Results, items: list[Item]) -> str:
    """The page to which every caption links. It sets what ran beside what the papers ran."""
    study = results.study
    models = ldistinct(study.bind(need.model) for need in study.only(items).needs())
    return render(
        "setup.md",
        results=results,
        study=study,
        stand_ins=stand_ins(study),
        models=map(study.models.spec, models),
        experiments=lcat(_experiment(results, item) for item in items),
    )


def stand_ins(study: Study) -> list[tuple[str, str]]:
    """The labels of each of the papers' data sets and models that this scale replaces."""
    items = [item for item in study.items if item.group in PAPERS]
    targets = {need.target for need in study.only(items).needs()} - {CLEAN}
    data = targets | set(lcat(item.images for item in items))
    models = set(mapcat(study.roles_of, items))
    pairs = []
    for catalog, roles in ((study.data, data), (study.models, models)):
        replaced = set()
        for role in roles:
            spec = catalog.spec(study.bind(role))
            # A role that names no entry of the catalogue is played by any official one.
            is_genuine = study.bind(role) == role if role in catalog.names else spec.official
            if not is_genuine:
                replaced.add((label_in_the_papers(study, role), spec.label))
        pairs += sorted(replaced)
    return pairs


def _experiment(results: Results, item: Item) -> Iterator[Experiment]:
    """A row of the set-up table for what ran, and one for what the paper ran."""
    study = results.study
    ours = Setup.of(results, item.needs())
    if not ours.needs:
        return
    changed = [(need, name) for need in ours.needs for name in _changed_settings(study, need)]
    yield Experiment(citation(item), None, ours, _values(study, changed))
    paper = PAPERS.get(item.group)
    # Every experiment of a paper with claims is published, though we lack some of the numbers.
    if paper and (paper.claims or any(lookup(item.name, need) for need in ours.needs)):
        sizes = (reference().data.count(reference().target(need)) or 0 for need in ours.needs)
        theirs = Setup(reference(), ours.needs, sizes)
        yield Experiment("", paper, theirs, _values(reference(), changed))


def _changed_settings(study: Study, need: Need) -> Iterator[str]:
    """The settings that are not the paper's, or in a user's comparison not the defaults."""
    usual = study.method(need.method).defaults if need.comparison else reference().settings(need)
    for name, value in study.settings(need).items():
        if name != "precision" and spell(value) != spell(usual.get(name)):
            yield name


def _values(study: Study, settings: list[tuple[Need, str]]) -> dict[str, list[object]]:
    return group_values(
        (f"{study.method(need.method).title}'s {name}", study.settings(need).get(name))
        for need, name in settings
    )


def _corruptions(runs: list[Run]) -> tuple[str, ...]:
    """The corruptions of some runs, in the usual order."""
    names = {name for run in runs for name in run.stream.corruptions}
    return tuple(name for name in CORRUPTIONS if name in names)


def _count_seeds(runs: list[Run]) -> int:
    return len({run.seed for run in runs})
