"""The verdicts on the papers' claims, as Markdown."""

from collections import Counter
from collections.abc import Iterable, Sequence

from shiftlab.report.tables.labels import listing
from shiftlab.report.tables.markdown import escape
from shiftlab.report.verdicts import VERDICTS, Check, Finding, Gain
from shiftlab.study.study import Study

HOW = (
    "Gain is in points of error, positive in the claim's favour, with a paired 95 % interval over "
    "streams (a corruption, or a whole target). Seeds are averaged within a stream. A claim holds "
    "if every interval of its checks is above zero, and fails if any is below."
)


def grid(headings: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> str:
    """A table of cells that are Markdown already. `alignment` has l or r for each column."""
    rule = [":--" if side == "l" else "--:" for side in alignment]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, rule, *rows])


def counts(findings: Iterable[Finding]) -> dict[str, int]:
    found = Counter(finding.verdict for finding in findings)
    return {verdict: found[verdict] for verdict in VERDICTS}


def overview(study: Study, findings: Iterable[Finding]) -> str:
    """A row for each claim, with the check that decides it. Links start at the report's folder."""
    selected = {item.name for item in study.items}
    rows = []
    for finding in findings:
        claim, statement = finding.claim, escape(finding.claim.statement)
        if claim.table in selected:
            statement = f"[{statement}](tables/{claim.table}.md)"
        numbers, which = ["", "", ""], ""
        if finding.weakest:
            check, gain = finding.weakest
            numbers = _numbers(gain)
            if len(claim.checks) > 1:
                held = sum(gain.verdict == "holds" for gain in finding.gains)
                models = {each.better[0].model for each in claim.checks}
                weakest = f"on {_models(study, check)}" if len(models) > 1 else escape(check.label)
                which = f"{held} of {len(claim.checks)} hold; weakest {weakest}"
        rows.append([statement, _verdict(finding.verdict), *numbers, which])
    return grid(["Claim", "Verdict", "Gain", "95 % interval", "Streams", "Checks"], "llrrrl", rows)


def details(study: Study, findings: Iterable[Finding], paper: str) -> str:
    """A page with every check of one paper's claims."""
    rows = []
    for finding in findings:
        opening = [escape(finding.claim.statement), _verdict(finding.verdict)]
        for check, gain in zip(finding.claim.checks, finding.gains, strict=True):
            what = escape(check.label) + (f", on {_models(study, check)}" if gain.streams else "")
            rows.append([*opening, what, *_numbers(gain), gain.verdict])
            opening = ["", ""]
    headings = ["Claim", "Verdict", "Check", "Gain", "95 % interval", "Streams", "Result"]
    title = f"**The {paper.upper()} paper's claims, check by check**"
    return f"{title}\n\n{HOW}\n\n{grid(headings, 'lllrrrl', rows)}\n"


def _verdict(verdict: str) -> str:
    return f"**{verdict}**" if verdict in ("holds", "fails") else verdict.replace(" ", "\u00a0")


def _models(study: Study, check: Check) -> str:
    return escape(listing(study.models.spec(study.bind(n.model)).label for n in check.better))


def _numbers(gain: Gain) -> list[str]:
    if gain.mean is None:
        return ["", "", ""]
    interval = "\u00a0to\u00a0".join(map(_signed, gain.interval)) if gain.interval else "none"
    return [_signed(gain.mean), interval, str(gain.streams)]


def _signed(points: float) -> str:
    return f"{points:+.2f}".replace("-", "−") if points else "0.00"
