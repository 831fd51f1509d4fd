"""Write a study's whole report: tables, figures, verdicts, metrics and the front page."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from shiftlab.files import atomic, write_json, writing
from shiftlab.models.weights.card import read_card
from shiftlab.papers import CLAIMS
from shiftlab.report import findings, readme
from shiftlab.report.figures import DrawnFigure, write_figures
from shiftlab.report.headline import contests
from shiftlab.report.markup import escape
from shiftlab.report.results import Results
from shiftlab.report.tables import RenderedTable, spreadsheet, write_tables
from shiftlab.report.text import write_text
from shiftlab.report.verdicts import Finding, judge


@dataclass(frozen=True)
class Report:
    tables: list[RenderedTable]
    figures: list[DrawnFigure]  # the headline first
    findings: list[Finding]
    metrics: dict[str, Any]


def write_report(results: Results) -> Report:
    """`tables` and `figures` start empty, so nothing stays from an earlier selection."""
    study, folder = results.study, results.study.layout.report
    for part in (folder / "tables", folder / "figures"):
        with writing(part):
            if part.exists():
                shutil.rmtree(part)
            part.mkdir(parents=True)
    tables = write_tables(results, folder / "tables")
    figures = write_figures(results, folder / "figures")
    found = [judge(claim, results) for claim in CLAIMS]
    values = metrics(results, found)

    pages = {f"figures/{figure.stem}.md": _figure_page(figure) for figure in figures}
    for paper in dict.fromkeys(claim.group for claim in CLAIMS):
        its = [finding for finding in found if finding.claim.group == paper]
        pages[f"tables/claims_{paper}.md"] = findings.details(results, its, paper)
    if readme.stand_ins(study):
        pages["tables/stand_ins.md"] = readme.stand_ins_page(study)
    errors = values["top1_error"]
    rows = [(f"{name}: {key}", error) for name in errors for key, error in errors[name].items()]
    pages["errors.csv"] = spreadsheet.text([("method", "top1_error"), *rows])
    pages["README.md"] = readme.readme(results, found, tables, figures)
    for name, text in pages.items():
        write_text(folder / name, text)
    write_json(folder / "metrics.json", values)
    if study.scale.keep_results and not results.layout.kept:
        _keep(results)
    return Report(tables, figures, found, values)


def _keep(results: Results) -> None:
    """Copy into the report all that it is drawn from."""
    study, made, kept = results.study, results.layout, replace(results.layout, kept=True)
    methods = set(results.frame["method"])
    for ours, copy in ((made.results, kept.results), (made.costs, kept.costs)):
        for path in copy("any").parent.glob("*.parquet"):
            if path.stem not in methods:
                path.unlink()
        for method in methods:
            with atomic(copy(method)) as scratch:
                shutil.copyfile(ours(method), scratch)
    models = study.models_of(study.items)
    write_json(kept.kept_cards, {name: read_card(made.weights(name)) for name in models})


def metrics(results: Results, found: Sequence[Finding]) -> dict[str, Any]:
    errors = {
        contest.name: {
            entry.key: round(results.estimate(entry.need).mean, 2) for entry in contest.entries
        }
        for contest in contests(results)
    }
    claims = {verdict.replace(" ", "_"): n for verdict, n in findings.counts(found).items()}
    # DVC takes any key or column called "error" for a failure to load the file.
    return {"top1_error": errors, "claims": claims}


def _figure_page(figure: DrawnFigure) -> str:
    title = escape(figure.title)
    return f"**{title}**\n\n![{title}]({figure.stem}.png)\n\n{escape(figure.caption)}\n"
