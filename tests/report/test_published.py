"""The published per-corruption cells go in as results, and the published means must come out."""

import csv
import io
from collections import namedtuple
from importlib.resources import files

import pytest

from shiftlab.report import published
from shiftlab.report.tables import render_tables
from tests.report import made_up

Fed = namedtuple("Fed", "study errors tables")


def study(tables, grid=(), roles=(), **changes):
    later = {"later_vit": "vit_b16_augreg2", "later_data": "imagenet_c"}
    return made_up.study(tables, grid, {"roles": later | dict(roles)}, "paper", **changes)


def results(study, errors=()):
    errors = dict(errors)
    return made_up.results(study, lambda run: {"error": errors.get(run, 50.0)})


def beside(table):
    return list(csv.DictReader(io.StringIO(table.files.get(f"{table.name}_published.csv", ""))))


@pytest.fixture(scope="module")
def fed():
    """Feed in the errors of each cell that covers one stream, and no mean of several."""
    paper = study(["cfa", "nhl", "generated", "later_01", "benchmark_01"])
    errors = {}
    for cell in published.cells():
        runs = paper.runs(cell.need)
        if len({run.stream for run in runs}) == 1 and cell.table != "nhl_s2":
            for run in runs:  # seeds 1, 2 and 3 lie one deviation apart
                errors[run] = cell.mean + (cell.std or 0) * (run.seed - 2 if run.seed else 0)
    tables = {table.name: table for table in render_tables(results(paper, errors))}
    return Fed(paper, errors, tables)


@pytest.mark.slow
def test_every_published_cell_has_its_place_in_a_table(fed):
    placed = sum(len(beside(table)) for table in fed.tables.values())
    # Table 5 prints its Source cell in both columns.
    assert placed - 1 == len(published.cells()) == 2537 + 1431 + 4 + 1 + 4 + 6
    for cell in published.cells():
        assert published.lookup(cell.table, cell.need) is cell


@pytest.mark.slow
def test_the_published_cells_give_back_the_published_means(fed):
    paper, errors, tables = fed
    # No paper prints the parts of these, and two rows of S4 each lack one cell.
    whole_only = {"cfa_06", "nhl_s2", "nhl_s3", "nhl_m1", "nhl_m4"}
    whole_only |= {"generated_01", "benchmark_01", "later_01"}
    incomplete = [
        cell
        for cell in published.cells()
        if cell.table not in whole_only and not set(paper.runs(cell.need)) <= errors.keys()
    ]
    assert [cell.table for cell in incomplete] == ["nhl_s4"] * 2
    rows = [row for name in tables.keys() - whole_only for row in beside(tables[name])]
    assert {row["differs_in"].partition(" (")[0] for row in rows} == {"", "checkpoint"}
    # The parts and the whole are each rounded to 0.05, and 15 cells differ by 0.1 between tables.
    pairs = [(float(row["value"]), float(row["published"])) for row in rows]
    far = [theirs for ours, theirs in pairs if abs(ours - theirs) > 0.1001]
    assert sorted(far) == sorted(cell.mean for cell in incomplete)
    assert len(rows) > 3900


@pytest.mark.slow
def test_the_headline_numbers_land_in_the_right_cells(fed):
    def cell(name, column, **labels):
        rows = csv.DictReader(io.StringIO(fed.tables[name].files[f"{name}.csv"]))
        (row,) = [row for row in rows if labels.items() <= row.items()]
        return round(float(row[column]), 1)

    assert cell("cfa_02", "ImageNet-C", Method="CFA") == 43.9
    assert cell("cfa_02", "MNIST-M", Method="Tent") == 53.0
    assert cell("cfa_04", "CFA", Severity="Mean") == 19.8
    assert cell("cfa_07", "Tent, no clipping std", Severity="4") == 23.0
    assert cell("cfa_07", "CFA", Severity="8", σ="0.70") == 89.8
    assert cell("nhl_s4", "Mean", Severity="1", Model="WRN-28-10", Method="Source") == 13.1
    assert cell("nhl_s6", "fg", Severity="1", Method="Source") == 91.0


