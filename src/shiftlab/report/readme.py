"""The front page of a report."""

from collections.abc import Iterator, Sequence

from shiftlab.papers.declare import CLEAN
from shiftlab.report import findings
from shiftlab.report.conditions import counted
from shiftlab.report.figures import DrawnFigure
from shiftlab.report.findings import grid
from shiftlab.report.results import Results
from shiftlab.report.tables import RenderedTable
from shiftlab.report.tables.labels import listing
from shiftlab.report.tables.markdown import escape
from shiftlab.report.verdicts import Finding
from shiftlab.study.study import Study

GROUPS = {
    "own": "Your comparisons",
    "cfa": "The CFA paper (Kojima et al., 2022)",
    "nhl": "The NHL paper (Tang et al., 2023)",
    "later": "Later methods and harder streams",
}


def readme(
    results: Results,
    found: Sequence[Finding],
    tables: Sequence[RenderedTable],
    figures: Sequence[DrawnFigure],
) -> str:
    study, headline = results.study, figures[0]
    parts = [
        f"# Results at the {escape(study.name)} scale",
        *_warning(study, tables),
        f"![{headline.title}](figures/{headline.stem}.png)",
        escape(headline.caption),
        *_verdicts(study, found),
        *(part for group in GROUPS for part in _contents(group, tables, figures)),
        *_faults(results),
        *_origin(results),
    ]
    return "\n\n".join(parts) + "\n"


def stand_ins(study: Study) -> list[tuple[str, str]]:
    """The labels of each of the papers' data sets and models that this scale replaces."""
    pairs = []
    for item in (item for item in study.items if item.group != "own"):
        data = [*(need.target for need in item.needs() if need.target != CLEAN), *item.pictured()]
        for rank, catalog, roles in ((0, study.data, data), (1, study.models, item.models())):
            for role in dict.fromkeys(roles):
                spec = catalog.spec(study.bind(role))
                if role in catalog.names and study.bind(role) != role:
                    pairs.append((rank, catalog.spec(role).label, spec.label))
                elif role not in catalog.names and not spec.official:
                    pairs.append((rank, role, spec.label))
    return [(theirs, ours) for _, theirs, ours in sorted(set(pairs))]


def stand_ins_page(study: Study) -> str:
    rows = [[escape(theirs), escape(ours)] for theirs, ours in stand_ins(study)]
    table = grid(["In the papers", "At this scale"], "ll", rows)
    return f"**What stands in for the papers' data and models**\n\n{table}\n"


def _warning(study: Study, tables: Sequence[RenderedTable]) -> Iterator[str]:
    sentences = []
    if stand_ins(study):
        sentences.append(
            "**This scale runs on [stand-ins](tables/stand_ins.md) for the papers' data or "
            "models.** Its numbers and verdicts are about those stand-ins: they neither confirm "
            "nor refute what was published."
        )
    if compared := sum(table.compared for table in tables):
        same = sum(table.reproduced for table in tables)
        sentences.append(
            f"Of the {counted(compared, 'cell')} set beside a published number, "
            f"{f'{same:,}' if same else 'none'} ran in the published setup."
        )
    if sentences:
        yield "> " + " ".join(sentences)


def _verdicts(study: Study, found: Sequence[Finding]) -> Iterator[str]:
    yield "## Verdicts on the papers' claims"
    counts = findings.counts(found)
    if counts["not run"] == len(found):
        yield "Not run: the selected tables have no runs that test a claim."
        return
    yield "; ".join(f"{verdict}: {n}" for verdict, n in counts.items() if n).capitalize() + "."
    yield findings.overview(study, found)
    papers = dict.fromkeys(finding.claim.group for finding in found)
    links = listing(f"[{paper.upper()}](tables/claims_{paper}.md)" for paper in papers)
    yield f"{findings.HOW} Every check is listed for {links}."


def _contents(
    group: str, tables: Sequence[RenderedTable], figures: Sequence[DrawnFigure]
) -> Iterator[str]:
    tables = [table for table in tables if table.name.startswith(f"{group}_")]
    figures = [figure for figure in figures if figure.name.startswith(f"{group}_")]
    if not tables and not figures:
        return
    yield f"## {GROUPS[group]}"
    if group == "own":
        yield from (table.markdown.strip() for table in tables)
    else:
        yield f"[Read it all in order](notebooks/report/{group}.ipynb), or pick one:"
    rows = []
    for table in tables:
        stem = f"tables/{table.name}"
        links = [f"[CSV]({stem}.csv)", f"[LaTeX]({stem}.tex)"]
        links += [f"[beside published]({stem}_published.md)"] * bool(table.published_markdown)
        rows.append([f"[{escape(table.title)}]({stem}.md)", " · ".join(links)])
    for figure in figures:
        stem = f"figures/{figure.stem}"
        files = f"[PNG]({stem}.png) · [PDF]({stem}.pdf)"
        rows.append([f"[{escape(figure.title)}]({stem}.md)", files])
    yield grid(["Table or figure", "Also as"], "ll", rows)


def _faults(results: Results) -> Iterator[str]:
    rows = []
    for method, runs in results.frame.groupby("method", sort=False):
        faults = [int((runs["status"] == fault).sum()) for fault in ("collapsed", "diverged")]
        if any(faults):
            title = escape(results.study.method(str(method)).title)
            rows.append([title, *(f"{count:,}" for count in (len(runs), *faults))])
    yield "## Collapsed and diverged runs"
    if not rows:
        yield "None."
        return
    yield (
        "A collapsed run ends by predicting far fewer classes than its stream holds. A diverged "
        "run gives outputs that are not finite. Both stay in every mean, and tables mark them. "
        "The counts include settings that are tried in order to find a method's limits."
    )
    yield grid(["Method", "Runs", "Collapsed", "Diverged"], "lrrr", rows)


def _origin(results: Results) -> Iterator[str]:
    adapted = [f"adapt_{method}" for method in results.frame["method"].unique()]
    stages = ["download", "finetune", "source_stats", *adapted, "figures"]
    yield "## How it was made"
    yield (
        f"`dvc repro` wrote this report from {counted(len(results.frame), 'run')}. "
        "Each stage left its executed notebook:"
    )
    yield " · ".join(f"[{escape(stage)}](notebooks/{stage}.ipynb)" for stage in stages)
    yield (
        "[metrics.json](metrics.json) feeds `dvc metrics show`, and [errors.csv](errors.csv) "
        "feeds `dvc plots diff`. [html/index.html](html/index.html) is a copy to read offline."
    )
