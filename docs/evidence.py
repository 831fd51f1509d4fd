"""The committed results, as the numbers and figures that the findings and the README cite."""

import re
from functools import cache
from pathlib import Path

import jinja2
import matplotlib as mpl
import numpy as np
from funcy import lcat
from matplotlib.figure import Figure

from shiftlab.papers import CLAIMS
from shiftlab.papers.nhl import FAIR
from shiftlab.papers.table import in_words
from shiftlab.report import style
from shiftlab.report.frame import labelled_runs, table_named
from shiftlab.report.results import Results
from shiftlab.report.tables.cells import fill
from shiftlab.report.verdicts import judge
from shiftlab.report.words import listing, signed
from shiftlab.study.study import Study
from studies.calibration import verdicts_on_seeds

DOCS = Path(__file__).resolve().parent


@cache
def results():
    return Results.load(Study.load(DOCS.parent, "real"))


def labelled(table):
    study = results().study
    return labelled_runs(study, table_named(study, table), results().frame)


def runs(table, **where):
    """The runs behind the table's cells, each once, whose columns have the values in `where`."""
    frame = labelled(table)
    for column, value in where.items():
        frame = frame[frame[column] == value]
    return frame[~frame.index.duplicated()]


def errors(table, across="corruption", **where):
    """Mean errors, with a column for each method's title and a row for each value of `across`."""
    frame = runs(table, **where)
    titles = frame["method"].map(title).mask(frame["row"].str.endswith(FAIR), FAIR)
    return frame.assign(title=titles).pivot_table("error", across, "title", sort=False)


def cells(table):
    """The table's mean errors, under the labels of its rows and columns."""
    return labelled(table).pivot_table("error", "row", "column", sort=False)


def seeds_that_differ():
    """How many pairs of seeds of one method differ by the verdicts' rule, and of how many."""
    verdicts = lcat(verdicts_on_seeds(results()).values())
    return verdicts.count("holds") + verdicts.count("fails"), len(verdicts)


def title(method):
    return results().study.method(method).title


def published(table, method, target=None):
    """The published mean of the first cell that has this method, and this target if it is given."""
    for cell in fill(results(), table_named(results().study, table)).paired:
        need = cell.need
        if not cell.column.part and need.method == method and target in (None, need.target):
            return cell.published.mean
    raise LookupError(f"{table} has no published mean for {method}.")


@cache
def claim(name):
    return judge(next(each for each in CLAIMS if each.name == name), results())


def require(condition):
    """It stands beside the sentence that depends on it."""
    if not condition:
        raise AssertionError("The results no longer bear this sentence out. Rewrite it.")
    return ""


def render(name):
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(DOCS / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "points": "{:.1f}".format,
        "signed": signed,
        "in_words": lambda names: listing(map(in_words, names)),
    }
    environment.globals |= {
        "FAIR": FAIR,
        "cells": cells,
        "claim": claim,
        "claims": [claim(each.name) for each in CLAIMS],
        "clean_errors": results().clean_errors,
        "errors": errors,
        "published": published,
        "require": require,
        "runs": runs,
        "seeds_that_differ": seeds_that_differ,
    }
    return re.sub(r"\n{3,}", "\n\n", environment.get_template(name).render())


def save(figure, name):
    figure.savefig(DOCS / f"figures/{name}.png", dpi=130, metadata={"Software": None})


def draw_gains(name, errors, rival, methods):
    """A dot for each method's gain over the rival, under each corruption."""
    gains = errors.rsub(errors[rival], axis=0).sort_values(next(iter(methods)))
    figure = Figure(figsize=(5.2, 3.4))
    axes = figure.subplots()
    places = np.arange(len(gains))
    for method, look in methods.items():
        axes.plot(gains[method], places, linestyle="", label=method, **look)
    axes.axvline(0, color=style.GREY, linewidth=0.8)
    axes.set_yticks(places, list(map(in_words, gains.index)))
    axes.set_xlabel(f"Gain over {rival}, in points of error")
    figure.legend(loc="outside upper center", ncols=len(methods))
    save(figure, name)


def draw_costs(name, table):
    """A labelled dot for each method's mean error and its cost."""
    means = runs(table).astype({"flops": float}).groupby("method")[["flops", "error"]].mean()
    figure = Figure(figsize=(5.2, 3.4))
    axes = figure.subplots()
    for method, (flops, error) in means.iterrows():
        place = (flops / 1e9, error)
        axes.plot(*place, linestyle="", **style.line(method))
        axes.annotate(title(method), place, (6, 0), textcoords="offset points", va="center")
    axes.set(xlabel="GFLOPs for an image", ylabel="Error (%)")
    axes.set_xlim(0, 1.15 * means["flops"].max() / 1e9)
    save(figure, name)


def draw():
    on_the_vit = {title(name): style.line(name) for name in ("cfa", "shot_im", "tent")}
    ring = {"color": "black", "marker": "o", "fillstyle": "none", "markersize": 7}
    on_the_resnet = {"NHL": style.line("nhl"), FAIR: ring, "Tent": style.line("tent")}
    with mpl.rc_context(style.RC):
        draw_gains("cfa", errors("cfa_12", data="cifar100_generated"), "Source", on_the_vit)
        draw_gains("nhl", errors("nhl_m1"), "NORM", on_the_resnet)
        draw_costs("later", "benchmark_04")
