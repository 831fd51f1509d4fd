"""The CFA paper: Kojima, Matsuo and Iwasawa, IJCAI 2022."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from shiftlab.papers.declare import CLEAN, Check, Claim, Figure, Need, Paper, PerWidth, beats
from shiftlab.papers.table import (
    MEAN,
    METHOD,
    MODEL,
    TARGET,
    About,
    Table,
    by_corruption,
    column,
    row,
)

BACKBONES = (
    "resnet50",
    "resnet101",
    "vit_b16",
    "vit_l16",
    "deit_s16",
    "deit_b16",
    "mixer_b16",
    "mixer_l16",
    "vit_b16_augreg",
    "vit_l16_augreg",
    "beit_b16",
    "beit_l16",
)
WITH_BATCH_NORM = ("resnet50", "resnet101")
# target → the model that was trained on its source
SHIFTS = {
    "cifar10_c": "vit_b16_cifar10",
    "cifar100_c": "vit_b16_cifar100",
    "imagenet_c": "vit_b16",
    "mnist": "vit_b16_svhn",
    "mnist_m": "vit_b16_svhn",
    "imagenet_sketch": "vit_b16",
}
KINDS = {
    "source": "",
    "t3a": "gradient-free",
    "tent": "shapes outputs",
    "pl": "shapes outputs",
    "shot_im": "shapes outputs",
    "tfa": "aligns features",
    "cfa_f": "aligns features",
    "cfa_c": "aligns features",
    "cfa": "aligns features",
}
PARAMETER_SETS = {"main_norms": "LN", "cls": "CLS", "feature": "Feature", "all": "All"}
SEVERITIES = (1, 2, 3, 4, 5)


def need(
    experiment: str,
    method: str,
    model: str = "vit_b16",
    target: str = "imagenet_c",
    *,
    corruptions: tuple[str, ...] | None = None,
    severities: tuple[int, ...] = (5,),
    batch_size: int = 64,
    **settings: Any,
) -> Need:
    """The paper's standard experiment, but for what is named. Source ignores `settings`."""
    settings = {} if method == "source" else settings
    return Need(
        "cfa", experiment, model, target, method, settings, corruptions, severities, batch_size
    )


def noise(experiment: str, method: str, severity: int, **settings: Any) -> Need:
    """Gaussian noise: ImageNet-C's up to severity 5, and generated beyond it."""
    target = "imagenet_c" if severity <= 5 else "imagenet_noise"
    return need(
        experiment,
        method,
        target=target,
        corruptions=("gaussian_noise",),
        severities=(severity,),
        **settings,
    )


_MODULATED = ("tent", "pl", "shot_im", "cfa")
_BY_SEVERITY = ("source", "tent", "shot_im", "cfa")
_BY_SHIFT = ("source", "tent", "pl", "tfa", "t3a", "shot_im", "cfa_f", "cfa_c", "cfa")
_ABLATIONS: list[tuple[str, dict[str, Any]]] = [
    *((str(k), {"method": "cfa_f", "moments": k}) for k in (1, 3, 5)),
    ("", {"method": "cfa_c"}),
    *((str(k), {"method": "cfa", "moments": k}) for k in (1, 3, 5)),
]
_FEATURES = {"Normalised": False, "Raw": True}
_FEATURES_NOTE = "K is the number of moments. Raw features are neither standardised nor bounded."
_BETAS = {"0": 0.0, "1": 1.0, "1/D": PerWidth(1), "1/D²": PerWidth(2)}
_BETA_PAIRS = (
    ("1", "1"),
    ("1", "1/D"),
    ("1", "0"),
    ("0", "1/D"),
    ("1/D", "1/D"),
    ("1/D", "1/D²"),
    ("1/D", "0"),
    ("0", "1/D²"),
)
_CHANGES: list[tuple[str | About, dict[str, Any]]] = [
    *((About("lr", "rate {}"), {"lr": lr}) for lr in (0.01, 0.0001)),
    *((f"batch {size}", {"batch_size": size}) for size in (32, 128)),
    ("no clipping", {"clip": None}),
]


def _parameters_by_corruption(name: str, model: str, which: str) -> Table:
    return Table(
        name=name,
        title=f"Which parameters to adapt, by corruption: the {which} ViT",
        make=partial(need, "cfa_01", model=model),
        headings=("Method", "Parameters"),
        rows=[row(METHOD, "", method="source")]
        + [
            row(METHOD, label, method=method, modulate=modulate)
            for method in _MODULATED
            for modulate, label in PARAMETER_SETS.items()
        ],
        columns=by_corruption(),
    )


