"""Beyond the papers: their methods beside later ones, on one checkpoint and on harder streams."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from shiftlab.papers.declare import Figure, Need, Paper, Times
from shiftlab.papers.nhl import NO_STEP
from shiftlab.papers.table import METHOD, Column, Row, Table, column, row

_ANY_MODEL = ("source", "t3a", "tent", "pl", "shot_im", "tfa", "cfa", "eata", "sar", "deyo", "roid")
METHODS = {"later_vit": _ANY_MODEL, "later_cnn": (*_ANY_MODEL, "norm", "dua", "nhl")}
# name → its heading, and how it departs from one shuffled pass for each corruption
STREAMS: dict[str, tuple[str, dict[str, Any]]] = {
    "reset": ("Reset per corruption", {}),
    "continual": ("Continual", {"order": "continual"}),
    "mixed": ("Mixed", {"order": "mixed"}),
    "dirichlet": ("Dirichlet", {"order": "dirichlet", "concentration": 0.01}),
    "batch_4": ("Batch 4", {"batch_size": 4}),
    "batch_1": ("Batch 1", {"batch_size": 1}),
}
_BATCH = 64
_SGD = ("tent", "pl", "shot_im", "tfa", "cfa", "eata", "sar", "deyo")
# Their authors' code has a rate of 0.001 for a ViT, and 0.00025, the default, for a ResNet.
_FASTER_ON_VIT = ("eata", "sar", "deyo")


def need(method: str, model: str = "later_vit", stream: str = "reset", **settings: Any) -> Need:
    """A method on one of `STREAMS`."""
    arrival = STREAMS[stream][1]
    share = arrival.get("batch_size", _BATCH) / _BATCH
    if share < 1 and method == "roid":  # it steps once for each window, so its rate stays
        settings = {"window": _BATCH} | settings
    factor = share * (4 if model == "later_vit" and method in _FASTER_ON_VIT else 1)
    if factor != 1 and method in _SGD:
        settings = {"lr": Times(factor)} | settings
    experiment = "later_small" if share < 1 else "later_streams"
    return Need(experiment, model, "later_data", method, settings, **arrival)


def _rows(model: str) -> list[Row]:
    rows = [row(METHOD, method=method) for method in METHODS[model]]
    if "nhl" in METHODS[model]:
        rows.append(row(NO_STEP, method="nhl", hebbian_lr=0))
    return rows


def _errors(name: str, model: str, family: str) -> Table:
    return Table(
        name=name,
        title=f"All methods on all streams: {family}",
        make=partial(need, model=model),
        headings=("Method",),
        rows=_rows(model),
        columns=[column(label, stream=stream) for stream, (label, _) in STREAMS.items()],
        note=(
            "Continual, mixed and Dirichlet streams join the corruptions and never reset. With "
            "batches of B < 64, SGD rates are scaled by B/64, and ROID steps once every 64 images."
            + " EATA, SAR and DeYO use 4 times their default rate, as their authors do for a ViT."
            * (model == "later_vit")
        ),
    )


def _costs(name: str, model: str, family: str) -> Table:
    return Table(
        name=name,
        title=f"What each method costs and how often it steps: {family}",
        make=partial(need, model=model),
        headings=("Method",),
        rows=_rows(model),
        columns=[
            Column("Seconds", measure="seconds"),
            Column("Memory (MB)", measure="memory_mb", part=True),
            Column("Batches that stepped (%)", measure="stepped", part=True),
            Column("Filters and counts", measure="filters", part=True),
        ],
        best=None,
        decimals=2,
    )


TABLES = (
    _errors("later_01", "later_vit", "a transformer"),
    _errors("later_02", "later_cnn", "a convolutional network"),
    _costs("later_03", "later_vit", "a transformer"),
    _costs("later_04", "later_cnn", "a convolutional network"),
)


def _figures(number: int, title: str, streams: Iterable[str]) -> list[Figure]:
    """One figure for each of the two networks, so that either can be selected alone."""
    families = {"later_vit": "a transformer", "later_cnn": "a convolutional network"}
    return [
        Figure(
            name=f"later_fig{number + offset}",
            title=f"{title}: {family}",
            series={
                (stream, method): need(method, model, stream)
                for stream in streams
                for method in METHODS[model]
            },
        )
        for offset, (model, family) in enumerate(families.items())
    ]


FIGURES = (
    *_figures(1, "Error by method and stream", STREAMS),
    *_figures(3, "Error against time and memory", ["reset"]),
    *_figures(5, "Error along the continual stream", ["continual"]),
)

PAPER = Paper(
    name="later",
    short="Later methods,",
    title="Later methods and harder streams",
    source="the READMEs of github.com/mr-eggplant/FOA and github.com/mr-eggplant/SPA",
    items=(*TABLES, *FIGURES),
)
