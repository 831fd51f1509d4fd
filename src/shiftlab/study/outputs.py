"""A scale's output files carry their keys, so the store can be filled from them again."""

from collections.abc import Iterator
from pathlib import Path

from shiftlab import tensorfile
from shiftlab.store import rows
from shiftlab.store.entries import Key, Store
from shiftlab.study.layout import Layout


def absorb(layout: Layout) -> None:
    """File what `dvc pull` brought. It must come first: DVC deletes a stage's outputs to run it."""
    store = Store(layout.store)
    for path in _entries(layout):
        store.absorb(path)
    for path in _results(layout):
        rows.absorb(path, layout.costs(path.stem), store)


def keys(layout: Layout) -> Iterator[Key]:
    for header in map(tensorfile.peek, _entries(layout)):
        if key := Key.stamped(header.get("format", ""), header.get("stamp")):
            yield key
    for path in _results(layout):
        yield from rows.keys(path).values()


def _entries(layout: Layout) -> list[Path]:
    return sorted(layout.outputs.glob("**/[!.]*.safetensors"))


def _results(layout: Layout) -> list[Path]:
    return sorted(layout.results("any").parent.glob("[!.]*.parquet"))
