"""What a report says: its front page, and the passages that the report notebooks show."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import pandas as pd

from shiftlab.methods import METHODS
from shiftlab.papers import ITEMS, PAPERS, nhl
from shiftlab.papers.declare import Item
from shiftlab.report import findings, setup
from shiftlab.report.figures import DrawnFigure
from shiftlab.report.headline import Contest
from shiftlab.report.labels import heading, number
from shiftlab.report.markup import bullets, escape, link, paragraphs, table
from shiftlab.report.reader import notebook_of
from shiftlab.report.results import Results
from shiftlab.report.tables import RenderedTable
from shiftlab.report.verdicts import Finding
from shiftlab.report.words import absences, cited, counted, listing
from shiftlab.store.flags import FLAGS


@dataclass(frozen=True)
class Story:
    results: Results
    contests: Sequence[Contest]
    findings: Sequence[Finding]
    tables: Sequence[RenderedTable]
    figures: Sequence[DrawnFigure]  # the headline first
    undrawn: Mapping[str, str]  # a selected figure → why it is missing

    @property
    def metrics(self) -> dict[str, Any]:
        """DVC takes any key or column called "error" for a failure to load the file."""
        errors = {
            contest.name: {key: round(cell.mean or 0.0, 2) for key, _, cell in contest.entries}
            for contest in self.contests
        }
        claims = {v.replace(" ", "_"): n for v, n in findings.counts(self.findings).items()}
        return {"top1_error": errors, "claims": claims} if self.findings else {"top1_error": errors}

    @property
    def shown(self) -> list[Item]:
        names = {each.name for each in self.tables} | {each.item.name for each in self.figures}
        return [item for item in self.results.study.items if item.name in names]

    def claims(self, *groups: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.claim.group in groups]

    def front_page(self) -> str:
        study = self.results.study
        groups = [g for g in ("own", *PAPERS) if any(item.group == g for item in study.items)]
        found = "What was found" if study.scale.verdicts or groups == ["own"] else "What this shows"
        see_also = (link(text, quote(to, ":/#")) for text, to in study.scale.see_also.items())
        text = paragraphs(
            f"# Results at the {escape(study.name)} scale",
            f"## {found}",
            self._opening(groups),
            "## The main comparisons" if self.contests else "",
            *(figure.markdown for figure in self.figures if figure.stem == "headline"),
            "## How far to trust it",
            self._trust(groups),
            *(part for group in groups for part in self._contents(group)),
            *self._flags(),
            "## How it was made",
            *self._origin(),
            bullets(see_also),
        )
        return f"{text}\n"

    def passages(self) -> dict[str, Any]:
        """By name, for `Reader`."""
        study, names = self.results.study, set(map(notebook_of, PAPERS))
        pages = {page: [group for group in PAPERS if notebook_of(group) == page] for page in names}
        return {
            "opening": {page: self._opening(groups) for page, groups in pages.items()},
            "trust": {page: self._trust(groups) for page, groups in pages.items()},
            "claims": {
                f.claim.name: findings.sentence(self.results, f) for f in self.findings if f.weakest
            },
            "tables": {t.name: t.told for t in self.tables},
            "appendix": {
                t.name: paragraphs(t.markdown, t.links)
                for t in self.tables
                if t.means != t.markdown
            },
            "figures": {figure.item.name: figure.markdown for figure in self.figures},
            "absent": {item.name: [number(item), why] for item, why in self._absent(*PAPERS)},
            "methods": {name: inspect.getdoc(study.method(name)) for name in METHODS},
        }

    def _opening(self, groups: Sequence[str]) -> str:
        results, study = self.results, self.results.study
        own = [
            paragraphs(f"**{escape(t.sheet.title)}**", t.reading)
            for t in self.tables
            if t.group == "own" and "own" in groups and t.reading
        ]
        if not study.scale.verdicts and set(groups) - {"own"}:
            return paragraphs(self._no_verdicts(), *own)
        main = [c for c in self.contests if c.table.group in set(groups) - {"own"}]
        lines = [findings.summary(results, c, self.claims(c.table.group)) for c in main]
        overview = findings.overview(results, self.claims(*groups))
        if overview and setup.stand_ins(study):
            lines.append(
                f"These verdicts are about [stand-ins]({setup.PAGE}#stand-ins) for the papers' "
                "models or data. They reproduce no published number."
            )
        said = paragraphs(*own, *lines, overview, overview and findings.HOW)
        return said or "This scale runs none of the main comparisons."

    def _no_verdicts(self) -> str:
        study = self.results.study
        text = (
            "**The papers' tables at this scale show only that the machinery works.** Their models "
            "and data are too small to test a claim, so there are no verdicts."
        )
        for name in (name for name, scale in study.params.scales.items() if scale.verdicts):
            if (study.layout.report.with_name(name) / "README.md").is_file():
                return f"{text} Read the [{escape(name)} report](../{name}/README.md)."
        return f"{text} For findings, choose a larger `scale` in params.yaml."

    def _trust(self, groups: Sequence[str]) -> str:
        results, claims = self.results, self.claims(*groups)
        first = f"The [set-up]({setup.PAGE}) says what ran, and gives each difference."
        if cells := [cell for t in self.tables if t.group in groups for cell in t.grid.paired]:
            same = sum(not cell.differs for cell in cells)
            first = (
                f"Of the {counted(len(cells), 'cell')} set beside a published number, "
                f"{f'{same:,}' if same else 'none'} ran in the published set-up. {first}"
            )
        lines = [first]
        if any(finding.ran and finding.claim.group == "nhl" for finding in claims):
            lines.append(nhl.CHOSEN)
        lines += [*findings.narrow(claims), *findings.carried(results, claims)]
        for other in self.tables:
            if other.group in PAPERS and not PAPERS[other.group].claims:
                tested = self.findings if other.group in groups else claims
                lines += findings.reversals(results, tested, other)
        untested = (finding.claim for finding in claims if not finding.weakest)
        reasons = ((f"“{c.statement}”", setup.why_not(results, c)) for c in untested)
        lines += map(escape, absences("Not tested", reasons))
        if papers := dict.fromkeys(finding.claim.group for finding in claims):
            links = listing(link(PAPERS[p].short, f"tables/claims_{p}.md") for p in papers)
            lines.append(f"Every check, run or not, is listed for {links}.")
        return bullets(lines)

    def _absent(self, *groups: str) -> Iterator[tuple[Item, str]]:
        shown = {item.name for item in self.shown}
        for item in (*ITEMS, *(item for item in self.results.study.items if item.group == "own")):
            if item.group in groups and item.name not in shown:
                yield item, self.undrawn.get(item.name) or setup.why_not(self.results, item)

    def _contents(self, group: str) -> Iterator[str]:
        tables = [each for each in self.tables if each.group == group]
        figures = [figure for figure in self.figures if figure.item.group == group]
        if group == "own":
            yield "## Your comparisons"
            yield from (paragraphs(each.markdown, each.links) for each in tables)
            yield from (figure.markdown for figure in figures)
        else:
            yield f"## {PAPERS[group].title}"
            yield f"[Read it in order](notebooks/report/{notebook_of(group)}.ipynb), or pick one:"
            entries = [(t.sheet.title, t.page, t.links) for t in tables]
            entries += [(heading(f.item), f"figures/{f.stem}.md", f.links) for f in figures]
            rows = ([link(title, page), links] for title, page, links in entries)
            yield table(["Table or figure", "Also"], "ll", rows) if entries else ""
        reasons = ((number(item), why) for item, why in self._absent(group))
        yield bullets(map(escape, absences("Not here", reasons, cited)))

    def _flags(self) -> Iterator[str]:
        frame, study = self.results.frame, self.results.study
        counts = pd.crosstab(frame["method"], frame["status"]).reindex(columns=FLAGS, fill_value=0)
        rows = [
            [escape(study.method(name).title), *map(str, (sum(frame["method"] == name), *flags))]
            for name, *flags in counts[counts.any(axis=1)].itertuples()
        ]
        if rows:
            yield "## Flagged runs"
            yield (
                "A collapsed run ends on far fewer classes than Source, and with more errors. A "
                "diverged run gives outputs that are not finite. An inert run predicts what Source "
                "does. All stay in every mean. Some come from settings that probe a limit."
            )
            yield table(["Method", "Runs", *map(str.capitalize, FLAGS)], "lrrrr", rows)

    def _origin(self) -> Iterator[str]:
        results = self.results
        frame, study = results.frame, results.study
        stages = {
            "download": "the data",
            "finetune": "the models",
            "source_stats": "the statistics",
        }
        stages |= {f"adapt_{name}": study.method(name).title for name in frame["method"].unique()}
        pages = {f"notebooks/{stage}.ipynb": text for stage, text in stages.items()}
        links = [
            link(text, to) for to, text in pages.items() if (study.layout.report / to).exists()
        ]
        yield f"The report rests on {counted(len(frame), 'run')}." + (
            f" The stages left a notebook on {listing(links)}." if links else ""
        )
        if results.pending:
            yield f"Another {results.pending:,} are pending, and `dvc repro` computes them."
        if adopted := int(frame["adopted"].notna().sum()):
            yield (
                f"Earlier code computed {adopted:,} of the runs. `shiftlab adopt` carried them "
                "over, after it found that today's code gives the same bytes."
            )
        again = f"`shiftlab redraw --scale {study.name}` draws it again from `results/`. "
        yield (again if study.scale.keep_results else "") + (
            "`metrics.json` feeds `dvc metrics show`, and `errors.csv` feeds `dvc plots diff`. "
            "`html/index.html` is a copy to read offline."
        )
