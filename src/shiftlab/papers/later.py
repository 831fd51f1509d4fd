"""Beyond the papers: their methods beside later ones, on one checkpoint and on harder streams."""

from functools import partial
from itertools import product
from typing import Any

from shiftlab.papers.declare import Figure, Need, Paper, Times
from shiftlab.papers.nhl import NO_STEP
from shiftlab.papers.table import METHOD, Column, Row, Table, column, row

_ANY_MODEL = ("source", "t3a", "tent", "pl", "shot_im", "tfa", "cfa", "eata", "sar", "deyo", "roid")
METHODS = {"later_vit": _ANY_MODEL, "later_cnn": (*_ANY_MODEL, "norm", "dua", "nhl")}
_FAMILIES = {"later_vit": "a transformer", "later_cnn": "a convolutional network"}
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
    _, arrival = STREAMS[stream]
    share = arrival.get("batch_size", _BATCH) / _BATCH
    if share < 1 and method == "roid":  # it steps once for each window, so its rate stays
        settings = {"window": _BATCH} | settings
    factor = share
    if model == "later_vit" and method in _FASTER_ON_VIT:
        factor *= 4
    if factor != 1 and method in _SGD:
        settings = {"lr": Times(factor)} | settings
    experiment = "later_small" if share < 1 else "later_streams"
    return Need("later", experiment, model, "later_data", method, settings, **arrival)


def _rows(model: str) -> list[Row]:
    rows = [row(METHOD, method=method) for method in METHODS[model]]
    if "nhl" in METHODS[model]:
        rows.append(row(NO_STEP, method="nhl", hebbian_lr=0))
    return rows


def _errors(name: str, model: str, more_notes: str = "") -> Table:
    return Table(
        name=name,
        title=f"All methods on all streams: {_FAMILIES[model]}",
        make=partial(need, model=model),
        headings=("Method",),
        rows=_rows(model),
        columns=[column(label, stream=stream) for stream, (label, _) in STREAMS.items()],
        note=(
            "Continual, mixed and Dirichlet streams join the corruptions and never reset. With "
            "batches of B < 64, SGD rates are scaled by B/64, and ROID steps once every 64 images."
            f"{more_notes}"
        ),
    )


def _costs(name: str, model: str) -> Table:
    return Table(
        name=name,
        title=f"What each method costs and how often it steps: {_FAMILIES[model]}",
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


_DRAWN = {
    "Error by method and stream": list(STREAMS),
    "Error against time and memory": ["reset"],
    "Error along the continual stream": ["continual"],
}
TABLES = [
    _errors(
        "later_01",
        "later_vit",
        " EATA, SAR and DeYO use 4 times their default rate, as their authors do for a ViT.",
    ),
    _errors("later_02", "later_cnn"),
    _costs("later_03", "later_vit"),
    _costs("later_04", "later_cnn"),
]
FIGURES = [  # one for each network, so that either can be selected alone
    Figure(
        name=f"later_fig{number}",
        title=f"{title}: {_FAMILIES[model]}",
        series={
            (stream, method): need(method, model, stream)
            for stream, method in product(_DRAWN[title], METHODS[model])
        },
    )
    for number, (title, model) in enumerate(product(_DRAWN, METHODS), 1)
]

PAPER = Paper(
    name="later",
    short="Later methods,",
    title="Later methods and harder streams",
    source="the READMEs of github.com/mr-eggplant/FOA and github.com/mr-eggplant/SPA",
    items=(*TABLES, *FIGURES),
)
