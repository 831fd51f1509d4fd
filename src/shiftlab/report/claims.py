"""The verdicts on the papers' claims, as tables."""

from collections import Counter
from collections.abc import Iterable

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Check, Need
from shiftlab.papers.nhl import FAIR
from shiftlab.report.captions import Account
from shiftlab.report.markup import escape, link, paragraphs, table
from shiftlab.report.results import Results
from shiftlab.report.setup import why_not
from shiftlab.report.verdicts import NEGLIGIBLE, VERDICTS, Finding, Gain
from shiftlab.report.words import signed

HOW = (
    "Gain is in points of error, in the claim's favour. Its 95 % interval covers the images, and "
    "the seeds where “Seeds” is more than 1, but not the model's training. “Won” counts streams. A "
    "check holds if its interval is above zero and it wins three quarters of its streams, and "
    f"fails likewise. An interval within ±{NEGLIGIBLE} means no effect. “Control” is what a "
    "simpler method gains over the same rival: NORM on a network with BatchNorm, and "
    f"“{FAIR}” for NHL. A claim has the verdict of its weakest check that ran."
)
_NUMBERS = ["Gain", "95 % interval", "Won", "Seeds", "Control"]


def counts(findings: Iterable[Finding]) -> dict[str, int]:
    found = Counter(finding.verdict for finding in findings)
    return {verdict: found[verdict] for verdict in VERDICTS}


def overview(results: Results, findings: Iterable[Finding]) -> str:
    """A row for each claim, with the check that decides it. It is empty if no claim was tried."""
    rows = []
    tried = False
    for finding in findings:
        tried = tried or bool(finding.ran) or finding.pending
        row = [_linked(results, finding), _verdict(finding.verdict)]
        if finding.weakest:
            check, gain = finding.weakest
            held = sum(each.verdict == "holds" for _, each in finding.ran)
            checks = f"{held} of {len(finding.ran)}".replace(" ", "\u00a0")
            models, data = Account(results, check.better).subject()
            place = ", ".join(filter(None, [f"{models} on {data}", check.label]))
            rows.append([*row, *_numbers(gain), checks, escape(place)])
        else:
            rows.append([*row, *[""] * (len(_NUMBERS) + 2)])
    headings = ["Claim", "Verdict", *_NUMBERS, "Checks that hold", "Decided on"]
    return table(headings, "llrrrrrrl", rows) if tried else ""


def details(results: Results, findings: Iterable[Finding], paper: str) -> str:
    """A page with every check of one paper's claims."""
    rows = []
    for finding in (each for each in findings if each.claim.group == paper):
        statement = _linked(results, finding)
        absent = len(finding.gains) - len(finding.ran)
        for check, gain in finding.ran:
            rows.append([statement, _what(results, check), *_numbers(gain), _verdict(gain.verdict)])
            statement = ""
        if absent:
            which = f"{absent} of its {len(finding.gains)} checks"
            why = which if finding.ran else escape(why_not(results, finding.claim))
            verdict = _verdict("pending" if finding.pending else "not run")
            rows.append([statement, why, *[""] * len(_NUMBERS), verdict])
    title = f"**The {PAPERS[paper].short} paper's claims, check by check**"
    return paragraphs(title, HOW, table(["Claim", "Check", *_NUMBERS, "Verdict"], "llrrrrrl", rows))


def _linked(results: Results, finding: Finding) -> str:
    """The statement, as a link to the first of its tables that shows the deciding check's rival."""

    def runs(needs: Iterable[Need]) -> set[str]:
        return {run["id"] for need in needs for run in results.summaries(need)}

    claim, selected = finding.claim, {item.name: item for item in results.study.items}
    rivals = runs(finding.weakest[0].worse) if finding.weakest else set()
    for name in claim.tables:
        if name in selected and rivals & runs(selected[name].needs()):
            return link(claim.statement, f"tables/{name}.md")
    return escape(claim.statement)


def _what(results: Results, check: Check) -> str:
    what = Account(results, check.better).briefly().removesuffix(".")
    return escape(f"{what} ({check.label})" if check.label else what)


def _verdict(verdict: str) -> str:
    whole = verdict.replace(" ", "\u00a0")
    return whole if verdict in ("not run", "pending") else f"**{whole}**"


def _numbers(gain: Gain) -> list[str]:
    assert gain.mean is not None
    interval = "\u00a0to\u00a0".join(map(signed, gain.interval)) if gain.interval else "none"
    won = f"{gain.won}\u00a0of\u00a0{gain.streams}"
    control = "" if gain.control is None else signed(gain.control)
    return [signed(gain.mean), interval, won, str(gain.seeds), control]
