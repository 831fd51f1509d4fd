"""Test-time adaptation: a trained image classifier adapts, without labels, to a shifted stream.

stats = shiftlab.source_stats(model, batches)
adapted = shiftlab.adapt(model, "cfa", stats=stats)
logits = adapted(images)
adapted.reset()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shiftlab.errors import ShiftlabError

if TYPE_CHECKING:
    from shiftlab.handles import open_study
    from shiftlab.methods import adapt
    from shiftlab.methods.core.method import Batch, GradientMethod, Method
    from shiftlab.methods.core.moments import SourceStats
    from shiftlab.methods.core.stats import source_stats
    from shiftlab.report.frame import load_runs

__version__ = "0.4.0"
__all__ = [
    "Batch",
    "GradientMethod",
    "Method",
    "ShiftlabError",
    "SourceStats",
    "adapt",
    "load_runs",
    "open_study",
    "source_stats",
]

# Imported on first use, so that the command line starts without torch.
_HOMES = {
    "adapt": "methods",
    "load_runs": "report.frame",
    "open_study": "handles",
    "Batch": "methods.core.method",
    "Method": "methods.core.method",
    "GradientMethod": "methods.core.method",
    "SourceStats": "methods.core.moments",
    "source_stats": "methods.core.stats",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shiftlab' has no attribute '{name}'")
    return getattr(import_module(f"shiftlab.{_HOMES[name]}"), name)