@pytest.mark.slow
def test_what_the_papers_leave_open_is_never_a_match(fed):
    def matches(name):
        return [not cell.differs for cell in fed.tables[name].filled.paired]

    assert matches("nhl_s2") == [False] * 4
    assert matches("nhl_m4") == [False]
    assert matches("later_01") == [True] * 4
    assert "mr-eggplant/FOA" in fed.tables["later_01"].files["later_01_published.md"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({}, ""),
        ({"models": {"beit_l16": {"label": "mine"}}}, ""),
        ({"datasets": {"imagenet_c": {"path": "elsewhere"}}}, ""),
        ({"roles": {"beit_l16": "beit_b16"}}, "checkpoint"),
        ({"models": {"beit_l16": {"mean": 0.4}}}, "normalisation"),
        ({"roles": {"imagenet_c": "imagenet_c_5000"}}, "data; number of images"),
        ({"grid": {"images": 5000}}, "number of images"),
        ({"grid": {"precision": "fp32"}}, ""),
        ({"grid": {"precision": "bf16"}}, "precision"),
        ({"grid": {"rate_factor": 2}}, "setting lr"),
        ({"methods": {"cfa": {"moments": 2}}}, "setting moments"),
    ],
)
def test_a_run_that_differs_names_the_field_and_gets_no_difference(change, field):
    (table,) = render_tables(results(study("cfa_04", **change)))
    last = beside(table)[-1]
    assert (last["column"], last["published"], last["differs_in"]) == ("CFA", "19.8", field)
    assert last["difference"] == ("" if field else "30.2")
    assert ("match the published setup" in table.files["cfa_04_published.md"]) == (not field)
    for each in field.split("; "):
        assert each in table.files["cfa_04_published.md"]


def test_a_retrained_model_and_an_unverified_copy_are_named_and_are_no_match():
    paper = study(["nhl_s4", "nhl_s6", "cfa_04"], {"corruptions": ["fog"], "severities": [1]})
    paper.data.mark_unverified("imagenet_c")
    rows = [row for table in render_tables(results(paper)) for row in beside(table)]
    differences = {row["model"]: row["differs_in"] for row in rows}
    assert differences["wrn28_10"] == differences["resnet18"] == ""
    assert "retrained" in differences["resnet26"]
    assert "published one is unknown" in differences["resnet18_ttt"]
    assert differences["beit_l16"] == "data (an unverified copy)"


def test_table_8_warns_that_its_resnets_will_miss():
    (table,) = render_tables(results(study(["cfa_08"])))
    assert "23.87" in table.files["cfa_08_published.md"]


def test_robustbenchs_subset_matches_only_as_robustbench_resized_it():
    paper = study(["nhl_s3"], datasets={"imagenet_c_5000": {"resize": None}})
    (table,) = render_tables(results(paper))
    assert {row["differs_in"] for row in beside(table)} == {"data"}


def test_some_corruptions_are_set_against_the_papers_mean_over_the_same_ones():
    two = ["gaussian_noise", "snow"]
    with (files(published) / "cfa.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    rows = [row for row in rows if row["table"] == "16" and row["method"] == "cfa"]
    parts = [float(row["error_mean"]) for row in rows if row["corruption"] in two]
    assert len(parts) == 2 * 5
    by_severity, weights = render_tables(results(study(["cfa_04", "cfa_06"], {"corruptions": two})))
    last = beside(by_severity)[-1]
    assert (float(last["published"]), last["differs_in"]) == (pytest.approx(sum(parts) / 10), "")
    # Of the other weights, the paper prints only the means over all fifteen.
    assert [row["β₁, β₂"] for row in beside(weights)] == ["1, 1"]


@pytest.mark.parametrize("name", ["cfa.csv", "nhl.csv", "nhl_time.csv"])
def test_the_shipped_numbers_are_the_transcribed_ones(shared, name):
    assert (files(published) / name).read_bytes() == (shared / "published" / name).read_bytes()
