"""The stage of a method that no table needs. It imports little, since there are many of these."""

import os
import shutil

from shiftlab.files import keep_folder, write_json
from shiftlab.stages import notebook
from shiftlab.store import table
from shiftlab.study.layout import Layout


def is_known_to_be_idle(layout: Layout, method: str) -> bool:
    """Whether DVC runs the stage on the empty manifest that `download` leaves for such a method."""
    manifest = layout.method_manifest(method)
    return "DVC_STAGE" in os.environ and manifest.is_file() and manifest.read_bytes() == b"{}\n"


def write_outputs(layout: Layout, method: str) -> None:
    write_json(layout.method_manifest(method), {})
    table.write(layout.results(method), [], table.RESULTS)
    table.write(layout.costs(method), [], table.COSTS)
    entries = layout.entries(f"adapt_{method}")
    shutil.rmtree(entries, ignore_errors=True)
    keep_folder(entries)
    notebook.note(layout.page(f"adapt_{method}"), f"No selected table needs `{method}`.")
