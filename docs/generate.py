"""Write the reference from the code, and the findings and the README from the real results.

Run it as `python -m docs.generate`. Tests check that all three are current.
"""

import inspect
import re

import typer

from docs import evidence
from shiftlab.cli.main import app
from shiftlab.methods import METHODS, lookup
from shiftlab.methods.core.settings import GradientSettings
from shiftlab.papers import ITEMS
from shiftlab.report.words import spell

PAGE = evidence.DOCS / "reference.md"
FINDINGS = evidence.DOCS / "findings.md"
README = evidence.DOCS.parent / "README.md"
TEMPLATE = """# Reference

`python -m docs.generate` writes this page from the code.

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
    return evidence.render("findings.md")


def readme():
    """Only the part between its two marks is written."""
    return re.sub(
        r"(<!-- findings.*?-->\n).*(<!-- end of findings)",
        lambda marks: f"{marks[1]}\n{evidence.render('readme.md')}\n{marks[2]}",
        README.read_text(encoding="utf-8"),
        flags=re.S,
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    FINDINGS.write_text(findings(), encoding="utf-8")
    README.write_text(readme(), encoding="utf-8")
    evidence.draw()
