"""Beyond the papers: CFA beside later methods on a ViT, and every method in the setting of
github.com/mariodoebler/test-time-adaptation on CIFAR-10."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from shiftlab.engine.streams import Order
from shiftlab.papers.declare import Figure, Need, Paper
from shiftlab.papers.table import METHOD, About, Column, Table, by_corruption, column, row


class SetUp(NamedTuple):
    batch_size: int
    settings: Mapping[str, Any] = {}


ADAM: dict[str, Any] = {"optimizer": "adam", "lr": 1e-3, "clip": None, "modulate": "norms"}
_COTTA = {"modulate": "all", "confidence": 0.92, "restore_rate": 0.01, "symmetric": False}
_PROJECTOR = {"lr": 0.0025, "projector_lr": 0.025}
# Each method as its authors run it on CIFAR-10, or else as that benchmark does.
CIFAR = {
    "source": SetUp(200),
    "norm": SetUp(200),
    "early_norm": SetUp(200),
    "dua": SetUp(200),
    "tent": SetUp(200, ADAM),
    "t3a": SetUp(64),
    "pl": SetUp(64),
    "shot_im": SetUp(64),
    "tfa": SetUp(64),
    "cfa_f": SetUp(64),
    "cfa_c": SetUp(64),
    "cfa": SetUp(64),
    "nhl": SetUp(128),
    "eata": SetUp(200, ADAM | {"fisher_weight": 1, "similarity": 0.4}),
    "rdumb": SetUp(200, ADAM),
    "sar": SetUp(200, {"lr": 1e-3}),
    "deyo": SetUp(200, ADAM),
    "roid": SetUp(200, ADAM),
    "cmf": SetUp(200, ADAM),
    "cotta": SetUp(200, ADAM | _COTTA),
    "rotta": SetUp(200),
    "lame": SetUp(200),
    "neo": SetUp(64, {"stats_momentum": 0.1}),  # its continual variant
    # These three have no settings for CIFAR, and take those of their authors' ResNets.
    "come": SetUp(64),
    "zerosiam": SetUp(64, _PROJECTOR),
    "spa": SetUp(64, _PROJECTOR | {"mask_ratio": 0.1, "noise_ratio": 0.1}),
    "memo": SetUp(200, {"lr": 0.005, "copies": 32}),
}
# How each method's authors depart from its defaults for ViT-B/16, in batches of 64.
VIT: dict[str, Mapping[str, Any]] = {
    "source": {},
    "cfa": {},
    "neo": {},
    "eata": {"lr": 1e-3},
    "sar": {"lr": 1e-3},
    "deyo": {"lr": 1e-3},
    "roid": {},
    "come": {"lr": 1e-3},
    "zerosiam": {},
    "spa": {},
}
STREAMS: dict[str, Order] = {
    "Continual": "continual",
    "Mixed": "mixed",
    "Sorted by class": "mixed+sorted",
}


def on_the_vit(method: str, corruptions: tuple[str, ...] | None = None) -> Need:
    model = "vit_b16_cifar100"
    return Need("benchmark", "benchmark_04", model, "cifar100_c", method, VIT[method], corruptions)


def on_cifar(experiment: str, method: str, order: Order, model: str = "resnet26") -> Need:
    batch_size, settings = CIFAR[method]
    need = Need("benchmark", experiment, model, "cifar10_c", method, settings)
    return replace(need, batch_size=batch_size, order=order)


def sorted_row(method: str) -> Need:
    """The unadapted model errs alike in any order, so it shares the runs of `generated_01`."""
    order: Order = "shuffled" if method == "source" else "continual+sorted"
    return on_cifar("benchmark_01", method, order, "resnet26_gn")


def entry(method: str, order: Order = "continual", experiment: str = "") -> Need:
    """A cell of the leaderboard. The continual stream is an experiment of its own, so that a scale
    can thin the others alone."""
    if not experiment:
        experiment = "benchmark_continual" if order == "continual" else "benchmark_02"
    if method in ("source", "memo"):  # they treat each image alone, so one order stands for all
        order = "continual"
    return on_cifar(experiment, method, order)


def protocol(method: str, experiment: str = "benchmark_protocols", **stream: Any) -> Need:
    """Batches of 64, as the protocols' authors use. RDumb then resets once every 64,000 images."""
    return replace(on_cifar(experiment, method, "continual"), batch_size=64, **stream)


