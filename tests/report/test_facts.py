"""The strip under a table follows its results, and turns when they do."""

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.papers import cfa
from shiftlab.report import published
from shiftlab.report.tables import render_tables
from tests.report import made_up

SKIP = ["cifar10_c", "cifar100_c", "mnist", "mnist_m", "imagenet_sketch"]


def strip(error, table="cfa_02", skip=("tfa", "cfa_f", "cfa_c")):
    grid = {"skip": [*SKIP, *skip], "seeds": [1], "corruptions": [*CORRUPTIONS]}
    study = made_up.study([table], grid)
    (table,) = render_tables(made_up.results(study, lambda run: {"error": error(run)}))
    return table.facts.to_numpy().tolist()


def printed(run):
    return published.lookup("cfa_02", cfa.need("cfa_02", run.method)).mean


def test_the_published_ranking_agrees_with_itself():
    ((ours, theirs, correlation),) = strip(printed)
    assert ours == theirs
    assert (ours, correlation) == ("CFA: 43.9", "+1.00")


def test_a_reversed_ranking_has_another_winner_and_the_opposite_correlation():
    (row,) = strip(lambda run: 100 - printed(run))
    assert row == ["Source: 38.1", "CFA: 43.9", "−1.00"]


def test_the_published_winner_is_one_of_the_rows_that_ran():
    ((_, theirs, _),) = strip(printed, skip=["tfa", "cfa_f", "cfa_c", "cfa"])
    assert theirs == "SHOT-IM: 45.7"


def test_each_comparison_has_a_row_and_a_tie_names_both():
    def error(run):
        tent = {1: 20, 2: 30}.get(run.stream.severity, 70)
        return {"tent": tent, "cfa": 30, "shot_im": 40}.get(run.method, 50)

    rows = [row[:2] for row in strip(error, "cfa_04")]
    assert rows[:3] == [
        ["Severity 1", "Tent: 20.0"],
        ["Severity 2", "Tent; CFA: 30.0"],
        ["Severity 3", "CFA: 30.0"],
    ]
    assert len(rows) == 6
