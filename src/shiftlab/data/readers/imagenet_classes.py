"""ImageNet's class order and RobustBench's subset. Both lists are RobustBench's: see `lists/`."""

from pathlib import Path


def _lines(name: str) -> tuple[str, ...]:
    return tuple((Path(__file__).with_name("lists") / name).read_text(encoding="ascii").split())


WNIDS = _lines("imagenet_wnids.txt")  # the WordNet id of every class number


def robustbench_files() -> tuple[str, ...]:
    """RobustBench's 5,000 validation images, as `<wnid>/<file name>`, in its own order."""
    return _lines("imagenet_robustbench_5000.txt")
