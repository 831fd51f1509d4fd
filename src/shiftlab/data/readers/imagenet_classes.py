"""ImageNet's class order and RobustBench's subset. Both lists are RobustBench's: see `lists/`."""

from pathlib import Path

_LISTS = Path(__file__).with_name("lists")


def _read_list(name: str) -> tuple[str, ...]:
    text = (_LISTS / name).read_text(encoding="ascii")
    return tuple(text.split())


WNIDS = _read_list("imagenet_wnids.txt")  # the WordNet id of every class number


def robustbench_files() -> tuple[str, ...]:
    """RobustBench's 5,000 validation images, as `<wnid>/<file name>`, in its own order."""
    return _read_list("imagenet_robustbench_5000.txt")
