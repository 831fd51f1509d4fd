"""The NHL paper: Tang et al., CVPR 2023.

S is the supplement. M is the main paper, whose rows are assumed to mirror the supplement's.
"""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import product
from typing import Any

from shiftlab.papers.declare import Check, Claim, Figure, Need, Paper, Times, beats
from shiftlab.papers.table import (
    ABBREVIATIONS,
    METHOD,
    MODEL,
    TARGET,
    About,
    Column,
    Label,
    Table,
    by_corruption,
    column,
    in_words,
    row,
)

TENT = {"optimizer": "adam", "lr": 1e-3, "clip": None, "modulate": "norms"}
# target → model → the methods that the paper runs on it
LINEUPS: dict[str, dict[str, tuple[str, ...]]] = {
    "cifar10_c": {
        "resnet26": ("source", "ttt", "norm", "tent", "dua", "nhl"),
        "wrn28_10": ("source", "norm", "tent", "dua", "nhl"),
        "wrn40_2": ("source", "tent", "dua", "nhl"),
    },
    "cifar100_c": {"wrn40_2_cifar100": ("source", "norm", "tent", "dua", "nhl")},
    "imagenet_c_5000": {"resnet18": ("source", "ttt", "norm", "tent", "dua", "nhl")},
}
NO_STEP = About("method", "{}, no Hebbian step")
# Without its Hebbian step, NHL is Tent with NHL's layers and optimiser, scored after the update.
FAIR = "Tent, set up as NHL"
CHOSEN = (
    "NHL's layers were our best of five readings of its paper, on a ResNet-20 under speckle noise "
    "and Gaussian blur, which no table reports. Tent's were not chosen."
)
FAIR_NOTE = (
    f"“{FAIR}” is our row: NHL without its Hebbian step, so with NHL's layers and optimiser, and "
    f"scored after the update. {CHOSEN}"
)
DIGITS = ("mnist", "mnist_m", "usps")


def need(
    experiment: str,
    method: str,
    model: str = "resnet26",
    target: str = "cifar10_c",
    *,
    corruptions: tuple[str, ...] | None = None,
    severities: tuple[int, ...] = (5,),
    one_seed: bool = False,
    **settings: Any,
) -> Need:
    """The paper's standard experiment, but for what is named."""
    if method == "tent":
        settings = TENT | settings
    if method == "ttt" and model == "resnet18":  # 64 copies on ImageNet, against 32 on CIFAR
        settings = {"copies": Times(2)} | settings
    if method == "ttt":
        model = f"{model}_ttt"  # the same network, with a rotation branch
    return Need(
        "nhl",
        experiment,
        model,
        target,
        method,
        settings,
        corruptions,
        severities,
        batch_size=128,
        one_seed=one_seed,
    )


def _benchmark(name: str, title: str, target: str, severities: Sequence[int]) -> Table:
    """A table of the target's models and methods. Each model has one row more than in the paper."""
    lineup = LINEUPS[target]
    headings = ["Severity"] if len(severities) > 1 else []
    headings += ["Model", "Method"] if len(lineup) > 1 else ["Method"]
    rows = []
    for level, model in product(severities, lineup):
        entries: list[tuple[Label, dict]] = [(METHOD, {"method": m}) for m in lineup[model]]
        entries.append((FAIR, {"method": "nhl", "hebbian_lr": 0}))
        for label, choices in entries:
            labels: dict[str, Label] = {"Severity": str(level), "Model": MODEL, "Method": label}
            choices |= {"block": (level, model), "severities": (level,), "model": model}
            rows.append(row(*(labels[heading] for heading in headings), **choices))
    return Table(
        name=name,
        title=title,
        make=partial(need, name, target=target),
        headings=tuple(headings),
        rows=rows,
        columns=by_corruption(),
        note=FAIR_NOTE,
    )


_MILD = (4, 3, 2, 1)
_SET = About("modulate")

TABLES = (
    Table(
        name="nhl_s1",
        title="The corruptions and their abbreviations",
        headings=("Corruption", "Abbreviation"),
        rows=[row(in_words(name), short) for name, short in ABBREVIATIONS.items()],
    ),
    Table(
        name="nhl_s2",
        title="Running time",
        make=partial(need, "nhl_s2", corruptions=("gaussian_noise",)),
        headings=("Method",),
        rows=[row(METHOD, method=method) for method in ("tent", "dua", "ttt", "nhl")],
        columns=[Column("Seconds", measure="seconds")],
        decimals=2,
        note="DUA scores the stream once, after its last update.",
    ),
    Table(
        name="nhl_s3",
        title="The temperature of the Hebbian step",
        make=partial(need, "nhl_s3", "nhl", "resnet18", "imagenet_c_5000"),
        headings=("τ",),
        rows=[row(str(Fraction(1, n)), tau=1 / n) for n in (1, 2, 5, 10, 15, 20)],
        columns=[column("Error")],
        decimals=2,
    ),
    _benchmark("nhl_s4", "The first benchmark at the milder severities", "cifar10_c", _MILD),
    _benchmark("nhl_s5", "The second benchmark at the milder severities", "cifar100_c", _MILD),
    _benchmark("nhl_s6", "The third benchmark at the milder severities", "imagenet_c_5000", _MILD),
    _benchmark("nhl_m1", "The first benchmark at the highest severity", "cifar10_c", (5,)),
    _benchmark("nhl_m2", "The second benchmark at the highest severity", "cifar100_c", (5,)),
    _benchmark("nhl_m3", "The third benchmark at the highest severity", "imagenet_c_5000", (5,)),
    Table(
        name="nhl_m4",
        title="From one style of digits to another",
        make=partial(need, "nhl_m4", model="resnet26_svhn"),
        headings=("Method",),
        rows=[
            *(row(METHOD, method=method) for method in ("source", "norm", "tent", "nhl")),
            row(FAIR, method="nhl", hebbian_lr=0),
        ],
        columns=[column(TARGET, target=target) for target in DIGITS],
        note=FAIR_NOTE,
    ),
    Table(
        name="nhl_m5",
        title="Ablation of NHL",
        make=partial(need, "nhl_m5"),
        headings=("Method", "Adapted by entropy", "Hebbian step"),
        rows=[
            row(METHOD, "", "", method="source"),
            row(METHOD, "", "", method="norm"),
            row(METHOD, _SET, "yes", method="nhl", modulate="none"),
            row(METHOD, _SET, "no", method="nhl", modulate="stage1", hebbian_lr=0),
            row(METHOD, _SET, "yes", method="nhl", modulate="stage1"),
            row(METHOD, _SET, "no", method="nhl", hebbian_lr=0),
            row(METHOD, _SET, "yes", method="nhl"),
        ],
        columns=by_corruption(),
    ),
)

