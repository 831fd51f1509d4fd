"""What the two papers claim, each stated as checks on runs that their tables already have."""

from functools import partial

from shiftlab.papers import cfa, nhl
from shiftlab.papers.declare import Need
from shiftlab.papers.figures import sensitivity
from shiftlab.report.verdicts import Check, Claim

_main = partial(cfa.need, "cfa_02")
_ablated = partial(cfa.need, "cfa_05")
_nhl_ablated = partial(nhl.need, "nhl_m5")


def _beats(label: str, better: Need, worse: Need) -> Check:
    return Check(label, (better,), (worse,))


def _other_styles(method: str) -> tuple[Need, ...]:
    targets = ("mnist", "mnist_m", "imagenet_sketch")
    return tuple(_main(method, cfa.SHIFTS[target], target) for target in targets)


def _digits(method: str) -> tuple[Need, ...]:
    return tuple(nhl.need("nhl_m4", method, "resnet26_svhn", target) for target in nhl.DIGITS)


def _steadier(setting: str) -> Check:
    steady, touchy = (tuple(sensitivity(method)[setting]) for method in ("cfa", "tent"))
    return Check("range of error, CFA against Tent", steady, touchy, "spread")


def _nhl_beats(label: str, rival: str, table: str, target: str) -> tuple[Check, ...]:
    """On each network of the table that runs the rival."""
    need = partial(nhl.need, table, target=target)
    return tuple(
        _beats(label, need("nhl", model), need(rival, model))
        for model, methods in nhl.LINEUPS[target].items()
        if rival in methods
    )


CLAIMS = (
    Claim(
        "cfa_beats_source",
        "CFA lowers the error under corruption",
        "cfa_12",
        (_beats("against Source", _main("cfa"), _main("source")),),
    ),
    Claim(
        "cfa_beats_tent",
        "CFA beats Tent",
        "cfa_12",
        (_beats("against Tent", _main("cfa"), _main("tent")),),
    ),
    Claim(
        "cfa_beats_others",
        "CFA beats T3A, PL, SHOT-IM and TFA(-)",
        "cfa_12",
        tuple(
            _beats(f"against {title}", _main("cfa"), _main(rival))
            for rival, title in [
                ("t3a", "T3A"),
                ("pl", "PL"),
                ("shot_im", "SHOT-IM"),
                ("tfa", "TFA(-)"),
            ]
        ),
    ),
    Claim(
        "cfa_styles",
        "CFA also helps when the style changes",
        "cfa_02",
        (Check("against Source", _other_styles("cfa"), _other_styles("source")),),
    ),
    Claim(
        "cfa_backbones",
        "CFA's gain holds on every backbone",
        "cfa_03",
        tuple(
            _beats("against Source", *(cfa.need("cfa_03", m, model) for m in ("cfa", "source")))
            for model in cfa.BACKBONES
        ),
    ),
    Claim(
        "cfa_both_terms",
        "Both of CFA's terms help",
        "cfa_05",
        (
            _beats("against CFA-F", _ablated("cfa", moments=3), _ablated("cfa_f", moments=3)),
            _beats("against CFA-C", _ablated("cfa", moments=3), _ablated("cfa_c")),
        ),
    ),
    Claim(
        "cfa_normalised",
        "CFA does better on normalised features than on raw ones",
        "cfa_05",
        (
            _beats(
                "against raw features",
                _ablated("cfa", moments=3, no_tanh=False),
                _ablated("cfa", moments=3, no_tanh=True),
            ),
        ),
    ),
    Claim(
        "cfa_rate",
        "CFA is less sensitive to the learning rate than Tent",
        "cfa_17",
        (_steadier("lr"),),
    ),
    Claim(
        "cfa_clipping",
        "Gradient clipping protects Tent",
        "cfa_17",
        (_beats("against no clipping", *sensitivity("tent")["clip"]),),
    ),
    Claim(
        "nhl_beats_norm",
        "NHL beats test-batch normalisation",
        "nhl_m1",
        _nhl_beats("against NORM", "norm", "nhl_m1", "cifar10_c"),
    ),
    Claim(
        "nhl_beats_tent",
        "NHL beats Tent",
        "nhl_m1",
        _nhl_beats("against Tent", "tent", "nhl_m1", "cifar10_c"),
    ),
    Claim(
        "nhl_beats_dua",
        "NHL beats DUA",
        "nhl_m1",
        _nhl_beats("against DUA", "dua", "nhl_m1", "cifar10_c"),
    ),
    Claim(
        "nhl_digits",
        "NHL beats Tent on digits of another style",
        "nhl_m4",
        (Check("against Tent", _digits("nhl"), _digits("tent")),),
    ),
    Claim(
        "nhl_hebbian",
        "The Hebbian step helps",
        "nhl_m5",
        (
            _beats(
                "against no Hebbian step", _nhl_ablated("nhl"), _nhl_ablated("nhl", hebbian_lr=0)
            ),
        ),
    ),
    Claim(
        "nhl_modulator",
        "The neuro-modulator helps",
        "nhl_m5",
        (
            _beats(
                "against the Hebbian step alone",
                _nhl_ablated("nhl"),
                _nhl_ablated("nhl", modulate="none"),
            ),
        ),
    ),
)
