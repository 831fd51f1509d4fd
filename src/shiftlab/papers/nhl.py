"""Tables S1 to S6 and M1 to M5 of the NHL paper: Tang et al., CVPR 2023.

S is the supplement. M is the main paper, whose rows are assumed to mirror the supplement's.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Any

from shiftlab.papers.declare import Need, Times
from shiftlab.papers.table import (
    ABBREVIATIONS,
    METHOD,
    MODEL,
    TARGET,
    About,
    Column,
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
    """The paper's standard experiment, but for what is named. TTT gets the model's own twin."""
    if method == "tent":
        settings = TENT | settings
    if method == "ttt":  # 64 copies on ImageNet, against 32 on CIFAR
        settings = ({"copies": Times(2)} if model == "resnet18" else {}) | settings
        model = f"{model}_ttt"
    return Need(
        experiment, model, target, method, settings, corruptions, severities, 128, one_seed=one_seed
    )


def _benchmark(name: str, title: str, target: str, severities: Sequence[int]) -> Table:
    lineup = LINEUPS[target]
    shown = [len(severities) > 1, len(lineup) > 1, True]

    def labels(*all_three: Any) -> list[Any]:
        return [label for label, wanted in zip(all_three, shown, strict=True) if wanted]

    return Table(
        name=name,
        title=title,
        make=partial(need, name, target=target),
        headings=tuple(labels("Severity", "Model", "Method")),
        rows=[
            row(
                *labels(str(level), MODEL, METHOD),
                block=(level, model),
                severities=(level,),
                model=model,
                method=method,
            )
            for level in severities
            for model, methods in lineup.items()
            for method in methods
        ],
        columns=by_corruption(),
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
    _benchmark("nhl_s4", "Three networks at the milder severities", "cifar10_c", _MILD),
    _benchmark("nhl_s5", "The second benchmark at the milder severities", "cifar100_c", _MILD),
    _benchmark("nhl_s6", "The third benchmark at the milder severities", "imagenet_c_5000", _MILD),
    _benchmark("nhl_m1", "Three networks at the highest severity", "cifar10_c", (5,)),
    _benchmark("nhl_m2", "The second benchmark at the highest severity", "cifar100_c", (5,)),
    _benchmark("nhl_m3", "The third benchmark at the highest severity", "imagenet_c_5000", (5,)),
    Table(
        name="nhl_m4",
        title="From one style of digits to another",
        make=partial(need, "nhl_m4", model="resnet26_svhn"),
        headings=("Method",),
        rows=[row(METHOD, method=method) for method in ("source", "norm", "tent", "nhl")],
        columns=[column(TARGET, target=target) for target in DIGITS],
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