def _backbones_by_corruption(name: str, method: str, title: str) -> Table:
    return Table(
        name=name,
        title=f"Backbones by corruption: {title}",
        make=partial(need, "cfa_03", method),
        headings=("Model",),
        rows=[row(MODEL, model=model) for model in BACKBONES],
        columns=by_corruption(),
    )


TABLES = (
    Table(
        name="cfa_01",
        title="Which parameters to adapt",
        make=partial(need, "cfa_01"),
        headings=("Model", "Parameters"),
        rows=[
            row(MODEL, label, block=model, model=model, modulate=modulate)
            for model in ("vit_b16", "vit_l16")
            for modulate, label in PARAMETER_SETS.items()
        ],
        columns=[column(METHOD, method=method) for method in _MODULATED],
        note="LN is the layer norms, CLS the class token, and Feature all but the classifier.",
    ),
    Table(
        name="cfa_02",
        title="Methods across six shifts",
        make=partial(need, "cfa_02"),
        headings=("Method", "Kind", "By class"),
        rows=[
            row(METHOD, kind, "yes" if method in ("cfa_c", "cfa") else "", method=method)
            for method, kind in KINDS.items()
        ],
        columns=[column(TARGET, target=target, model=model) for target, model in SHIFTS.items()],
    ),
    Table(
        name="cfa_03",
        title="Backbones",
        make=partial(need, "cfa_03"),
        headings=("Model", "Method"),
        rows=[
            row(MODEL, METHOD, block=model, model=model, method=method)
            for model in BACKBONES
            for method in ("source", "cfa", "shot_im", "norm")
            if method != "norm" or model in WITH_BATCH_NORM
        ],
        columns=[column(TARGET, target=target) for target in ("imagenet_c", "imagenet_sketch")],
        note="NORM is our row: the batch's statistics alone, which CFA and SHOT-IM use there too.",
    ),
    Table(
        name="cfa_04",
        title="Error by severity",
        make=partial(need, "cfa_04", model="beit_l16"),
        headings=("Severity",),
        rows=[row(str(level), severities=(level,)) for level in SEVERITIES]
        + [row(MEAN, block="mean", severities=SEVERITIES)],
        columns=[column(METHOD, method=method) for method in _BY_SEVERITY],
        best="row",
    ),
    Table(
        name="cfa_05",
        title="Ablation of CFA",
        make=partial(need, "cfa_05"),
        headings=("Method", "K"),
        rows=[row(METHOD, "", method="source")] + [row(METHOD, k, **c) for k, c in _ABLATIONS],
        columns=[column(f"{label} features", no_tanh=raw) for label, raw in _FEATURES.items()],
        decimals=2,
        note=_FEATURES_NOTE,
    ),
    Table(
        name="cfa_06",
        title="The weights of TFA(-)",
        make=partial(need, "cfa_06", "tfa"),
        headings=("β₁, β₂",),
        rows=[
            row(f"{b1}, {b2}", mean_weight=_BETAS[b1], covariance_weight=_BETAS[b2])
            for b1, b2 in _BETA_PAIRS
        ],
        columns=[column("Error")],
        note="β₁ weighs the mean and β₂ the covariance. D is the width of the features.",
    ),
    Table(
        name="cfa_07",
        title="Extreme noise",
        make=partial(noise, "cfa_07"),
        headings=("Severity", "σ"),
        rows=[row(str(level), About("sigma"), severity=level) for level in range(1, 9)],
        columns=[
            column(METHOD, method="source"),
            column(About("method", "{}, no clipping"), method="tent", clip=None),
            column(METHOD, method="tent"),
            column(METHOD, method="cfa"),
        ],
        best="row",
    ),
    Table(
        name="cfa_08",
        title="Where the backbones come from",
        make=partial(need, "cfa_08", "source", target=CLEAN),
        headings=("Model", "Architecture", "Weights"),
        rows=[row(MODEL, About("architecture"), About("weights"), model=m) for m in BACKBONES],
        columns=[column("Clean error")],
        best=None,
    ),
    Table(
        name="cfa_09",
        title="Input normalisation",
        make=partial(need, "cfa_09", "source", target=CLEAN),
        headings=("Model", "Mean", "Deviation"),
        rows=[row(MODEL, About("mean"), About("std"), model=model) for model in BACKBONES],
        note="The values apply to red, green and blue, for pixels from 0 to 1.",
    ),
    _parameters_by_corruption("cfa_10", "vit_b16", "main"),
    _parameters_by_corruption("cfa_11", "vit_l16", "larger"),
    Table(
        name="cfa_12",
        title="Methods by corruption",
        make=partial(need, "cfa_02"),
        headings=("Target", "Method"),
        rows=[
            row(TARGET, METHOD, block=target, target=target, model=SHIFTS[target], method=method)
            for target in ("cifar10_c", "cifar100_c", "imagenet_c")
            for method in _BY_SHIFT
        ],
        columns=by_corruption(),
    ),
    _backbones_by_corruption("cfa_13", "source", "Source"),
    _backbones_by_corruption("cfa_14", "shot_im", "SHOT-IM"),
    _backbones_by_corruption("cfa_15", "cfa", "CFA"),
    Table(
        name="cfa_16",
        title="Error by severity and corruption",
        make=partial(need, "cfa_04", model="beit_l16"),
        headings=("Method", "Severity"),
        rows=[
            row(METHOD, str(level), block=method, method=method, severities=(level,))
            for method in _BY_SEVERITY
            for level in SEVERITIES
        ],
        columns=by_corruption(),
        best=None,
    ),
    Table(
        name="cfa_17",
        title="Sensitivity to settings, by corruption",
        make=partial(need, "cfa_17"),
        headings=("Method", "Change"),
        rows=[
            row(METHOD, label, block=method, method=method, **change)
            for method in ("tent", "cfa")
            for label, change in _CHANGES
        ]
        + [row(METHOD, f"λ = {w:g}", block="cfa", method="cfa", class_weight=w) for w in (0.5, 2)],
        columns=by_corruption(),
        note="Each row changes one setting. The rate does not follow the batch size.",
    ),
    Table(
        name="cfa_18",
        title="Ablation of CFA, by corruption",
        make=partial(need, "cfa_05"),
        headings=("Method", "K", "Features"),
        rows=[
            row(METHOD, k, label, no_tanh=raw, **choices)
            for k, choices in _ABLATIONS
            for label, raw in _FEATURES.items()
        ],
        columns=by_corruption(),
        note=_FEATURES_NOTE,
    ),
)

