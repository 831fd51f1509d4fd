"""Write a study's whole report: tables, figures, verdicts, metrics and the front page."""

from collections.abc import Iterator, Sequence
from typing import Any

from shiftlab.files import keep_folder, write_json, writing
from shiftlab.papers import CLAIMS
from shiftlab.papers.table import in_words
from shiftlab.report import findings, setup
from shiftlab.report.figures import write_figures
from shiftlab.report.headline import Contest, contests
from shiftlab.report.markup import seen_from, write_text
from shiftlab.report.results import Results
from shiftlab.report.story import Story
from shiftlab.report.tables import render_tables, spreadsheet
from shiftlab.report.verdicts import judge


def write_report(results: Results) -> Story:
    """Nothing stays in `tables` and `figures` from an earlier selection."""
    study, folder = results.study, results.study.layout.report
    main = contests(results, tables := render_tables(results))
    figures, undrawn = write_figures(results, main, folder / "figures")
    found = [judge(claim, results) for claim in CLAIMS] if study.scale.verdicts else []
    story = Story(results, main, found, tables, figures, undrawn)

    pages = {setup.PAGE: setup.page(results, story.shown)}
    for paper in dict.fromkeys(finding.claim.group for finding in found):
        pages[f"tables/claims_{paper}.md"] = findings.details(results, story.claims(paper), paper)
    for figure in figures:
        pages[f"figures/{figure.stem}.md"] = f"{figure.markdown} · {setup.home_link(study)}"
    files = {name: seen_from(text, "..") + "\n" for name, text in pages.items()}
    files |= {f"tables/{name}": text for table in tables for name, text in table.files.items()}
    errors = story.metrics["top1_error"]
    rows = [(f"{name}: {key}", error) for name in errors for key, error in errors[name].items()]
    files["errors.csv"] = spreadsheet.text([("method", "top1_error"), *rows])
    files["tables/headline.csv"] = spreadsheet.text(_headline_runs(main))
    files["README.md"] = story.front_page()
    for name, text in files.items():
        write_text(folder / name, text)
    write_json(folder / "metrics.json", story.metrics)
    write_json(folder / "tables/story.json", story.passages())

    wanted = {*files, "tables/story.json"}
    wanted |= {f"figures/{figure.stem}.{kind}" for figure in figures for kind in ("png", "pdf")}
    for path in (*folder.glob("tables/*"), *folder.glob("figures/*")):
        if path.relative_to(folder).as_posix() not in wanted:
            with writing(path):
                path.unlink()
    keep_folder(folder / "figures")
    return story


def _headline_runs(contests: Sequence[Contest]) -> Iterator[list[Any]]:
    yield ["paper", "table", "method", "corruption", "seed", "error"]
    for name, table, entries in contests:
        for _, label, cell in entries:
            for run in cell.runs:
                corruption = in_words(run["corruption"])
                yield [table.group, name, label, corruption, run["seed"], run["error"]]
