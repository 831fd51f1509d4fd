"""The verdicts on the papers' claims, as Markdown."""

from collections import Counter
from collections.abc import Iterable

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Check
from shiftlab.report.captions import Account
from shiftlab.report.markup import escape, table
from shiftlab.report.results import Results
from shiftlab.report.verdicts import NEGLIGIBLE, VERDICTS, Finding, Gain

HOW = (
    "Gain is in points of error, positive in the claim's favour, over the whole benchmark. Its "
    "95 % interval is paired over images, and includes the variation between seeds where there "
    "are several, or else that along each stream. It does not cover the training of the model. "
    "“Won” counts the streams (a corruption, or a whole target) on which the claim's side was "
    f"ahead. An interval within ±{NEGLIGIBLE} points means no effect. A claim has the verdict of "
    "its weakest check."
)
_NUMBERS = ["Gain", "95 % interval", "Won"]


def counts(findings: Iterable[Finding]) -> dict[str, int]:
    found = Counter(finding.verdict for finding in findings)
    return {verdict: found[verdict] for verdict in VERDICTS}


def overview(results: Results, findings: Iterable[Finding], folder: str = "") -> str:
    """A row for each claim that was run, with the check that decides it. Links go by `folder`."""
    selected = {item.name for item in results.study.items}
    rows = []
    for finding in findings:
        if not finding.weakest:
            continue
        claim, (check, gain) = finding.claim, finding.weakest
        statement = escape(claim.statement)
        if shown := next((name for name in claim.tables if name in selected), None):
            statement = f"[{statement}]({folder}tables/{shown}.md)"
        model, _ = Account(results, check.better).subject()
        which = escape(", ".join(filter(None, [model, check.label])))
        if len(finding.ran) > 1:
            held = sum(each.verdict == "holds" for _, each in finding.ran)
            which += f" (the weakest of {len(finding.ran)} checks; {held} hold)"
        rows.append([statement, _verdict(finding.verdict), *_numbers(gain), which])
    return table(["Claim", "Verdict", *_NUMBERS, "On"], "llrrrl", rows)


def details(results: Results, findings: Iterable[Finding], paper: str) -> str:
    """A page with every check of one paper's claims."""
    rows = []
    for finding in findings:
        statement, absent = escape(finding.claim.statement), len(finding.gains) - len(finding.ran)
        for check, gain in finding.ran:
            rows.append([statement, _what(results, check), *_numbers(gain), _verdict(gain.verdict)])
            statement = ""
        if absent:
            which = f"{absent} of the paper's {len(finding.gains)} checks" * bool(finding.ran)
            rows.append([statement, which, "", "", "", _verdict("not run")])
    title = f"**The {PAPERS[paper].short} paper's claims, check by check**"
    return (
        f"{title}\n\n{HOW}\n\n{table(['Claim', 'Check', *_NUMBERS, 'Verdict'], 'llrrrl', rows)}\n"
    )


def _what(results: Results, check: Check) -> str:
    account = Account(results, check.better)
    what = "{} on {}: {}".format(*account.subject(), account.streams())
    return escape("; ".join(filter(None, [check.label, what])))


def _verdict(verdict: str) -> str:
    whole = verdict.replace(" ", "\u00a0")
    return whole if verdict in ("inconclusive", "not run") else f"**{whole}**"


def _numbers(gain: Gain) -> list[str]:
    assert gain.mean is not None
    interval = "\u00a0to\u00a0".join(map(signed, gain.interval)) if gain.interval else "none"
    return [signed(gain.mean), interval, f"{gain.won}\u00a0of\u00a0{gain.streams}"]


def signed(points: float) -> str:
    return f"{points:+z.2f}".replace("-", "−") if points else "0.00"
