"""The sentences that read a table follow its results, and turn when they do."""

import pytest

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.papers import cfa
from shiftlab.papers.table import Formula
from shiftlab.report import published
from shiftlab.report.tables import render_tables
from shiftlab.report.words import quoted
from tests.report import made_up

SKIP = ["cifar10_c", "cifar100_c", "mnist", "mnist_m", "imagenet_sketch"]
FOUR = ["gaussian_noise", "fog", "contrast", "pixelate"]


def reading(error, table="cfa_02", scale=(), **grid):
    grid = {
        "skip": [*SKIP, "tfa", "cfa_f", "cfa_c"],
        "seeds": [1],
        "corruptions": [*CORRUPTIONS],
    } | grid
    study = made_up.study([table], grid, scale)
    (table,) = render_tables(made_up.results(study, lambda run: {"error": error(run)}))
    return table.reading


def printed(run):
    return published.lookup("cfa_02", cfa.need("cfa_02", run.method)).mean


def test_the_published_ranking_agrees_with_itself():
    theirs, ours, verdict = reading(printed).splitlines()
    lead = "CFA has the lowest error: 43.9 %, against 45.7 for SHOT-IM."
    assert (theirs, ours) == (f"- **Published:** {lead}", f"- **We find:** {lead}")
    assert "Yes." in verdict and "+1.00" in verdict


def test_a_reversed_ranking_is_called_reversed():
    theirs, ours, verdict = reading(lambda run: 100 - printed(run)).splitlines()
    assert "CFA has the lowest error" in theirs
    assert "Source has the lowest error: 38.1 %" in ours
    assert "Worse than no adaptation: T3A, PL, Tent, SHOT-IM and CFA." in ours
    assert "No, the ranking is reversed." in verdict and "−1.00" in verdict


def test_another_winner_is_agreement_only_in_part():
    said = reading(lambda run: 40 if run.method == "shot_im" else printed(run))
    assert "SHOT-IM has the lowest error: 40.0 %, against 43.9 for CFA" in said
    assert "In part. Of the published rows, another one is lowest here" in said


def test_a_scale_without_verdicts_does_not_say_whether_it_agrees():
    assert "agree" not in reading(printed, scale={"verdicts": False})


@pytest.mark.parametrize(("pixelate", "said"), [(7, "pixelate alone gives 70 %"), (1.5, None)])
def test_a_corruption_that_carries_a_lead_is_named(pixelate, said):
    def error(run):
        lead = pixelate if run.stream.corruptions == ("pixelate",) else 1
        return {"cfa": 40 - lead, "tent": 40}.get(run.method, 50)

    text = reading(error, corruptions=FOUR)
    assert f"Of the lead of CFA over Tent, {said}." in text if said else "alone" not in text


def test_the_severity_at_which_a_trend_breaks_is_named():
    def error(run):
        tent = 70 if run.stream.severity > 3 else 20
        return {"tent": tent, "cfa": 30, "shot_im": 40}.get(run.method, 50)

    said = reading(error, "cfa_04")
    assert "Tent has the lowest error in 3 of 6 comparisons (Severity = 1; Severity = 2; " in said
    assert "Worse than no adaptation: Tent (Severity = 4; Severity = 5)." in said


def test_a_table_of_one_row_is_ranked_by_corruption():
    def error(run):
        need = cfa.need("cfa_03", "source", corruptions=run.stream.corruptions)
        return 100 - published.lookup("cfa_13", need).mean

    others = [model for model in cfa.BACKBONES if model != "vit_b16"]
    said = reading(error, "cfa_13", skip=others, corruptions=[*FOUR, "snow"])
    assert said.endswith("By corruption, the rank correlation is −1.00.")


def test_a_formula_reads_as_plain_text_within_a_sentence():
    assert quoted(Formula([("Ours", False), (r"(\mu^s)", True)])) == "Ours (μ^s)"
