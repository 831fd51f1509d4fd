"""The parts of the pipeline that no tuning of it removes, each as a program to time.

`python -m benchmarks.floors work` runs one in the study's folder.
"""

import sys
from pathlib import Path

BARE_NOTEBOOK = """\
# %% tags=["parameters"]
import pandas as pd

pd.Series([0, 1]).plot()
"""


def work() -> None:
    """All that a cold `dvc repro` computes and draws, without DVC, kernels or repeated imports."""
    from shiftlab.report.build import write_report
    from shiftlab.report.results import Results
    from shiftlab.study.study import Study
    from tests import studies

    study = Study.load()
    studies.everything(study)
    write_report(Results.load(study))


def notebook() -> None:
    """A notebook that draws one line."""
    from shiftlab.stages.notebook import execute

    source = Path("bare.py")
    source.write_text(BARE_NOTEBOOK, encoding="utf-8")
    execute(source, Path("bare.ipynb"), {})


if __name__ == "__main__":
    {"work": work, "notebook": notebook}[sys.argv[1]]()
