"""The published per-corruption cells go in as results, and the published means must come out."""

import csv
import io
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest

from shiftlab.report import published
from shiftlab.report.results import Results
from shiftlab.report.tables import render_tables
from shiftlab.study.params import Params, read_yaml
from shiftlab.study.study import Study

ROOT = Path(__file__).resolve().parents[2]


def study(tables, grid=None, roles=None, **changes):
    values = read_yaml(ROOT / "params.yaml")
    scale = values["scales"]["paper"]
    scale |= {"tables": tables, "grid": scale["grid"] | (grid or {})}
    scale["roles"] |= roles or {}
    values |= {key: (values[key] or {}) | change for key, change in changes.items()}
    return Study(Params.parse(values), ROOT, "paper")


def results(study, errors=None):
    """Each run has the error given for it, or else 50."""
    rows = {
        run.id: {
            "corruption": "+".join(run.stream.corruptions),
            "severity": run.stream.severity or 0,
            **{"seed": run.seed, "order": run.stream.order},
            **{"data": run.stream.data, "method": run.method},
            "images": run.stream.images or study.data.count(run.stream.data),
            "error": (errors or {}).get(run, 50.0),
            **{"status": "ok", "precision": run.settings["precision"], "diagnostics": "{}"},
            **{"seconds": 1.0, "memory_mb": 10.0, "hardware": "an abacus"},
        }
        for run in study.runs_of(study.items)
    }
    return Results(study, pd.DataFrame.from_dict(rows, orient="index"))


def beside(table):
    return list(csv.DictReader(io.StringIO(table.files.get(f"{table.name}_published.csv", ""))))


@pytest.fixture(scope="module")
def fed():
    """The runs of each cell that covers one stream, and no cell that is a mean of several."""
    paper, errors = study(["cfa", "nhl", "generated", "later_01", "benchmark_01"]), {}
    for cell in published.cells():
        runs = paper.runs(cell.need)
        if len({run.stream for run in runs}) == 1 and cell.table != "nhl_s2":
            for run in runs:  # seeds 1, 2 and 3 lie one deviation apart
                errors[run] = cell.mean + (cell.std or 0) * (run.seed - 2 if run.seed else 0)
    return paper, errors, {table.name: table for table in render_tables(results(paper, errors))}


def test_every_published_cell_has_its_place_in_a_table(fed):
    placed = sum(len(beside(table)) for table in fed[2].values())
    # Table 5 prints its Source cell in both columns.
    assert placed - 1 == len(published.cells()) == 2537 + 1431 + 4 + 1 + 4 + 6
    for cell in published.cells():
        assert published.lookup(cell.table, cell.need) is cell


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
    assert not any(row["differs_in"] for row in rows)
    # The parts and the whole are each rounded to 0.05, and 15 cells differ by 0.1 between tables.
    far = [float(row["published"]) for row in rows if abs(float(row["difference"])) > 0.1001]
    assert sorted(far) == sorted(cell.mean for cell in incomplete)
    assert len(rows) > 3900


def test_the_headline_numbers_land_in_the_right_cells(fed):
    def cell(name, column, **labels):
        rows = csv.DictReader(io.StringIO(fed[2][name].files[f"{name}.csv"]))
        (row,) = [row for row in rows if labels.items() <= row.items()]
        return round(float(row[column]), 1)

    assert cell("cfa_02", "ImageNet-C", Method="CFA") == 43.9
    assert cell("cfa_02", "MNIST-M", Method="Tent") == 53.0
    assert cell("cfa_04", "CFA", Severity="Mean") == 19.8
    assert cell("cfa_07", "Tent, no clipping std", Severity="4") == 23.0
    assert cell("cfa_07", "CFA", Severity="8", σ="0.70") == 89.8
    assert cell("nhl_s4", "Mean", Severity="1", Model="WRN-28-10", Method="Source") == 13.1
    assert cell("nhl_s6", "fg", Severity="1", Method="Source") == 91.0


def test_what_the_papers_leave_open_is_never_a_match(fed):
    assert (fed[2]["nhl_s2"].compared, fed[2]["nhl_s2"].reproduced) == (4, 0)
    assert (fed[2]["nhl_m4"].compared, fed[2]["nhl_m4"].reproduced) == (1, 0)
    assert (fed[2]["later_01"].compared, fed[2]["later_01"].reproduced) == (4, 4)
    assert "mr-eggplant/FOA" in fed[2]["later_01"].published_markdown


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({}, ""),
        ({"models": {"beit_l16": {"label": "mine"}}}, ""),
        ({"datasets": {"imagenet_c": {"path": "elsewhere"}}}, ""),
        ({"roles": {"beit_l16": "beit_b16"}}, "checkpoint"),
        ({"models": {"beit_l16": {"mean": 0.4}}}, "normalisation"),
        ({"roles": {"imagenet_c": "imagenet_c_5000"}}, "data; size"),
        ({"grid": {"images": 5000}}, "size"),
        ({"grid": {"corruptions": ["fog"]}}, "corruptions"),
        ({"grid": {"severities": [5]}}, "severities"),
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
    assert ("match the published setup" in table.published_markdown) == (not field)
    words = field.replace("size", "number of images").split()
    assert not words or words[-1] in table.published_markdown


@pytest.mark.parametrize("name", ["cfa.csv", "nhl.csv", "nhl_time.csv"])
def test_the_shipped_numbers_are_the_transcribed_ones(shared, name):
    assert (files(published) / name).read_bytes() == (shared / "published" / name).read_bytes()
