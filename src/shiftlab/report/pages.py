"""The plots and tables on the pages of the stages before `figures`."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

from shiftlab.methods.core.stats import SourceStats
from shiftlab.models.weights.card import warning
from shiftlab.papers.table import ABBREVIATIONS
from shiftlab.report import style
from shiftlab.report.results import LAYOUT, Results, batch_bounds
from shiftlab.store import table
from shiftlab.study.study import Study

SAMPLES = 10
CURVES = 4


def samples(study: Study) -> None:
    """A row of test images from each data set, at severity 5 if it comes corrupted."""
    names = study.datasets_of(study.items)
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
            elif not column:
                images = study.data.open(name)
            style.show(axes, images.read(np.array([column * len(images) // SAMPLES]))[0])
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
    plt.show()


def training(cards: Mapping[str, Mapping[str, Any]]) -> None:
    """Each trained model's loss, beside every model's clean error."""
    _, (losses, errors) = plt.subplots(1, 2, figsize=(style.PAGE, 1.6 + 0.1 * len(cards)))
    for card in cards.values():
        if history := card.get("history"):
            steps, loss = ([point[key] for point in history] for key in ("step", "loss"))
            losses.plot(steps, loss, color=style.BLUE, alpha=0.5)
    losses.set(xlabel="Step", ylabel="Training loss", title="One line for each trained model")
    errors.barh(list(cards), [card["clean_error"] for card in cards.values()])
    errors.set(xlabel="Clean test error (%)", ylim=(len(cards) - 0.4, -0.6))
    plt.show()


def models(study: Study, cards: Mapping[str, Mapping[str, Any]]) -> pd.DataFrame:
    rows = {
        name: {
            "model": card["label"],
            "source data": study.models.spec(name).source,
            "clean error (%)": round(card["clean_error"], 1),
            "published (%)": card.get("published_error") or "",
            "warning": warning(card) or "",
        }
        for name, card in cards.items()
    }
    frame = pd.DataFrame.from_dict(rows, orient="index")
    return frame.loc[:, (frame != "").any()]


def moments(study: Study, names: list[str]) -> pd.DataFrame:
    """Plots the statistics of the first model, and tables the sizes of all."""
    rows: dict[str, dict[str, Any]] = {}
    for name in names:
        stats = SourceStats.load(study.layout.stats(name))
        if not rows:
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
        lines.plot(moment[order], label=f"$M_{k}$")
    across = "Feature, in order of its mean"
    lines.set(xlabel=across, ylabel="Moment of h", title=f"Moments of {name}")
    lines.legend(ncols=3)
    shown = classes.imshow(stats.class_means[:, order], cmap="PuOr", vmin=-1, vmax=1, aspect="auto")
    classes.set(xlabel=across, ylabel="Class", title=r"Class means $\mu_c$")
    classes.grid(False)
    figure.colorbar(shown)
    plt.show()


def description(study: Study, method: str) -> str:
    """The method's own account of itself, as Markdown."""
    found = study.method(method)
    return f"## {found.title}\n\n{inspect.cleandoc(vars(found).get('__doc__') or '')}"


def settings(results: Results) -> pd.DataFrame:
    """Each setting's commonest value among the runs, and the others that some table asks for."""
    given = [json.loads(text) for text in results.frame.settings]
    rows = {}
    for name in dict.fromkeys(name for each in given for name in each):
        counts = pd.Series(
            [json.dumps(each.get(name, "default")).replace('"', "") for each in given]
        )
        usual, *others = counts.value_counts().index
        rows[name] = {"most runs": usual, "other runs": ", ".join(others)}
    return pd.DataFrame.from_dict(rows, orient="index")


def main_runs(results: Results) -> pd.DataFrame:
    """The runs of the model, target and settings that have the most. Trials of a sweep aside."""
    study = results.study
    trials = [run.id for run in study.sweeps.trial_runs(study.needs(study.items))]
    reported = results.frame[~results.frame.index.isin(trials)]
    frame = reported if (shuffled := reported[reported.order == "shuffled"]).empty else shuffled
    keys = ["model", "data", "severity", "order", "images", "batch_size", "settings"]
    return max((runs for _, runs in frame.groupby(keys)), key=len, default=frame)


def against_source(study: Study, runs: pd.DataFrame, source: "pd.Series[float]") -> None:
    """The error on each stream of `runs`, beside that of the unadapted model."""
    if runs.empty:
        return
    first = runs.iloc[0]
    names = runs.corruption.map(lambda c: "all" if "+" in c else ABBREVIATIONS.get(c, first.data))
    title = study.method(first.method).title
    errors = pd.DataFrame({"source": source, first.method: runs.error}, runs.index)
    errors = errors.groupby(names, sort=False).mean().dropna(axis=1)
    _, axes = plt.subplots()
    for place, (method, values) in enumerate(errors.items()):
        name = title if method == first.method else "Source"
        label = style.literal(f"{name}: {values.mean():.1f} % in the mean")
        offset = 0.4 * place - 0.2 * (errors.shape[1] - 1)
        axes.bar(
            np.arange(len(values)) + offset,
            values,
            0.4,
            color=style.colour(str(method), study.params.own_methods),
            label=label,
        )
    axes.set_xticks(range(len(errors)), errors.index)
    axes.set(ylabel="Error (%)", title=f"{first.model} on {first.data}, mean over seeds")
    axes.set_xlim(-1, len(errors))
    axes.xaxis.grid(False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    plt.show()


def curves(results: Results) -> None:
    """The running error of `main_runs`."""
    if (chosen := main_runs(results)).empty:
        print("None of this method's runs is on the grid.")
        return
    first = chosen.iloc[0]
    path = results.study.layout.results(first.method)
    chosen = chosen.join(
        table.read(path, ["id", "curve", *LAYOUT], list(chosen.index)).set_index("id")
    )
    groups = list(chosen.groupby("corruption", sort=False))
    _, axes = plt.subplots()
    for corruption, runs in groups[:: -(-len(groups) // CURVES)]:
        seen = batch_bounds(runs.iloc[0].to_dict(), len(runs.curve.iloc[0]))[1:]
        wrong = np.cumsum(np.stack(runs.curve).mean(0) * np.diff(seen, prepend=0))
        axes.plot(seen, wrong / seen, label=str(corruption or first.data).replace("_", " "))
    title = f"{first.model} on {first.data}, mean over seeds"
    axes.set(xlabel="Images seen", ylabel="Error so far (%)", title=title)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    plt.show()


def summary(results: Results) -> pd.DataFrame:
    """All the method's runs, whatever their settings, by model and target."""
    frame = results.frame.assign(flagged=results.frame.status != "ok")
    return (
        frame.groupby(["model", "data"])
        .agg(
            **{
                "runs": ("error", "size"),
                "lowest error (%)": ("error", "min"),
                "median (%)": ("error", "median"),
                "highest (%)": ("error", "max"),
                "flagged": ("flagged", "sum"),
            }
        )
        .round(1)
    )
