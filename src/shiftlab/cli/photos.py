"""The two commands' arguments. Heavy imports wait until one runs, so that --help is instant."""

import json
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from shiftlab.errors import ShiftlabError

Model = Annotated[
    str,
    typer.Option(help="A full timm tag, such as resnet18.a1_in1k, a Hugging Face name, or a path."),
]
Architecture = Annotated[
    str | None,
    typer.Option(help="For a plain state dict: the timm tag whose network and input it shares."),
]
Labels = Annotated[
    Path | None,
    typer.Option(help="A CSV, JSON or list file of paths and labels, in place of class folders."),
]
Column = Annotated[str | None, typer.Option(help="In --labels: its heading, or its number.")]
OnlyListed = Annotated[
    bool, typer.Option("--only-listed", help="Leave out the images that --labels does not name.")
]
PerChannel = Annotated[
    str | None, typer.Option(help="In place of the model's: one value, or R,G,B.")
]
Size = Annotated[
    int | None, typer.Option(min=8, max=1024, help="In place of the model's: its input's side.")
]
Entry = Annotated[str | None, typer.Option(help="Which of a checkpoint's sets of weights.")]
Classes = Annotated[
    Path | None,
    typer.Option(help="The model's class names, one a line, in the order of its outputs."),
]
Resize = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=4096,
        help="The short side, before the centre crop. By default as the model records; "
        "an image that already has the model's size is left as it is.",
    ),
]


class Arguments(NamedTuple):
    """The words of `shiftlab adapt` that are none of its own options."""

    folder: Path
    settings: dict[str, Any]


def adapt(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(help="Images: flat, or in one folder for each class.")],
    model: Model,
    out: Annotated[Path, typer.Option(help="The folder for predictions, weights and report.")],
    method: Annotated[
        list[str] | None,
        typer.Option(
            help="A method, your own .py file, or auto (the default). Give several to compare."
        ),
    ] = None,
    source: Annotated[
        Path | None, typer.Option(help="Training images, in one folder for each class.")
    ] = None,
    stats: Annotated[
        Path | None, typer.Option(help="A file from `shiftlab stats`, in place of --source.")
    ] = None,
    labels: Labels = None,
    path_column: Column = None,
    label_column: Column = None,
    only_listed: OnlyListed = False,
    unlabelled: Annotated[
        bool, typer.Option("--unlabelled", help="The subfolders are not classes.")
    ] = False,
    classes: Classes = None,
    architecture: Architecture = None,
    resize: Resize = None,
    mean: PerChannel = None,
    std: PerChannel = None,
    size: Size = None,
    entry: Entry = None,
    among: Annotated[
        Path | None, typer.Option(help="The only classes to predict, one a line.")
    ] = None,
    resume: Annotated[
        Path | None, typer.Option(help="The --out of an earlier call, to go on adapting from.")
    ] = None,
    batch_size: Annotated[int, typer.Option("--batch-size", "--batch_size", min=1)] = 64,
    seed: Annotated[int, typer.Option(min=0, help="Shuffles the stream.")] = 0,
) -> None:
    """Adapt a model to a folder of your own images.

    Any further option is a setting of the method, such as --lr 0.01 or --clip none. Among several
    methods it goes to all that have it, and --tent.lr 0.01 goes to one.
    """
    # The parser takes a setting for the folder if it comes first, so they are read together.
    arguments = split_settings([folder, *context.args])
    if source and stats:
        raise ShiftlabError("--source and --stats say the same thing twice. Give only one.")
    if labels and unlabelled:
        raise ShiftlabError("--labels and --unlabelled contradict each other. Give only one.")

    from shiftlab.photos.request import Folder, ModelOptions, Request, label_columns

    columns = label_columns(path_column, label_column, only_listed, classes)
    request = Request(
        model=ModelOptions(model, architecture, classes, resize, mean, std, size, entry),
        target=Folder(arguments.folder, labels, labelled=not unlabelled, columns=columns),
        methods=_method_names(method or ()),
        settings=arguments.settings,
        source=Folder(source) if source else None,
        stats=stats,
        batch_size=batch_size,
        seed=seed,
        out=out,
        among=among,
        resume=resume,
    )
    request.check_out()
    listing = request.target.scan()

    from shiftlab.photos import job

    typer.echo(job.adapt(request, listing))


def stats(
    folder: Annotated[Path, typer.Argument(help="Training images, in one folder for each class.")],
    model: Model,
    out: Annotated[Path, typer.Option(help="The moment file to write.")],
    labels: Labels = None,
    path_column: Column = None,
    label_column: Column = None,
    only_listed: OnlyListed = False,
    classes: Classes = None,
    architecture: Architecture = None,
    resize: Resize = None,
    mean: PerChannel = None,
    std: PerChannel = None,
    size: Size = None,
    entry: Entry = None,
    method: Annotated[
        list[str] | None, typer.Option(help="A method, such as foa, whose inner layers to add.")
    ] = None,
) -> None:
    """Save a model's source statistics, for `shiftlab adapt --stats`."""
    from shiftlab.photos.request import Folder, ModelOptions, check_new, label_columns

    options = ModelOptions(model, architecture, classes, resize, mean, std, size, entry)
    columns = label_columns(path_column, label_column, only_listed, classes)
    source = Folder(folder, labels, columns=columns)
    check_new([out])
    listing = source.scan_labelled()

    from shiftlab.photos.source import write_stats

    typer.echo(write_stats(options, source, listing, out, method or ()))


def split_settings(words: Iterable[str]) -> Arguments:
    """The one folder among `words`, and `--name value`, `--name=value` and `--switch` settings."""
    folders = []
    settings = {}
    remaining = deque(words)
    while remaining:
        word = remaining.popleft()
        if not word.startswith("--"):
            folders.append(word)
            continue
        name = word.removeprefix("--")
        if "=" in name:
            name, text = name.split("=", 1)
        elif remaining and not remaining[0].startswith("--"):
            text = remaining.popleft()
        else:
            text = "true"
        settings[name.lower().replace("-", "_")] = _parse_value(text)
    if len(folders) != 1:
        raise ShiftlabError(
            f"Expected one folder of images, but got {', '.join(folders) or 'none'}. Put the "
            "folder first, in quotes if its name has spaces, and settings as --name value."
        )
    return Arguments(Path(folders[0]), settings)


def _parse_value(text: str) -> object:
    """A number, a switch or a list as JSON writes it, or else the text itself."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _method_names(options: Iterable[str]) -> list[str]:
    """Each --method is a list of names with commas, or one path, which may have commas itself."""
    names = []
    for option in options:
        if ".py" in option:
            names.append(option)
        else:
            names += option.split(",")
    return names
