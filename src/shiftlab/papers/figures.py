"""The runs and images behind each figure. `shiftlab.report.figures` draws them."""

from collections.abc import Iterable
from functools import partial

from shiftlab.papers import cfa, later, nhl
from shiftlab.papers.declare import CLEAN, Figure, Need

_tried = partial(cfa.need, "cfa_17")
_first_layer = partial(nhl.need, "nhl_figs2", corruptions=("gaussian_noise",), one_seed=True)


def sensitivity(method: str) -> dict[str, list[Need]]:
    """Each setting of Figure 1, and the method at the values that the paper tries for it."""
    default = _tried(method)
    tried = {
        "lr": [_tried(method, lr=0.0001), default, _tried(method, lr=0.01)],
        "batch_size": [_tried(method, batch_size=32), default, _tried(method, batch_size=128)],
        "clip": [default, _tried(method, clip=None)],
    }
    if method == "cfa":
        halved, doubled = (_tried(method, class_weight=weight) for weight in (0.5, 2))
        tried["class_weight"] = [halved, default, doubled]
    return tried


def _later(number: int, title: str, streams: Iterable[str]) -> list[Figure]:
    """One figure for each of the two networks, so that either can be selected alone."""
    families = {"later_vit": "a transformer", "later_cnn": "a convolutional network"}
    return [
        Figure(
            name=f"later_fig{number + offset}",
            title=f"{title}: {family}",
            series={
                (stream, method): later.need(method, model, stream)
                for stream in streams
                for method in later.METHODS[model]
            },
        )
        for offset, (model, family) in enumerate(families.items())
    ]


FIGURES: tuple[Figure, ...] = (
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
            (model, kind): need
            for model in cfa.BACKBONES
            for kind, need in {
                "clean": cfa.need("cfa_08", "source", model, CLEAN),
                "source": cfa.need("cfa_03", "source", model),
                "cfa": cfa.need("cfa_03", "cfa", model),
            }.items()
        },
    ),
    Figure(
        name="nhl_figs1",
        title="Predictions on digits of another style",
        series={
            (target, method): nhl.need("nhl_m4", method, "resnet26_svhn", target, one_seed=True)
            for target in nhl.DIGITS
            for method in ("norm", "tent", "nhl")
        },
    ),
    Figure(
        name="nhl_figs2",
        title="What the first convolution sees",
        series={
            ("Hebbian",): _first_layer("nhl", modulate="none"),
            ("Oracle",): _first_layer("oracle"),
        },
    ),
    *_later(1, "Error by method and stream", later.STREAMS),
    *_later(3, "Error against time and memory", ["reset"]),
    *_later(5, "Error along the continual stream", ["continual"]),
)
