"""Each paper as one object: its tables, figures and claims, and the runs that they need."""

from shiftlab.papers import benchmark, cfa, generated, later, nhl

PAPERS = {
    paper.name: paper
    for paper in (cfa.PAPER, nhl.PAPER, generated.PAPER, later.PAPER, benchmark.PAPER)
}
ITEMS = tuple(item for paper in PAPERS.values() for item in paper.items)
CLAIMS = tuple(claim for paper in PAPERS.values() for claim in paper.claims)


def notebook_of(group: str) -> str:
    """A group with no report notebook of its own is told with the later methods."""
    return group if PAPERS[group].notebook else "later"
