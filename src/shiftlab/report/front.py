"""The report's front page, and its page of methods. Their prose is in `templates`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

import jinja2
import pandas as pd

from shiftlab.methods import METHODS
from shiftlab.papers import ITEMS, PAPERS, notebook_of
from shiftlab.papers.declare import Item
from shiftlab.report import claims, setup
from shiftlab.report.figures import DrawnFigure
from shiftlab.report.labels import account, number
from shiftlab.report.markup import escape, table, template
from shiftlab.report.results import Results
from shiftlab.report.tables import RenderedTable
from shiftlab.report.verdicts import Finding
from shiftlab.report.words import absences, cited
from shiftlab.store.flags import FLAGS
from shiftlab.study.study import Study

METHODS_PAGE = "tables/methods.md"
_FIRST_STAGES = {"download": "data", "finetune": "models", "source_stats": "statistics"}


def front_page(
    results: Results,
    findings: Sequence[Finding],
    tables: Sequence[RenderedTable],
    figures: Sequence[DrawnFigure],
    undrawn: dict[str, str],
) -> str:
    study = results.study
    shown: list[RenderedTable | DrawnFigure] = [*tables, *figures]
    names = {each.item.name for each in shown}

    def absent(items: Iterable[Item]) -> list[str]:
        reasons = [
            (number(item), undrawn.get(item.name) or setup.why_not(results, item))
            for item in items
            if item.name not in names
        ]
        return list(absences("Not here", reasons, cited))

    papers = [
        {
            "title": paper.title,
            "notebook": notebook_of(group),
            "shown": [each for each in shown if each.item.group == group],
            "absent": absent(item for item in ITEMS if item.group == group),
        }
        for group, paper in PAPERS.items()
        if any(item.group == group for item in study.items)
    ]
    return _render(
        "front.md",
        scale=study.name,
        see_also=list(_see_also(study)),
        larger=_scale_with_verdicts(study),
        headline=next((figure for figure in figures if figure.stem == "headline"), None),
        own_tables=[each for each in tables if each.item.group == "own"],
        own_figures=[each for each in figures if each.item.group == "own"],
        own_absent=absent(item for item in study.items if item.group == "own"),
        papers=papers,
        gives_verdicts=study.scale.verdicts,
        stand_ins=setup.stand_ins(study),
        verdicts=claims.overview(results, findings),
        how=claims.HOW,
        flags=_flags(results),
        runs=len(results.frame),
        adopted=int(results.frame["adopted"].notna().sum()),
        pending=results.pending,
        stages=list(_stages(results)),
    )


def methods_page(results: Results) -> str:
    study = results.study
    passes = results.frame[["forwards", "backwards"]].astype(float)
    costs = passes.groupby(results.frame["method"]).median()
    methods = [
        {
            "title": study.method(name).title,
            "account": account(study, name),
            "passes": costs.loc[name].dropna().tolist() if name in costs.index else [],
        }
        for name in [*study.params.own_methods, *METHODS]
    ]
    return _render("methods.md", methods=methods, home=setup.home_link(study))


def _render(name: str, **values: Any) -> str:
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["text"] = escape
    text = environment.from_string(template(name)).render(values)
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def _see_also(study: Study) -> Iterator[tuple[str, str]]:
    """A file that this study lacks gets no link."""
    for title, address in study.scale.see_also.items():
        url = urlsplit(address)
        if url.scheme or (study.layout.report / url.path).resolve().exists():
            yield title, quote(address, ":/#")


def _scale_with_verdicts(study: Study) -> str | None:
    names = (name for name, scale in study.params.scales.items() if scale.verdicts)
    reports = study.layout.report.parent
    return next((name for name in names if (reports / name / "README.md").is_file()), None)


def _flags(results: Results) -> str:
    frame = results.frame
    counts = pd.crosstab(frame["method"], frame["status"]).reindex(columns=FLAGS, fill_value=0)
    runs = frame["method"].value_counts()
    rows = [
        [escape(results.study.method(name).title), *map(str, [runs[name], *flags])]
        for name, *flags in counts[counts.any(axis=1)].itertuples()
    ]
    return table(["Method", "Runs", *map(str.capitalize, FLAGS)], "lrrrr", rows) if rows else ""


def _stages(results: Results) -> Iterator[tuple[str, str]]:
    study = results.study
    methods = results.frame["method"].unique()
    stages = _FIRST_STAGES | {f"adapt_{name}": study.method(name).title for name in methods}
    for stage, title in stages.items():
        address = f"notebooks/{stage}.ipynb"
        if (study.layout.report / address).exists():
            yield title, address
