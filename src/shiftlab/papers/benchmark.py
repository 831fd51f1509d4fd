"""Every method in the setting of github.com/mariodoebler/test-time-adaptation, on CIFAR-10."""

from dataclasses import replace
from typing import Any

from shiftlab.papers.declare import Figure, Need, Paper
from shiftlab.papers.table import METHOD, About, Column, Table, column, row

BATCH = 200
ADAM: dict[str, Any] = {"optimizer": "adam", "lr": 1e-3, "clip": None, "modulate": "norms"}
# Each method's batch size and settings for CIFAR-10: its authors', or else that benchmark's.
CIFAR: dict[str, tuple[int, dict[str, Any]]] = {
    "source": (BATCH, {}),
    "norm": (BATCH, {}),
    "early_norm": (BATCH, {}),
    "dua": (BATCH, {}),
    "tent": (BATCH, ADAM),
    **dict.fromkeys(["t3a", "pl", "shot_im", "tfa", "cfa_f", "cfa_c", "cfa"], (64, {})),
    "nhl": (128, {}),
    "eata": (BATCH, ADAM | {"fisher_weight": 1, "similarity": 0.4}),
    "rdumb": (BATCH, ADAM),
    "sar": (BATCH, {"lr": 1e-3}),
    "deyo": (BATCH, ADAM),
    "roid": (BATCH, ADAM),
    "cmf": (BATCH, ADAM),
    "cotta": (
        BATCH,
        ADAM | {"modulate": "all", "confidence": 0.92, "restore_rate": 0.01, "symmetric": False},
    ),
    "rotta": (BATCH, {}),
    "lame": (BATCH, {}),
    "neo": (64, {"stats_momentum": 0.1}),  # its continual variant
    # These three have none for CIFAR, and take those of their authors' ResNets.
    "come": (64, {}),
    "zerosiam": (64, {"lr": 0.0025, "projector_lr": 0.025}),
    "spa": (64, {"lr": 0.0025, "projector_lr": 0.025, "mask_ratio": 0.1, "noise_ratio": 0.1}),
    "memo": (BATCH, {"lr": 0.005, "copies": 32}),
}
STREAMS: dict[str, Any] = {
    "Continual": "continual",
    "Mixed": "mixed",
    "Sorted by class": "mixed+sorted",
}


def sorted_row(method: str) -> Need:
    """The unadapted model errs alike in any order, so it shares the runs of `generated_01`."""
    order: Any = "shuffled" if method == "source" else "continual+sorted"
    settings = CIFAR[method][1]
    return Need(
        "benchmark_01", "resnet26_gn", "cifar10_c", method, settings, batch_size=BATCH, order=order
    )


def entry(method: str, order: Any = "continual", experiment: str = "") -> Need:
    """The continual stream is an experiment of its own, so that a scale can thin the others alone.
    Source and MEMO treat each image alone, so one order stands for all."""
    size, settings = CIFAR[method]
    experiment = experiment or ("benchmark_continual" if order == "continual" else "benchmark_02")
    order = "continual" if method in ("source", "memo") else order
    return Need(experiment, "resnet26", "cifar10_c", method, settings, batch_size=size, order=order)


def protocol(method: str, **stream: Any) -> Need:
    """Batches of 64, as the protocols' authors use. RDumb then resets once every 64,000 images."""
    return replace(entry(method, experiment="benchmark_protocols"), batch_size=64, **stream)


_PROBED = "source norm t3a neo tent come eata rdumb sar deyo roid zerosiam cfa".split()  # noqa: SIM905
_FORGETTING, _DEADLINE = {"forgetting": True}, {"deadline": 1.0}
# MEMO is costly enough to be thinned by itself, so it is ranked against Source alone.
_RANKED = [method for method in CIFAR if method != "memo"]
_ROWS = [row(METHOD, About("batch_size"), method=method) for method in _RANKED] + [
    row(label, About("batch_size"), block="memo", method=method, experiment="benchmark_memo")
    for method, label in (("source", About("method", "{}, on MEMO's images")), ("memo", METHOD))
]

PAPER = Paper(
    name="benchmark",
    short="Benchmark",
    title="All methods on CIFAR-10",
    source="the benchmark of github.com/mariodoebler/test-time-adaptation",
    items=(
        Table(
            name="benchmark_01",
            title="The class-sorted continual stream",
            make=sorted_row,
            headings=("Method",),
            rows=[
                row(METHOD, method=m) for m in ("source", "tent", "eata", "rotta", "lame", "roid")
            ],
            columns=[column("Mean")],
            note="All norms adapt, by Adam at 0.001 and without clipping.",
        ),
        Table(
            name="benchmark_02",
            title="Leaderboard",
            make=entry,
            headings=("Method", "Batch"),
            rows=_ROWS,
            columns=[
                *(column(label, order=order) for label, order in STREAMS.items()),
                Column("Seconds for 1,000 images", measure="pace", part=True),
                Column("Memory (MB)", measure="memory_mb", part=True),
            ],
            note=(
                "Each method has its authors' settings for CIFAR-10, or else those of "
                "github.com/mariodoebler/test-time-adaptation; SPA, COME and ZeroSiam have "
                "those for their ResNets, and NEO its continual variant's. "
                "Nothing is reset. The sorted stream pools the corruptions. Source and MEMO treat "
                "each image alone, and run once. Costs are those of the continual stream. "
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
        Figure(
            name="benchmark_fig1",
            title="The leaderboard",
            series={
                (s, method): entry(method, order)
                for s, order in STREAMS.items()
                for method in _RANKED
            },
        ),
        Figure(
            name="benchmark_fig2",
            title="Recurring shifts",
            drawing="own_rounds",
            series={
                (method,): protocol(method, rounds=5)
                for method in ("source", "tent", "eata", "roid", "rdumb", "zerosiam")
            },
        ),
    ),
    headline=(("benchmark_01", "cifar10_c"),),
    seeds=5,
    notebook=False,
)
