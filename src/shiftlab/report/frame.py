"""A study's runs as a data frame, for a user's own notebook."""

import json
from pathlib import Path

import pandas as pd

from shiftlab.report.results import Results
from shiftlab.store import table
from shiftlab.study.study import Study


def load_runs(
    folder: str | Path = ".", scale: str | None = None, arrays: bool = False
) -> pd.DataFrame:
    """One row for each run of the study in `folder`, indexed by its id.

    Each setting has a column `setting.<name>`, and `held_out` marks the runs that only chose a
    sweep's setting. `arrays` adds each run's curve, predictions, confidences and labels. Where a
    scale has not run on this machine, its report's own copy of the results is read.
    """
    study = Study.load(Path(folder).expanduser(), scale)
    kept = study.scale.keep_results and not study.layout.results("any").parent.is_dir()
    results = Results.load(study, kept=kept)
    frame = results.frame
    settings = pd.DataFrame(map(json.loads, frame["settings"]), frame.index).add_prefix("setting.")
    frame = frame.assign(held_out=results.held_out()).join(settings)
    return results.with_arrays(frame, table.BULKY) if arrays else frame
