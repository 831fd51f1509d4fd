"""The plots and tables in the notebooks of the stages before `figures`."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from funcy import group_by, ldistinct
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from shiftlab.engine.spec import Run
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights.card import warning
from shiftlab.papers.table import in_words
from shiftlab.report import style
from shiftlab.report.results import Results
from shiftlab.report.words import spell
from shiftlab.store.records import Record
from shiftlab.study.study import Study

SAMPLES = 10  # of each data set
SEVERITY = 5  # of those samples
CURVES = 4
MOMENTS = ("mean", "variance", "third moment")
PANELS = 4  # in a row


def samples(study: Study) -> None:
    """Show a row of test images from each data set."""
    names = list(filter(study.data.present, study.used_datasets()))
    if not names:
        print("All the work is done, so no images were fetched.")
        return
    size = (style.PAGE, 0.56 * len(names))
    _, grid = plt.subplots(len(names), SAMPLES, figsize=size, squeeze=False)
    for name, row in zip(names, grid, strict=True):
        spec = study.data.spec(name)
        for column, axes in enumerate(row):
            if spec.corrupted:
                corruption = spec.corruptions[column * len(spec.corruptions) // SAMPLES]
                severity = min(spec.severities, key=lambda level: abs(level - SEVERITY))
                images = study.data.open(name, "test", corruption, severity)
            elif column == 0:  # a clean set is opened once for its row
                images = study.data.open(name)
            (image,) = images.read(np.array([column * len(images) // SAMPLES]))
            style.show(axes, image)
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
    plt.show()


def training(study: Study, cards: Mapping[str, Mapping[str, Any]]) -> None:
    """Plot the loss of each model that has a recipe, in a panel of its own."""
    histories = {name: card["history"] for name, card in cards.items() if card.get("history")}
    if not histories:
        print("No model has a recipe. All are used as they were published.")
        return
    across = min(len(histories), PANELS)
    down = ceil(len(histories) / across)
    size = (style.PAGE, 0.4 + 1.2 * down)
    figure, panels = plt.subplots(down, across, figsize=size, squeeze=False)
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
    """A row for each model. A column that is empty for all of them is left out."""
    rows = {
        name: {
            "model": card["label"],
            "source data": study.models.spec(name).source,
            "weights": _origin_of_weights(study.models.spec(name)),
            "clean error (%)": round(card["clean_error"], 1),
            "published (%)": card.get("published_error") or "",
            "warning": warning(card) or "",
        }
        for name, card in cards.items()
    }
    frame = pd.DataFrame.from_dict(rows, orient="index")
    return frame.loc[:, (frame != "").any()]


def moments(study: Study, names: list[str]) -> pd.DataFrame:
    """Plot the statistics of the first model, and list the sizes of every model's."""
    from shiftlab.methods.core.moments import SourceStats  # which imports torch

    rows = {}
    for name in names:
        stats = SourceStats.load(study.layout.stats(name))
        if name == names[0]:
            _plot_moments(name, np.asarray(stats.moments), np.asarray(stats.class_means))
        rows[name] = {
            "source images": stats.images,
            "feature width D": stats.moments.shape[1],
            "classes seen": int((stats.counts > 0).sum()),
            "checkpoint": stats.digest[:12],
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def description(study: Study, method: str) -> str:
    """The method's title and docstring, as Markdown."""
    return f"## {study.method(method).title}\n\n{study.method(method).doc}"


def settings(results: Results) -> pd.DataFrame:
    """Each setting's commonest value among the runs, and the others that some table asks for."""
    by_run = [record.run.settings for record in results.done]
    rows = {}
    for name in ldistinct(name for each in by_run for name in each):
        values = pd.Series([spell(each.get(name, "default")) for each in by_run])
        usual, *others = values.value_counts().index
        rows[name] = {"most runs": usual, "other runs": ", ".join(others)}
    return pd.DataFrame.from_dict(rows, orient="index")


def main_runs(results: Results) -> list[Record]:
    """The runs of the model, target and settings that have the most. A sweep's trials are not
    counted, and shuffled streams come before others."""

    def experiment(record: Record) -> object:
        run = record.run
        stream = (run.stream.data, run.stream.severity, run.stream.order, run.stream.batch_size)
        return run.model, stream, record.measured.images, run.settings_json

    study = results.study
    trials = set(study.trial_runs(study.needs()))
    reported = [record for record in results.done if record.run not in trials]
    shuffled = [record for record in reported if record.run.stream.order == "shuffled"]
    return max(group_by(experiment, shuffled or reported).values(), key=len, default=[])


def curves(records: list[Record]) -> None:
    """Plot the running error on a few of the streams of some runs."""
    if not records:
        print("None of this method's runs is on the grid.")
        return
    by_stream = list(group_by(_name_of_stream, records).items())
    _, axes = plt.subplots()
    for name, seeds in by_stream[:: ceil(len(by_stream) / CURVES)]:
        batch_sizes = seeds[0].truth.batch_sizes
        batch_errors = np.mean([record.curve for record in seeds], axis=0)
        images_seen = np.cumsum(batch_sizes)
        axes.plot(images_seen, np.cumsum(batch_errors * batch_sizes) / images_seen, label=name)
    _show(axes, records[0].run, "Images seen", "Error so far (%)")


def against_source(study: Study, records: list[Record]) -> None:
    """Plot the error on each stream of some runs, beside that of the unadapted model."""
    if not records:
        return
    run = records[0].run
    errors = pd.DataFrame(
        [{"source": record.source_error, run.method: record.error} for record in records]
    )
    streams = np.array([_name_of_stream(record) for record in records])
    errors = errors.groupby(streams, sort=False).mean()
    colours = [style.colour(method, study.params.own_methods) for method in map(str, errors)]
    errors.columns = [
        style.literal(f"{study.method(str(method)).title}: {mean:.1f} % in the mean")
        for method, mean in errors.mean().items()
    ]
    axes = errors.plot.barh(color=colours, width=0.8, figsize=(style.PAGE, 1 + 0.2 * len(errors)))
    axes.invert_yaxis()
    _show(axes, run, "Error (%)", "")


def summary(results: Results) -> pd.DataFrame:
    """The errors of all the method's runs, whatever their settings, by model and target."""
    groups = results.frame.groupby(["model", "data"])
    errors = groups.error.agg(["size", "min", "median", "max"]).round(1)
    errors.columns = ["runs", "lowest error (%)", "median (%)", "highest (%)"]
    return errors.assign(flagged=groups.status.agg(lambda each: (each != "ok").sum()))


def _origin_of_weights(spec: ModelSpec) -> str:
    if spec.needs_training:
        return "trained by this stage"
    if (spec.trained or spec.weights or "").startswith("$SHIFTLAB_PACKAGE"):
        return "shipped, not trained here"
    return "from a file, not trained here" if spec.trained else "as published"


def _plot_moments(model: str, moments: np.ndarray, class_means: np.ndarray) -> None:
    figure, (left, right) = plt.subplots(1, 2)
    by_mean = moments[0].argsort()
    for k, (name, moment) in enumerate(zip(MOMENTS, moments, strict=False), 1):
        left.plot(moment[by_mean], label=f"$M_{k}$: {name}")
    xlabel = "Feature, in order of its mean"
    left.set(xlabel=xlabel, ylabel="Moment of h", title=f"Moments of {model}")
    left.legend(loc="lower right")
    heatmap = right.imshow(class_means[:, by_mean], cmap="PuOr", vmin=-1, vmax=1, aspect="auto")
    right.set(xlabel=xlabel, ylabel="Class", title=r"Class means $\mu_c$")
    right.grid(False)
    figure.colorbar(heatmap)
    plt.show()


def _name_of_stream(record: Record) -> str:
    stream = record.run.stream
    if len(stream.corruptions) > 1:
        return "all its corruptions"
    return in_words(stream.corruptions[0]) if stream.corruptions else stream.data


def _show(axes: Axes, run: Run, xlabel: str, ylabel: str) -> None:
    severity = f" at severity {run.stream.severity}" if run.stream.severity else ""
    title = f"{run.model} on {run.stream.data}{severity}, mean over seeds"
    axes.set(xlabel=xlabel, ylabel=ylabel, title=title)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    plt.show()
