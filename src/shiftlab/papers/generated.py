"""A check of our generated corruptions: a published model on them, beside its published error."""

from functools import partial

from shiftlab.papers.declare import Need, Paper
from shiftlab.papers.table import MODEL, Table, by_corruption, row

need = partial(
    Need, "generated", "generated_01", "resnet26_gn", "cifar10_c", "source", batch_size=200
)

PAPER = Paper(
    name="generated",
    short="Generated corruptions,",
    title="Our corruptions against the official ones",
    source="the benchmark of github.com/mariodoebler/test-time-adaptation",
    items=(
        Table(
            name="generated_01",
            title="A published model, unadapted",
            make=need,
            headings=("Model",),
            rows=[row(MODEL)],
            columns=by_corruption(),
        ),
    ),
    notebook=False,
)