_with_settings = partial(need, "cfa_17")


def sensitivity(method: str) -> dict[str, list[Need]]:
    """Each setting of Figure 1, and the method at the values that the paper tries for it."""
    default = _with_settings(method)
    tried = {
        "lr": [_with_settings(method, lr=0.0001), default, _with_settings(method, lr=0.01)],
        "batch_size": [
            _with_settings(method, batch_size=32),
            default,
            _with_settings(method, batch_size=128),
        ],
        "clip": [default, _with_settings(method, clip=None)],
    }
    if method == "cfa":
        halved = _with_settings(method, class_weight=0.5)
        doubled = _with_settings(method, class_weight=2)
        tried["class_weight"] = [halved, default, doubled]
    return tried


FIGURES = (
    Figure(
        name="cfa_fig1",
        title="Sensitivity of Tent and CFA to their settings",
        series={
            (setting, method, str(place)): need
            for method in ("tent", "cfa")
            for setting, needs in sensitivity(method).items()
            for place, need in enumerate(needs)
        },
    ),
    Figure(name="cfa_fig2", title="The corruptions", images=("imagenet_c",)),
    Figure(name="cfa_fig3", title="Levels of noise", images=("imagenet_c", "imagenet_noise")),
    Figure(name="cfa_fig4", title="The digit domains", images=("svhn", "mnist", "mnist_m")),
    Figure(name="cfa_fig5", title="A change of style", images=("imagenet_sketch",)),
    Figure(
        name="cfa_fig6",
        title="Clean against corrupted error",
        series={
            (model, kind): each
            for model in BACKBONES
            for kind, each in {
                "clean": need("cfa_08", "source", model, CLEAN),
                "source": need("cfa_03", "source", model),
                "cfa": need("cfa_03", "cfa", model),
            }.items()
        },
    ),
)

_ablated = partial(need, "cfa_05")


def _on_backbone(rival: str, model: str) -> Check:
    """Under BatchNorm, CFA also takes the batch's statistics, so NORM is its control."""
    controlled = model in WITH_BATCH_NORM and rival != "norm"
    return Check(
        better=(need("cfa_03", "cfa", model),),
        worse=(need("cfa_03", rival, model),),
        label="against NORM" if rival == "norm" else "",
        control=(need("cfa_03", "norm", model),) if controlled else (),
        subject=model,
    )


