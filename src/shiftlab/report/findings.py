"""The verdicts on the papers' claims, as tables and as sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Check, Need
from shiftlab.papers.nhl import FAIR
from shiftlab.report import published
from shiftlab.report.captions import Account
from shiftlab.report.headline import Contest
from shiftlab.report.labels import number
from shiftlab.report.markup import escape, link, paragraphs, table
from shiftlab.report.results import Results
from shiftlab.report.setup import why_not
from shiftlab.report.tables import RenderedTable
from shiftlab.report.tables.reading import Rival, carrier, rankings
from shiftlab.report.verdicts import NEGLIGIBLE, VERDICTS, Finding, Gain
from shiftlab.report.words import listing, quoted, signed

HOW = (
    "Gain is in points of error, in the claim's favour. Its 95 % interval covers the images, and "
    "the seeds where “Seeds” is more than 1, but not the model's training. “Won” counts streams. A "
    "check holds if its interval is above zero and it wins three quarters of its streams, and "
    f"fails likewise. An interval within ±{NEGLIGIBLE} means no effect. “Control” is what a "
    "simpler method gains over the same rival: NORM on a network with BatchNorm, and "
    f"“{FAIR}” for NHL. A claim has the verdict of its weakest check that ran."
)
_NUMBERS = ["Gain", "95 % interval", "Won", "Seeds", "Control"]
_TALLY = {
    "holds": "holding",
    "fails": "failing",
    "no effect": "with no effect",
    "no verdict": "with no verdict",
}


def counts(findings: Iterable[Finding]) -> dict[str, int]:
    found = Counter(finding.verdict for finding in findings)
    return {verdict: found[verdict] for verdict in VERDICTS}


def summary(results: Results, contest: Contest, findings: Sequence[Finding]) -> str:
    """A paper's main result, on what it was found, and how its claims fared."""
    paper, entries = PAPERS[contest.table.group], {entry.key: entry for entry in contest.entries}
    best, values = min(contest.entries, key=lambda entry: entry.cell.mean or 0), []
    for _, label, cell in (entries[k] for k in ("source", paper.name, best.key) if k in entries):
        theirs = f" (published: {cell.published.mean:.1f})" if cell.published else ""
        values.append(f"{cell.mean:.1f} % for {quoted(label)}{theirs}")
    said = [contest.account(results).briefly(), f"The error is {listing(values)}."]
    if contest.entries[0].cell.published:
        there, need = published.reference(), contest.needs[0]
        network = there.model_spec(need).label
        data = there.target_spec(need).label
        said.append(f"The published errors are for {network} on {data}.")
    if findings:
        tally = (f"{n} {_TALLY.get(v, v)}" for v, n in counts(findings).items() if n)
        said.append(f"Of its {len(findings)} claims, we count {listing(tally)}.")
    title = paper.title if paper.claims else contest.table.title
    return f"**{escape(title)}.** {escape(' '.join(said))}"


def overview(results: Results, findings: Iterable[Finding]) -> str:
    """A row for each claim that was run, with the check that decides it."""
    rows = []
    for finding in findings:
        if finding.weakest:
            check, gain = finding.weakest
            account = Account(results, check.better)
            on = [account.subject()[0], account.streams().partition(", ")[0], check.label]
            held = sum(each.verdict == "holds" for _, each in finding.ran)
            checks = f"{held} of {len(finding.ran)}".replace(" ", "\u00a0")
            if absent := len(finding.gains) - len(finding.ran):
                checks += f"; {absent} not run"
            claim, where = _linked(results, finding), escape(", ".join(filter(None, on)))
            rows.append([claim, _verdict(finding.verdict), *_numbers(gain), checks, where])
        elif finding.pending:
            blank = [""] * (len(_NUMBERS) + 2)
            rows.append([escape(finding.claim.statement), _verdict("pending"), *blank])
    headings = ["Claim", "Verdict", *_NUMBERS, "Checks that hold", "Decided on"]
    return table(headings, "llrrrrrrl", rows) if rows else ""


def sentence(results: Results, finding: Finding) -> str:
    claim = finding.claim
    assert finding.weakest
    check, gain = finding.weakest
    mean, interval, won, *_ = _numbers(gain)
    which = f"In the weakest of {len(finding.ran)} checks, the" if len(finding.ran) > 1 else "The"
    return (
        f"“{claim.statement}”: {_verdict(finding.verdict)}. {which} gain is {mean} points (95 % "
        f"interval {interval}), with {won} streams won, for {_what(results, check)}."
    )


def narrow(findings: Sequence[Finding]) -> Iterator[str]:
    """How many verdicts no second corruption or target backs."""
    ran = [finding for finding in findings if finding.ran]
    if few := sum(all(gain.streams == 1 for _, gain in finding.ran) for finding in ran):
        yield (
            f"Each check has a single corruption or target in {few} of the {len(ran)} verdicts. "
            "Those may not carry over to other shifts."
        )


def carried(results: Results, findings: Iterable[Finding]) -> Iterator[str]:
    """The claims whose gain comes largely from one corruption."""
    said = []
    for finding in findings:
        if finding.weakest and finding.verdict == "holds":
            check, _ = finding.weakest
            if len(check.better) == 1 and (one := carrier(results, *check.better, *check.worse)):
                said.append(f"{one} of the gain behind “{finding.claim.statement}”")
    if said:
        yield f"One corruption can carry a gain: {'; '.join(said)}."


def reversals(results: Results, findings: Sequence[Finding], other: RenderedTable) -> Iterator[str]:
    """Where `other`, one of our own tables, has a method behind a rival that its paper beats."""
    checks = (f.claim.checks[0] for f in findings if "_beats_" in f.claim.name)
    pairs = [(check.better[0].method, check.worse[0].method) for check in checks]
    order = [id(cell) for cell in other.grid.cells]
    for where, rivals in rankings(results.study, other.grid).items():
        rows: dict[str, Rival] = {}
        for rival in sorted(rivals, key=lambda rival: order.index(id(rival.cell))):
            rows.setdefault(rival.cell.need.method, rival)  # its first row is the published method
        ahead = defaultdict(list)
        for ours, its in ((rows[a], rows[b]) for a, b in pairs if a in rows and b in rows):
            if ours.error > its.error + NEGLIGIBLE:
                ahead[f"{ours.name} ({ours.error:.1f} %)"].append(f"{its.name} ({its.error:.1f})")
        if ahead:
            place = link(number(other.grid.table), other.page) + (where and f", “{escape(where)}”")
            said = "; ".join(f"{ours} is behind {listing(each)}" for ours, each in ahead.items())
            yield f"Against the claims, in our {place}: {escape(said)}."


def details(results: Results, findings: Iterable[Finding], paper: str) -> str:
    """A page with every check of one paper's claims."""
    rows = []
    for finding in findings:
        statement, absent = _linked(results, finding), len(finding.gains) - len(finding.ran)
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
