"""Write docs/reference.md from the code, and the README's results from the real report.

A test checks that both are current.
"""

import inspect
import re
from pathlib import Path

import pandas as pd
import typer

from shiftlab.cli.main import app
from shiftlab.methods import METHODS, lookup
from shiftlab.methods.core.settings import GradientSettings
from shiftlab.papers import ITEMS
from shiftlab.report.findings import HOW as HOW_IN_FULL
from shiftlab.report.markup import seen_from
from shiftlab.report.words import spell

PAGE = Path(__file__).with_name("reference.md")
README = PAGE.parents[1] / "README.md"
REPORT = PAGE.parents[1] / "reports/real"
HOW = "Gain is in points of error, on the claim's [weakest check](docs/claims.md)."
ROW = (
    "On the [class-sorted continual stream](reports/real/tables/benchmark_01_published.md) of "
    "[mariodoebler/test-time-adaptation](https://github.com/mariodoebler/test-time-adaptation), "
    "with its checkpoint and all 150,000 images:"
)
TEMPLATE = """# Reference

`python docs/generate.py` writes this page from the code.

## Methods and their settings

A method with a loss has these settings, unless its row says otherwise:
{shared}.
The others have only `batch_stats=false`, `precision` and the last three. [Methods](methods.md)
explains them, and each method's file has its formula.

{methods}

## Commands

`--help` after a command explains its options.

{commands}

## Tables and figures

{items}
"""


def table(headings, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def defaults(settings):
    def short(value):
        return spell(round(value, 4) if isinstance(value, float) and value > 0.01 else value)

    return {name: short(f.default).replace(" ", "") for name, f in settings.model_fields.items()}


def spelt(values):
    return ", ".join(f"`{name}={value}`" for name, value in values.items())


def methods():
    shared = defaults(GradientSettings)
    for name in METHODS:
        method = lookup(name)
        usual = (
            shared
            if "modulate" in method.Settings.model_fields
            else shared | {"batch_stats": "false", "lr": ""}
        )
        own = {k: v for k, v in defaults(method.Settings).items() if usual.get(k) != v}
        cited = re.search(r"[:(] ?([^:(]+? \d{4})", inspect.getmodule(method).__doc__)
        needs = ["statistics"] * method.needs_stats + ["labels"] * method.needs_labels
        yield [f"`{name}`", cited[1] if cited else "", ", ".join(needs), spelt(own)]


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        options = [f"`{p.opts[0]}`" for p in command.params if p.opts[0].startswith("--")]
        yield [f"`{name}`", command.help.partition("\n")[0], ", ".join(options)]


def page():
    shared = defaults(GradientSettings)
    paced = {name: shared.pop(name) for name in ("steps", "reset_every", "window")}
    return TEMPLATE.format(
        shared=spelt(shared | paced),
        methods=table(["Method", "From", "Needs", "Settings"], methods()),
        commands=table(["Command", "Does", "Options"], commands()),
        items=table(["Name", "Title"], ([f"`{item.name}`", item.title] for item in ITEMS)),
    )


def findings():
    """The real report's first section, with four columns of its verdicts."""
    front = (REPORT / "README.md").read_text(encoding="utf-8")
    opening = seen_from(front.split("\n## ")[1].partition("\n")[2].strip(), "reports/real")
    cells = ([x.strip() for x in line.split("|")[:5]] for line in opening.splitlines())
    text = "\n".join(" | ".join([*row, ""]).strip() if row[1:] else row[0] for row in cells)
    return re.sub("-{4,}", "---", text).replace(HOW_IN_FULL, HOW)


def published_row():
    cells = pd.read_csv(REPORT / "tables/benchmark_01_published.csv")
    rows = {"Ours, on our corruptions": cells.value, "Published, on CIFAR-10-C": cells.published}
    return table(
        ["Error (%)", *cells.Method],
        ([whose, *(f"{error:.1f}" for error in errors)] for whose, errors in rows.items()),
    )


def readme():
    return re.sub(
        r"(<!-- results.*?-->\n).*(<!-- end of results)",
        lambda marks: f"{marks[1]}\n{findings()}\n\n{ROW}\n\n{published_row()}\n\n{marks[2]}",
        README.read_text(encoding="utf-8"),
        flags=re.S,
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    README.write_text(readme(), encoding="utf-8")