_first_layer = partial(need, "nhl_figs2", corruptions=("gaussian_noise",), one_seed=True)

FIGURES = (
    Figure(
        name="nhl_figs1",
        title="Predictions on digits of another style",
        shows_streams=True,
        series={
            (target, method): need("nhl_m4", method, "resnet26_svhn", target, one_seed=True)
            for target in DIGITS
            for method in ("norm", "tent", "nhl")
        },
    ),
    Figure(
        name="nhl_figs2",
        title="What the first convolution sees",
        shows_streams=True,
        series={
            ("Hebbian",): _first_layer("nhl", modulate="none"),
            ("Oracle",): _first_layer("oracle"),
        },
    ),
)

_ablated = partial(need, "nhl_m5")
# Each table of a benchmark, with its target and its severities.
_BENCHMARKS = {
    "nhl_m1": ("cifar10_c", (5,)),
    "nhl_m2": ("cifar100_c", (5,)),
    "nhl_m3": ("imagenet_c_5000", (5,)),
    "nhl_s4": ("cifar10_c", _MILD),
    "nhl_s5": ("cifar100_c", _MILD),
    "nhl_s6": ("imagenet_c_5000", _MILD),
}


def _benchmarks_with(method: str) -> Iterator[Callable[..., Need]]:
    """For each table and network of the benchmarks that runs the method, what makes its needs."""
    for table, (target, severities) in _BENCHMARKS.items():
        for model, methods in LINEUPS[target].items():
            if method in methods:
                yield partial(need, table, model=model, target=target, severities=severities)


def _beats(rival: str, statement: str) -> Claim:
    checks = tuple(
        Check((on("nhl"),), (on(rival),), control=(on("nhl", hebbian_lr=0),))
        for on in _benchmarks_with(rival)
    )
    return Claim(f"nhl_beats_{rival}", statement, tuple(_BENCHMARKS), checks)


def _digits(method: str, **settings: Any) -> tuple[Need, ...]:
    return tuple(need("nhl_m4", method, "resnet26_svhn", target, **settings) for target in DIGITS)


CLAIMS = (
    _beats("source", "NHL lowers the error under corruption"),
    _beats("norm", "NHL beats test-batch normalisation"),
    _beats("tent", "NHL beats Tent"),
    _beats("dua", "NHL beats DUA"),
    Claim(
        "nhl_digits",
        "NHL beats Tent on digits of another style",
        ("nhl_m4",),
        (Check(_digits("nhl"), _digits("tent"), control=_digits("nhl", hebbian_lr=0)),),
    ),
    Claim(
        "nhl_hebbian",
        "NHL's Hebbian step helps",
        (*_BENCHMARKS, "nhl_m4", "nhl_m5"),
        (
            *(beats(on("nhl"), on("nhl", hebbian_lr=0)) for on in _benchmarks_with("nhl")),
            Check(_digits("nhl"), _digits("nhl", hebbian_lr=0)),
            beats(_ablated("nhl"), _ablated("nhl", hebbian_lr=0)),
            beats(
                _ablated("nhl", modulate="stage1"),
                _ablated("nhl", modulate="stage1", hebbian_lr=0),
                "adapting the first stage",
            ),
            beats(_ablated("nhl", modulate="none"), _ablated("norm"), "adapting nothing else"),
        ),
    ),
    Claim(
        "nhl_modulator",
        "NHL's neuro-modulator helps",
        ("nhl_m5",),
        (beats(_ablated("nhl"), _ablated("nhl", modulate="none")),),
    ),
)

PAPER = Paper(
    name="nhl",
    short="NHL",
    title="The NHL paper (Tang et al., 2023)",
    source="Tang et al. (2023)",
    items=(*TABLES, *FIGURES),
    claims=CLAIMS,
    headline=(("nhl_m1", "cifar10_c"), ("nhl_s4", "cifar10_c")),
    states_batch_size=False,
)
