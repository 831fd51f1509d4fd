"""The front page of a report."""

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import CLEAN
from shiftlab.report import findings
from shiftlab.report.figures import DrawnFigure
from shiftlab.report.markup import escape, table
from shiftlab.report.results import Results
from shiftlab.report.tables import RenderedTable
from shiftlab.report.verdicts import Finding
from shiftlab.report.words import counted, listing
from shiftlab.store.flags import FLAGS
from shiftlab.study.study import Study

GROUPS = {"own": "Your comparisons"} | {name: paper.title for name, paper in PAPERS.items()}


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
        *_verdicts(results, found),
        *(part for group in GROUPS for part in _contents(group, tables, figures)),
        *_see_also(study),
        *_faults(results),
        *_origin(results),
    ]
    return "\n\n".join(parts) + "\n"


def stand_ins(study: Study) -> list[tuple[str, str]]:
    """The labels of each of the papers' data sets and models that this scale replaces."""
    pairs = []
    for item in (item for item in study.items if item.group != "own"):
        targets = (need.target for need in study.needs([item]) if need.target != CLEAN)
        data, models = [*targets, *item.pictured()], study.roles_of(item)
        for rank, catalog, roles in ((0, study.data, data), (1, study.models, models)):
            for role in dict.fromkeys(roles):
                spec = catalog.spec(study.bind(role))
                if role in catalog.names and study.bind(role) != role:
                    pairs.append((rank, catalog.spec(role).label, spec.label))
                elif role not in catalog.names and not spec.official:
                    pairs.append((rank, role, spec.label))
    return [(theirs, ours) for _, theirs, ours in sorted(set(pairs))]


def stand_ins_page(study: Study) -> str:
    rows = [[escape(theirs), escape(ours)] for theirs, ours in stand_ins(study)]
    listed = table(["In the papers", "At this scale"], "ll", rows)
    return f"**What stands in for the papers' data and models**\n\n{listed}\n"


def _warning(study: Study, tables: Sequence[RenderedTable]) -> Iterator[str]:
    sentences = []
    if stand_ins(study):
        sentences.append(
            "**This scale runs on [stand-ins](tables/stand_ins.md) for the papers' data or "
            "models.** Its verdicts say whether the claims hold on those stand-ins, and its "
            "numbers are no reproduction of the published ones."
        )
    if compared := sum(table.compared for table in tables):
        same = sum(table.reproduced for table in tables)
        sentences.append(
            f"Of the {counted(compared, 'cell')} set beside a published number, "
            f"{f'{same:,}' if same else 'none'} ran in the published setup."
        )
    if sentences:
        yield "> " + " ".join(sentences)


def _verdicts(results: Results, found: Sequence[Finding]) -> Iterator[str]:
    yield "## Verdicts on the papers' claims"
    counts = findings.counts(found)
    if counts["not run"] == len(found):
        yield "Not run: the selected tables have no runs that test a claim."
        return
    yield "; ".join(f"{verdict}: {n}" for verdict, n in counts.items() if n).capitalize() + "."
    yield findings.overview(results, found)
    papers = dict.fromkeys(finding.claim.group for finding in found)
    links = listing(f"[{PAPERS[paper].short}](tables/claims_{paper}.md)" for paper in papers)
    yield f"{findings.HOW} Every check, run or not, is listed for {links}."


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
    elif PAPERS[group].notebook:
        yield f"[Read it all in order](notebooks/report/{group}.ipynb), or pick one:"
    rows = []
    for each in tables:
        stem = f"tables/{each.name}"
        links = [f"[CSV]({stem}.csv)", f"[LaTeX]({stem}.tex)"]
        links += [f"[beside published]({stem}_published.md)"] * bool(each.published_markdown)
        rows.append([f"[{escape(each.title)}]({stem}.md)", " · ".join(links)])
    for figure in figures:
        stem = f"figures/{figure.stem}"
        files = f"[PNG]({stem}.png) · [PDF]({stem}.pdf)"
        rows.append([f"[{escape(figure.title)}]({stem}.md)", files])
    yield table(["Table or figure", "Also as"], "ll", rows)


def _faults(results: Results) -> Iterator[str]:
    rows = []
    for method, runs in results.frame.groupby("method", sort=False):
        faults = [int((runs["status"] == fault).sum()) for fault in FLAGS]
        if any(faults):
            title = escape(results.study.method(str(method)).title)
            rows.append([title, *(f"{count:,}" for count in (len(runs), *faults))])
    yield "## Flagged runs"
    if not rows:
        yield "No run collapsed, diverged or was inert."
        return
    yield (
        "A collapsed run ends on far fewer classes than the unadapted model, and with more errors. "
        "A diverged run gives outputs that are not finite. A lower rate makes both rarer. An inert "
        "run's updates changed no prediction: raise its rate, or use a longer stream. All stay in "
        "every mean, and tables mark them. The counts include settings that are tried in order to "
        "find a method's limits."
    )
    yield table(["Method", "Runs", *map(str.capitalize, FLAGS)], "lrrrr", rows)


def _see_also(study: Study) -> Iterator[str]:
    if links := study.scale.see_also.items():
        yield "## See also"
        yield "\n".join(f"- [{escape(title)}]({quote(link, ':/#')})" for title, link in links)


def _origin(results: Results) -> Iterator[str]:
    adapted = [f"adapt_{method}" for method in results.frame["method"].unique()]
    stages = ["download", "finetune", "source_stats", *adapted, "figures"]
    yield "## How it was made"
    yield (
        f"`dvc repro` wrote this report from {counted(len(results.frame), 'run')}. "
        "Each stage left its executed notebook:"
    )
    yield " · ".join(f"[{escape(stage)}](notebooks/{stage}.ipynb)" for stage in stages)
    if adopted := int(results.frame["adopted"].notna().sum()):
        yield (
            f"Of these runs, {adopted:,} were computed by earlier code. `shiftlab adopt` carried "
            "them over, after samples of each method and model gave identical predictions."
        )
    if results.study.scale.keep_results:
        yield (
            f"`shiftlab redraw --scale {results.study.name}` draws it again from the copies in "
            "`results/` and `costs/`, with no data and no model."
        )
    yield (
        "[metrics.json](metrics.json) feeds `dvc metrics show`, and [errors.csv](errors.csv) "
        "feeds `dvc plots diff`. [html/index.html](html/index.html) is a copy to read offline."
    )
