"""Write a study's whole report: tables, figures, verdicts, metrics and the front page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shiftlab.files import keep_folder, write_json, writing
from shiftlab.papers import CLAIMS
from shiftlab.report import claims, front, setup
from shiftlab.report.figures import DrawnFigure, write_figures
from shiftlab.report.headline import Contest, contests
from shiftlab.report.markup import seen_from, write_text
from shiftlab.report.results import Results
from shiftlab.report.tables import RenderedTable, render_tables, spreadsheet
from shiftlab.report.verdicts import Finding, judge


class Written(NamedTuple):
    tables: list[RenderedTable]
    figures: list[DrawnFigure]  # the headline first
    findings: list[Finding]
    metrics: dict[str, Any]


def write_report(results: Results) -> Written:
    """Nothing stays in `tables` and `figures` from an earlier selection."""
    study = results.study
    folder = study.layout.report
    tables = render_tables(results)
    main = contests(results, tables)
    figures, undrawn = write_figures(results, main, folder / "figures")
    findings = [judge(claim, results) for claim in CLAIMS] if study.scale.verdicts else []
    metrics = _metrics(main, findings)

    shown = [each.item for each in tables] + [each.item for each in figures]
    pages = {
        setup.PAGE: setup.page(results, shown),
        front.METHODS_PAGE: front.methods_page(results),
    }
    for paper in dict.fromkeys(finding.claim.group for finding in findings):
        pages[f"tables/claims_{paper}.md"] = claims.details(results, findings, paper)
    for figure in figures:
        pages[figure.page] = f"{figure.markdown} · {setup.home_link(study)}"
    files = {name: seen_from(text, "..").strip() + "\n" for name, text in pages.items()}
    files |= {f"tables/{name}": text for table in tables for name, text in table.files.items()}
    errors = metrics["top1_error"]
    rows = [(f"{name}: {key}", error) for name in errors for key, error in errors[name].items()]
    files["errors.csv"] = spreadsheet.text([("method", "top1_error"), *rows])
    files["README.md"] = front.front_page(results, findings, tables, figures, undrawn)
    for name, text in files.items():
        write_text(folder / name, text)
    write_json(folder / "metrics.json", metrics)

    pictures = {f"figures/{figure.stem}.{kind}" for figure in figures for kind in ("png", "pdf")}
    _remove_all_but({*files, *pictures}, folder)
    return Written(tables, figures, findings, metrics)


def _metrics(main: Sequence[Contest], findings: Sequence[Finding]) -> dict[str, Any]:
    """DVC takes any key or column called "error" for a failure to load the file."""
    errors = {
        contest.name: {key: round(cell.mean or 0.0, 2) for key, _, cell in contest.entries}
        for contest in main
    }
    if not findings:
        return {"top1_error": errors}
    counts = {verdict.replace(" ", "_"): n for verdict, n in claims.counts(findings).items()}
    return {"top1_error": errors, "claims": counts}


def _remove_all_but(wanted: set[str], folder: Path) -> None:
    for path in (*folder.glob("tables/*"), *folder.glob("figures/*")):
        if path.relative_to(folder).as_posix() not in wanted:
            with writing(path):
                path.unlink()
    keep_folder(folder / "figures")
