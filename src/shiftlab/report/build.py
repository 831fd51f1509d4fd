"""Write a study's whole report: tables, figures, verdicts, metrics and the front page."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

from funcy import group_by

from shiftlab.files import keep_folder, write_json, writing
from shiftlab.papers import CLAIMS, PAPERS
from shiftlab.papers.declare import Item
from shiftlab.report.front import front_page, methods_page, render_claims
from shiftlab.report.headline import HEADLINE, Contest, contests
from shiftlab.report.markup import render, write_text
from shiftlab.report.pictures import Picture, write_figures
from shiftlab.report.results import Results
from shiftlab.report.setup import setup_page
from shiftlab.report.tables import RenderedTable, render_tables
from shiftlab.report.tables.spreadsheet import Field, as_csv
from shiftlab.report.verdicts import VERDICTS, Finding, judge


class Metrics(TypedDict):
    """DVC takes any key or column called "error" for a failure to load the file."""

    top1_error: dict[str, dict[str, float]]  # by contest, and then by contestant
    claims: NotRequired[dict[str, int]]  # how many have each verdict


class Written(NamedTuple):
    tables: list[RenderedTable]
    figures: list[Picture]  # the headline first
    findings: list[Finding]
    metrics: Metrics


def write_report(results: Results) -> Written:
    """Write the report. Nothing stays in `tables` and `figures` from an earlier selection."""
    study = results.study
    folder = study.layout.report
    tables = render_tables(results)
    main = contests(study, [table.filled for table in tables])
    figures, undrawn = write_figures(results, main, folder / "figures")
    findings = [judge(claim, results) for claim in CLAIMS] if study.scale.verdicts else []
    metrics = _metrics(main, findings)

    shown: list[Item] = [table.item for table in tables]
    shown += [figure.item for figure in figures if figure.item.name != HEADLINE.name]
    files = {
        "README.md": front_page(results, tables, figures, findings, undrawn),
        "errors.csv": _errors_csv(metrics),
        "tables/setup.md": setup_page(results, shown),
        "tables/methods.md": methods_page(results),
    }
    for table in tables:
        files |= {f"tables/{name}": text for name, text in table.files.items()}
    for figure in figures:
        files[f"figures/{figure.item.stem}.md"] = render("figure.md", figure=figure, study=study)
    for paper, its_findings in group_by(lambda finding: finding.claim.group, findings).items():
        page = render_claims("claims.md", results, its_findings, paper=PAPERS[paper])
        files[f"tables/claims_{paper}.md"] = page
    for name, text in files.items():
        write_text(folder / name, text)
    write_json(folder / "metrics.json", metrics)

    pictures = (f"figures/{each.item.stem}.{kind}" for each in figures for kind in ("png", "pdf"))
    _remove_all_but({*files, *pictures}, folder)
    return Written(tables, figures, findings, metrics)


def _metrics(main: Sequence[Contest], findings: Sequence[Finding]) -> Metrics:
    metrics = Metrics(top1_error={})
    for contest in main:
        errors = {key: round(cell.mean or 0.0, 2) for key, _, cell in contest.contestants}
        metrics["top1_error"][contest.name] = errors
    if findings:
        counts = Counter(finding.verdict for finding in findings)
        metrics["claims"] = {verdict.replace(" ", "_"): counts[verdict] for verdict in VERDICTS}
    return metrics


def _errors_csv(metrics: Metrics) -> str:
    rows: list[tuple[Field, Field]] = [("method", "top1_error")]
    for contest, errors in metrics["top1_error"].items():
        rows += [(f"{contest}: {method}", error) for method, error in errors.items()]
    return as_csv(rows)


def _remove_all_but(wanted: set[str], folder: Path) -> None:
    for path in (*folder.glob("tables/*"), *folder.glob("figures/*")):
        if path.relative_to(folder).as_posix() not in wanted:
            with writing(path):
                path.unlink()
    keep_folder(folder / "figures")
