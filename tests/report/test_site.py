"""The real report in a fresh clone: its notebooks run, and its pages fit a phone and a desk."""

import json
import os
import shutil
import subprocess

import pytest
from bs4 import BeautifulSoup

from shiftlab.stages.runner import finish_report
from shiftlab.study.study import Study
from tests.report.site import faults, page
from tests.studies import REPOSITORY

pytestmark = pytest.mark.slow

# For each page: how far it overflows, and how far its tables' first cells move when scrolled.
HARNESS = """<pre id="found"></pre><script>
async function measure(page) {
  const frame = document.createElement("iframe");
  frame.style = "border: 0; width: WIDTHpx; height: 800px";
  frame.src = page;
  await new Promise(loaded => { frame.onload = loaded; document.body.append(frame) });
  const root = frame.contentDocument.documentElement;
  let moved = 0;
  for (const table of root.querySelectorAll("table")) {
    const left = () => table.querySelector("th").getBoundingClientRect().left;
    const before = left();
    table.scrollLeft = 10000;
    moved = Math.max(moved, Math.round(before - left()));
  }
  const found = [root.scrollWidth - root.clientWidth, moved];
  frame.remove();
  return found;
}
(async () => {
  const found = {};
  for (const page of PAGES) found[page] = await measure(page);
  document.getElementById("found").textContent = JSON.stringify(found);
})();
</script>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Finish the report in a clone that has no store, no outputs and no downloads."""
    root = tmp_path_factory.mktemp("clone")
    shutil.copy(REPOSITORY / "params.yaml", root)
    for folder in ("results", "notebooks", "reports", "docs"):
        shutil.copytree(REPOSITORY / folder, root / folder)
    shutil.rmtree(root / "reports/real/notebooks/report")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        finish_report(Study.load(root, "real"))
    return root / "reports/real"


def test_each_report_notebook_runs_and_every_figure_opens_at_full_size(report):
    names = sorted(path.stem for path in report.glob("notebooks/report/*.ipynb"))
    assert names == ["cfa", "later", "nhl"]
    assert faults(report) == []
    pictures = [picture for path in report.glob("html/*.html") for picture in page(path)("img")]
    assert pictures
    assert all(picture.parent.get("href") == picture["src"] for picture in pictures)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_runs_off_a_page_and_a_first_column_stays_in_view(report, width, tmp_path):
    pages = sorted(path.as_uri() for path in report.glob("html/*.html"))
    harness = tmp_path / "harness.html"
    harness.write_text(HARNESS.replace("WIDTH", str(width)).replace("PAGES", json.dumps(pages)))
    options = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
        "--allow-file-access-from-files",
        "--virtual-time-budget=600000",
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),  # it refuses root otherwise
    ]
    command = ["chromium", *options, "--dump-dom", harness.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    measured = json.loads(BeautifulSoup(dom, "html.parser").find(id="found").text)
    assert measured == {address: [0, 0] for address in pages}