def _checks_against(rival: str) -> Iterator[Check]:
    """CFA against the rival under corruption, wherever a table has both."""
    for target in ("imagenet_c", "cifar10_c", "cifar100_c"):
        on = partial(need, "cfa_02", model=SHIFTS[target], target=target)
        yield beats(on("cfa"), on(rival))
    if rival in _MODULATED:
        for model, (modulate, label) in product(("vit_b16", "vit_l16"), PARAMETER_SETS.items()):
            on = partial(need, "cfa_01", model=model, modulate=modulate)
            yield beats(on("cfa"), on(rival), f"adapting {label}")
    if rival in ("source", "shot_im"):
        yield from (_on_backbone(rival, model) for model in BACKBONES)
    if rival in _BY_SEVERITY:
        on = partial(need, "cfa_04", model="beit_l16", severities=SEVERITIES)
        yield beats(on("cfa"), on(rival))
    if rival in ("source", "tent"):
        ours = tuple(noise("cfa_07", "cfa", level) for level in range(1, 9))
        yield Check(ours, tuple(noise("cfa_07", rival, level) for level in range(1, 9)))
    if rival == "tent":
        for _, change in _CHANGES:
            ((setting, value),) = change.items()
            label = "without clipping" if value is None else f"with {setting} {value}"
            yield beats(_with_settings("cfa", **change), _with_settings(rival, **change), label)
    if rival == "tfa":
        for b1, b2 in _BETA_PAIRS:
            weighted = need("cfa_06", rival, mean_weight=_BETAS[b1], covariance_weight=_BETAS[b2])
            yield beats(need("cfa_06", "cfa"), weighted, f"with the weights {b1} and {b2}")


def _beats(rival: str, statement: str, *also: str) -> Claim:
    """The claim that CFA beats the rival. `also` are further tables that show its checks."""
    tables = ("cfa_12", "cfa_02", *also)
    return Claim(f"cfa_beats_{rival}", statement, tables, tuple(_checks_against(rival)))


def _other_styles(method: str) -> tuple[Need, ...]:
    targets = ("mnist", "mnist_m", "imagenet_sketch")
    return tuple(need("cfa_02", method, SHIFTS[target], target) for target in targets)


CLAIMS = (
    _beats("source", "CFA lowers the error under corruption", "cfa_03", "cfa_04", "cfa_07"),
    _beats("tent", "CFA beats Tent", "cfa_01", "cfa_04", "cfa_07", "cfa_17"),
    _beats("t3a", "CFA beats T3A"),
    _beats("shot_im", "CFA beats SHOT-IM", "cfa_01", "cfa_03", "cfa_04"),
    _beats("pl", "CFA beats PL", "cfa_01"),
    _beats("tfa", "CFA beats TFA(-)", "cfa_06"),
    Claim(
        "cfa_styles",
        "CFA also helps when the style changes",
        ("cfa_02",),
        (Check(_other_styles("cfa"), _other_styles("source")),),
    ),
    Claim(
        "cfa_backbones",
        "CFA's gain holds on every backbone",
        ("cfa_03",),
        (
            *(_on_backbone("source", model) for model in BACKBONES),
            *(_on_backbone("norm", model) for model in WITH_BATCH_NORM),
        ),
        least=2,
    ),
    Claim(
        "cfa_both_terms",
        "Both of CFA's terms help",
        ("cfa_05",),
        (
            beats(_ablated("cfa", moments=3), _ablated("cfa_f", moments=3), "against CFA-F"),
            beats(_ablated("cfa", moments=3), _ablated("cfa_c"), "against CFA-C"),
        ),
        least=2,
    ),
    Claim(
        "cfa_normalised",
        "CFA does better on normalised features than on raw ones",
        ("cfa_05",),
        (beats(_ablated("cfa", moments=3), _ablated("cfa", moments=3, no_tanh=True)),),
    ),
    Claim(
        "cfa_rate",
        "CFA is less sensitive to the learning rate than Tent",
        ("cfa_17",),
        (
            Check(
                tuple(sensitivity("cfa")["lr"]), tuple(sensitivity("tent")["lr"]), measure="spread"
            ),
        ),
    ),
    Claim(
        "cfa_clipping",
        "Gradient clipping protects Tent",
        ("cfa_17",),
        (beats(_with_settings("tent"), _with_settings("tent", clip=None)),),
    ),
)

PAPER = Paper(
    name="cfa",
    short="CFA",
    title="The CFA paper (Kojima et al., 2022)",
    source="Kojima et al. (2022)",
    items=(*TABLES, *FIGURES),
    claims=CLAIMS,
    headline=(("cfa_02", "imagenet_c"), ("cfa_02", "cifar100_c"), ("cfa_02", "cifar10_c")),
    seeds=3,
)
