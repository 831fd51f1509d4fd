"""The front page, and the pages of methods and claims. Their prose is in `templates`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from urllib.parse import quote, urlsplit

import pandas as pd
from funcy import group_values

from shiftlab.methods import METHODS
from shiftlab.papers import ITEMS, PAPERS, notebook_of
from shiftlab.papers.declare import OWN, Need
from shiftlab.report.absences import why_absent
from shiftlab.report.labels import citation
from shiftlab.report.markup import render
from shiftlab.report.pictures import Picture
from shiftlab.report.results import Results
from shiftlab.report.setup import Setup, stand_ins
from shiftlab.report.tables import RenderedTable
from shiftlab.report.verdicts import Finding
from shiftlab.store.flags import FLAGS
from shiftlab.store.records import Record
from shiftlab.study.study import Study


def front_page(
    results: Results,
    tables: Sequence[RenderedTable],
    figures: Sequence[Picture],
    findings: Sequence[Finding],
    undrawn: Mapping[str, str],
) -> str:
    """`undrawn` says, by a figure's name, why it could not be drawn."""
    study = results.study
    folder = study.layout.report
    shown = {table.item.name for table in tables} | {figure.item.name for figure in figures}
    items = [*ITEMS, *(item for item in study.items if item.group == OWN)]

    def absent(group: str) -> dict[str, list[str]]:
        """The citations of the group's items that are not shown, under the reason for each."""
        return group_values(
            (undrawn.get(item.name) or why_absent(results, item), citation(item))
            for item in items
            if item.group == group and item.name not in shown
        )

    groups = {item.group for item in study.items}
    scales = [name for name, scale in study.params.scales.items() if scale.verdicts]
    runs = results.frame
    statuses = pd.crosstab(runs["method"], runs["status"]).reindex(columns=FLAGS, fill_value=0)
    return render_claims(
        "front.md",
        results,
        findings,
        study=study,
        tables=tables,
        figures=figures,
        see_also=dict(_see_also(study)),
        larger_scales=[name for name in scales if (folder.parent / name / "README.md").is_file()],
        papers=[paper for paper in PAPERS.values() if paper.name in groups],
        notebook_of=notebook_of,
        absent=absent,
        stand_ins=stand_ins(study),
        runs_by_method=Counter(runs["method"]),
        flagged=statuses[statuses.any(axis="columns")].to_dict("index"),
        runs_by_machine=Counter(map(_machine, results.done)).most_common(),
        adopted=runs["adopted"].count(),
        pending=results.pending,
        stages={path.stem for path in folder.glob("notebooks/*.ipynb")},
    )


def methods_page(results: Results) -> str:
    study = results.study
    names = [*study.params.own_methods, *METHODS]
    passes = results.frame[["forwards", "backwards"]].astype(float)
    medians = passes.groupby(results.frame["method"]).median().dropna()
    docs = {name: study.method(name).doc for name in names}
    return render("methods.md", study=study, docs=docs, passes=medians.to_dict("index"))


def render_claims(
    template: str, results: Results, findings: Sequence[Finding], **values: object
) -> str:
    """Fill in a template that shows verdicts."""
    return render(
        template,
        findings=findings,
        setup_of=partial(Setup.of, results),
        table_of=partial(_table_of, results),
        why_absent=partial(why_absent, results),
        **values,
    )


def _machine(record: Record) -> str:
    """The hardware and the release of torch that computed a run, as far as it noted them."""
    hardware = record.measured.hardware or "unknown hardware"
    if torch := record.measured.versions.get("torch"):
        return f"{hardware}, under torch {torch.partition('+')[0]}"
    return hardware


def _table_of(results: Results, finding: Finding) -> str | None:
    """The first of a claim's tables that shows the rival in its deciding check."""

    def records(needs: Iterable[Need]) -> set[Record]:
        return {record for need in needs for record in results.records(need)}

    if finding.weakest is None:
        return None
    rivals = records(finding.weakest.check.worse)
    selected = {item.name: item for item in results.study.items}
    for name in finding.claim.tables:
        if name in selected and rivals & records(selected[name].needs()):
            return name
    return None


def _see_also(study: Study) -> Iterator[tuple[str, str]]:
    """The scale's links, each with its title. A file that this study lacks gets none."""
    for title, address in study.scale.see_also.items():
        url = urlsplit(address)
        if url.scheme or (study.layout.report / url.path).resolve().exists():
            yield title, quote(address, ":/#")
