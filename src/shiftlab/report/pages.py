"""The plots and tables on the pages of the stages before `figures`."""

import json
from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from shiftlab.methods.core.stats import SourceStats
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights.card import warning
from shiftlab.papers.table import in_words
from shiftlab.report import style
from shiftlab.report.labels import account
from shiftlab.report.results import LAYOUT, Results, batch_bounds
from shiftlab.report.words import spell
from shiftlab.study.study import Study

SAMPLES = 10
CURVES = 4
MOMENTS = ("mean", "variance", "third moment")
PANELS = 4  # in a row


def samples(study: Study) -> None:
    """A row of test images from each data set, at severity 5 if it comes corrupted."""
    names = list(filter(study.data.present, study.used_datasets()))
    if not names:
        print("All the work is done, so no images were fetched.")
        return
    _, grid = plt.subplots(
        len(names), SAMPLES, figsize=(style.PAGE, 0.56 * len(names)), squeeze=False
    )
    for name, row in zip(names, grid, strict=True):
        spec = study.data.spec(name)
        for column, axes in enumerate(row):
            if spec.corrupted:
                corruption = spec.corruptions[column * len(spec.corruptions) // SAMPLES]
                severity = min(spec.severities, key=lambda level: abs(level - 5))
                images = study.data.open(name, "test", corruption, severity)
            elif column == 0:  # a clean set is opened once for its row
                images = study.data.open(name)
            style.show(axes, images.read(np.array([column * len(images) // SAMPLES]))[0])
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
    plt.show()


def training(study: Study, cards: Mapping[str, Mapping[str, Any]]) -> None:
    """The loss of each model that has a recipe, in a panel of its own."""
    histories = {name: card["history"] for name, card in cards.items() if card.get("history")}
    if not histories:
        print("No model has a recipe. All are used as they were published.")
        return
    across = min(len(histories), PANELS)
    down = ceil(len(histories) / across)
    figure, panels = plt.subplots(
        down, across, figsize=(style.PAGE, 0.4 + 1.2 * down), squeeze=False
    )
    for axes, (name, history) in zip(panels.flat, histories.items(), strict=False):
        axes.plot([point["step"] for point in history], [point["loss"] for point in history])
        shipped = "\n(recorded, not trained here)" if study.models.spec(name).trained else ""
        axes.set_title(name + shipped, fontsize=7)
    for axes in panels.flat[len(histories) :]:
        axes.remove()
    figure.supxlabel("Step")
    figure.supylabel("Training loss")
    plt.show()


def models(study: Study, cards: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    rows = {
        name: {
            "model": card["label"],
            "source data": study.models.spec(name).source,
            "weights": _weights(study.models.spec(name)),
            "clean error (%)": round(card["clean_error"], 1),
            "published (%)": card.get("published_error") or "",
            "warning": warning(card) or "",
        }
        for name, card in cards.items()
    }
    frame = pd.DataFrame.from_dict(rows, orient="index")
    return frame.loc[:, (frame != "").any()]


def _weights(spec: ModelSpec) -> str:
    if spec.needs_training:
        return "trained by this stage"
    if (spec.trained or spec.weights or "").startswith("$SHIFTLAB_PACKAGE"):
        return "shipped, not trained here"
    return "from a file, not trained here" if spec.trained else "as published"


def moments(study: Study, names: list[str]) -> pd.DataFrame:
    """Plots the statistics of the first model, and tables the sizes of all."""
    rows = {}
    for name in names:
        stats = SourceStats.load(study.layout.stats(name))
        if name == names[0]:
            _plot_moments(name, stats)
        rows[name] = {
            "source images": stats.images,
            "feature width D": stats.moments.shape[1],
            "classes seen": int((stats.counts > 0).sum()),
            "checkpoint": stats.digest[:12],
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _plot_moments(name: str, stats: SourceStats) -> None:
    figure, (lines, classes) = plt.subplots(1, 2)
    order = stats.moments[0].argsort()
    for k, moment in enumerate(stats.moments[:3], 1):
        lines.plot(moment[order], label=f"$M_{k}$: {MOMENTS[k - 1]}")
    across = "Feature, in order of its mean"
    lines.set(xlabel=across, ylabel="Moment of h", title=f"Moments of {name}")
    lines.legend()
    shown = classes.imshow(stats.class_means[:, order], cmap="PuOr", vmin=-1, vmax=1, aspect="auto")
    classes.set(xlabel=across, ylabel="Class", title=r"Class means $\mu_c$")
    classes.grid(False)
    figure.colorbar(shown)
    plt.show()


def description(study: Study, method: str) -> str:
    """The method's own account of itself, as Markdown."""
    return f"## {study.method(method).title}\n\n{account(study, method)}"


def settings(results: Results) -> pd.DataFrame:
    """Each setting's commonest value among the runs, and the others that some table asks for."""
    given = [json.loads(text) for text in results.frame.settings]
    rows = {}
    for name in dict.fromkeys(name for each in given for name in each):
        values = pd.Series([spell(each.get(name, "default")) for each in given])
        usual, *others = values.value_counts().index
        rows[name] = {"most runs": usual, "other runs": ", ".join(others)}
    return pd.DataFrame.from_dict(rows, orient="index")


def main_runs(results: Results) -> pd.DataFrame:
    """The runs of the model, target and settings that have the most. Trials of a sweep aside."""
    reported = results.frame[~results.held_out()]
    frame = reported if (shuffled := reported[reported.order == "shuffled"]).empty else shuffled
    keys = ["model", "data", "severity", "order", "images", "batch_size", "settings"]
    return max((runs for _, runs in frame.groupby(keys)), key=len, default=frame)


def against_source(study: Study, runs: pd.DataFrame, source: "pd.Series[float]") -> None:
    """The error on each stream of `runs`, beside that of the unadapted model."""
    if runs.empty:
        return
    first = runs.iloc[0]
    names = runs.corruption.map(lambda name: _stream(name, first.data))
    errors = pd.DataFrame({"source": source, first.method: runs.error}, runs.index)
    errors = errors.groupby(names, sort=False).mean().dropna(axis=1)
    colours = [style.colour(method, study.params.own_methods) for method in errors]
    errors.columns = [
        style.literal(f"{study.method(method).title}: {mean:.1f} % in the mean")
        for method, mean in errors.mean().items()
    ]
    axes = errors.plot.barh(color=colours, width=0.8, figsize=(style.PAGE, 1 + 0.2 * len(errors)))
    axes.invert_yaxis()
    _show(axes, first, "Error (%)", "")


def _stream(corruptions: str, data: str) -> str:
    return "all its corruptions" if "+" in corruptions else in_words(corruptions) or data


def curves(results: Results, runs: pd.DataFrame) -> None:
    """The running error of a few of the streams of `runs`."""
    if runs.empty:
        print("None of this method's runs is on the grid.")
        return
    first = runs.iloc[0]
    groups = list(results.with_arrays(runs, ["curve", *LAYOUT]).groupby("corruption", sort=False))
    _, axes = plt.subplots()
    for corruption, seeds in groups[:: ceil(len(groups) / CURVES)]:
        bounds = batch_bounds(seeds.iloc[0].to_dict(), len(seeds.curve.iloc[0]))
        seen, wrong = bounds[1:], np.cumsum(np.stack(seeds.curve).mean(0) * np.diff(bounds))
        axes.plot(seen, wrong / seen, label=_stream(str(corruption), first.data))
    _show(axes, first, "Images seen", "Error so far (%)")


def _show(axes: Axes, run: pd.Series, across: str, up: str) -> None:
    level = f" at severity {run.severity}" if run.severity else ""
    axes.set(xlabel=across, ylabel=up, title=f"{run.model} on {run.data}{level}, mean over seeds")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    plt.show()


def summary(results: Results) -> pd.DataFrame:
    """All the method's runs, whatever their settings, by model and target."""
    groups = results.frame.groupby(["model", "data"])
    errors = groups.error.agg(["size", "min", "median", "max"]).round(1)
    errors.columns = ["runs", "lowest error (%)", "median (%)", "highest (%)"]
    return errors.assign(flagged=groups.status.agg(lambda each: (each != "ok").sum()))