_SORTED = ("source", "tent", "eata", "rotta", "lame", "roid")
_PROBED = (
    *("source", "norm", "t3a", "neo", "tent", "come", "eata"),
    *("rdumb", "sar", "deyo", "roid", "zerosiam", "cfa"),
)
_RECURRING = ("source", "tent", "eata", "roid", "rdumb", "zerosiam")
# MEMO is costly enough to be thinned by itself, so it is ranked against Source alone.
_RANKED = [method for method in CIFAR if method != "memo"]
_FORGETTING = {"forgetting": True}
_DEADLINE = {"deadline": 1.0}
_BATCH = About("batch_size")
_MEMO = {"block": "memo", "experiment": "benchmark_memo"}

TABLES = (
    Table(
        name="benchmark_01",
        title="The class-sorted continual stream",
        make=sorted_row,
        headings=("Method",),
        rows=[row(METHOD, method=method) for method in _SORTED],
        columns=[column("Mean")],
        note="All norms adapt, by Adam at 0.001 and without clipping.",
    ),
    Table(
        name="benchmark_02",
        title="Leaderboard",
        make=entry,
        headings=("Method", "Batch"),
        rows=[
            *(row(METHOD, _BATCH, method=method) for method in _RANKED),
            row(About("method", "{}, on MEMO's images"), _BATCH, method="source", **_MEMO),
            row(METHOD, _BATCH, method="memo", **_MEMO),
        ],
        columns=[
            *(column(label, order=order) for label, order in STREAMS.items()),
            Column("GFLOPs", measure="flops", part=True),
        ],
        note=(
            "Each method has its authors' settings for CIFAR-10, or else those of "
            "github.com/mariodoebler/test-time-adaptation; SPA, COME and ZeroSiam have "
            "those for their ResNets, and NEO its continual variant's. "
            "Nothing is reset. The sorted stream pools the corruptions. Source and MEMO treat "
            "each image alone, and run once. RDumb's first reset, after 1,000 batches, comes too "
            "late for these streams. Costs are those of the continual stream. "
            "FOA needs a ViT, TTT a rotation branch, and the oracle labels, so they are absent."
        ),
    ),
    Table(
        name="benchmark_03",
        title="Forgetting, and a deadline",
        make=protocol,
        headings=("Method",),
        rows=[row(METHOD, method=method) for method in _PROBED],
        columns=[
            Column("Error", _FORGETTING),
            Column("Clean error", _FORGETTING, "clean_error", part=True),
            Column("Forgetting", _FORGETTING, "forgetting", part=True),
            Column("GFLOPs", _FORGETTING, "flops", part=True),
            Column("Error with the deadline", _DEADLINE),
            Column("Adapted (%)", _DEADLINE, "served", part=True),
        ],
        note="Each method has the leaderboard's settings.",
    ),
    Table(
        name="benchmark_04",
        title="CFA beside eight later methods, and what each costs",
        make=on_the_vit,
        headings=("Method",),
        rows=[row(METHOD, method=method) for method in VIT],
        columns=[
            column("Error"),
            Column("Forward passes", measure="forwards", part=True),
            Column("Backward passes", measure="backwards", part=True),
            Column("GFLOPs", measure="flops", part=True),
        ],
        note="Each method has its authors' settings for ViT-B/16, and none was tuned here.",
    ),
    Table(
        name="benchmark_05",
        title="CFA beside eight later methods, by corruption",
        make=on_the_vit,
        headings=("Method",),
        rows=[row(METHOD, method=method) for method in VIT],
        columns=by_corruption(),
    ),
)

FIGURES = (
    Figure(
        name="benchmark_fig1",
        title="The leaderboard",
        series={
            (stream, method): entry(method, order)
            for stream, order in STREAMS.items()
            for method in _RANKED
        },
    ),
    Figure(
        name="benchmark_fig2",
        title="Recurring shifts",
        drawing="own_rounds",
        series={(method,): protocol(method, "benchmark_rounds", rounds=5) for method in _RECURRING},
    ),
)

PAPER = Paper(
    name="benchmark",
    short="Benchmark",
    title="Later methods, and harder streams",
    source="the benchmark of github.com/mariodoebler/test-time-adaptation",
    items=(*TABLES, *FIGURES),
    headline=(("benchmark_04", "cifar100_c"), ("benchmark_01", "cifar10_c")),
    seeds=5,
    notebook=False,
)
