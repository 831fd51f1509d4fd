"""The committed results, as the numbers and figures that the findings and the README cite."""

import re
from functools import cache
from pathlib import Path

import jinja2
import matplotlib as mpl
import numpy as np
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

DOCS = Path(__file__).resolve().parent


@cache
def results():
    return Results.load(Study.load(DOCS.parent, "real"))


def runs(table):
    """Those behind the table's cells, each once."""
    study = results().study
    found = labelled_runs(study, table_named(study, table), results().frame)
    return found[~found.index.duplicated()]


def errors(table, across="corruption"):
    """A column for each method's title, and a row for each corruption or data set."""
    found = runs(table)
    titles = found["method"].map(title).mask(found["row"].str.endswith(FAIR), FAIR)
    return found.assign(title=titles).pivot_table("error", across, "title", sort=False)


def title(method):
    return results().study.method(method).title


def published(table, method):
    """The published mean of the first cell that has this method."""
    cells = fill(results(), table_named(results().study, table)).paired
    wholes = (cell for cell in cells if not cell.column.part and cell.need.method == method)
    return next(wholes).published.mean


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
        "claim": claim,
        "claims": [claim(each.name) for each in CLAIMS],
        "clean_errors": results().clean_errors,
        "errors": errors,
        "published": published,
        "require": require,
        "runs": runs,
    }
    return re.sub(r"\n{3,}", "\n\n", environment.get_template(name).render())


def draw_gains(path, table, rival, methods):
    """A dot for each method's gain over the rival, under each corruption."""
    found = errors(table)
    gains = found.rsub(found[rival], axis=0).sort_values(next(iter(methods)))
    with mpl.rc_context(style.RC):
        figure = Figure(figsize=(5.2, 3.4))
        axes = figure.subplots()
        places = np.arange(len(gains))
        for name, look in methods.items():
            axes.plot(gains[name], places, linestyle="", label=name, **look)
        axes.axvline(0, color=style.GREY, linewidth=0.8)
        axes.set_yticks(places, list(map(in_words, gains.index)))
        axes.set_xlabel(f"Gain over {rival}, in points of error")
        figure.legend(loc="outside upper center", ncols=len(methods))
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, dpi=130, metadata={"Software": None})


def draw():
    on_the_vit = {title(name): style.line(name) for name in ("cfa", "shot_im", "tent")}
    draw_gains(DOCS / "figures/cfa.png", "cfa_12", "Source", on_the_vit)
    ring = {"color": "black", "marker": "o", "fillstyle": "none", "markersize": 7}
    on_the_resnet = {"NHL": style.line("nhl"), FAIR: ring, "Tent": style.line("tent")}
    draw_gains(DOCS / "figures/nhl.png", "nhl_m1", "NORM", on_the_resnet)
