"""What `dvc repro` costs around the work, in a small study, against the import of torch."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, duration, once
from tests import studies


def loop() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        project = studies.Project(Path(folder, "study"), studies.params())

        def repro() -> float:
            return once(lambda: project.run("dvc", "repro"))

        repro()
        torch = min(
            once(lambda: project.run(sys.executable, "-c", "import torch")) for _ in range(3)
        )
        edits = {
            "nothing": (None, None),
            "a title": (("comparisons.mini.title", "Another"), 8),
            "PL's rate": (("methods.pl.lr", 0.002), None),
        }
        for what, (edit, target) in edits.items():
            if edit:
                studies.edit(project.root, *edit)
            ratio = (seconds := repro()) / torch
            goal = (f"≤ {target}×", "yes" if ratio <= target else "no") if target else ("", "")
            baseline = f"{duration(torch)} (import torch)"
            yield Row(
                f"`dvc repro` after editing {what}",
                baseline,
                duration(seconds),
                f"{ratio:.1f}×",
                *goal,
            )
