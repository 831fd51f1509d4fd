"""The manual is current, short, and leads nowhere that is missing."""

import re

from docs import generate
from tests.studies import REPOSITORY

CURE = "run `python -m docs.generate`"
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def test_the_reference_is_what_the_code_says():
    assert generate.PAGE.read_text(encoding="utf-8") == generate.page(), CURE


def test_the_findings_have_todays_numbers_and_each_statement_still_holds():
    """A sentence's `require` in docs/templates raises once the results contradict it."""
    assert generate.FINDINGS.read_text(encoding="utf-8") == generate.findings(), CURE
    assert generate.README.read_text(encoding="utf-8") == generate.readme(), CURE


def test_the_manual_and_the_findings_are_short():
    def words(page):
        return len(re.findall(r"\S*\w\S*", page.read_text(encoding="utf-8")))

    assert words(generate.FINDINGS) <= 1200
    assert sum(map(words, PAGES)) < 15_000


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            text = target.read_text("utf-8") if anchor and target.is_file() else ""
            headings = re.findall(r"^#+ (.*)", text, re.M)
            anchors = {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
