"""A report's own copy of its results."""

from shiftlab.report.kept import keep
from shiftlab.report.labels import column_label
from shiftlab.report.results import Results
from tests.report.made_up import on_disk, save_weights, study

SAMPLE = {"sample": {"kind": "arrays", "label": "my sample", "test": "sample.npz"}}


def test_kept_results_are_told_with_the_data_that_made_them(tmp_path):
    roles = {"resnet26_svhn": "resnet26_svhn_sample", "resnet26": "resnet26_short"}
    made = on_disk(
        tmp_path,
        ["nhl_m4"],
        scale={"roles": roles | {"usps": "sample"}},
        datasets=SAMPLE,
        models={"resnet26_svhn_sample": {"source": "sample"}},
    )
    save_weights(made.study)
    keep(made.study, set(made.frame["method"]))

    today = study(["nhl_m4"], {"images": 100}, {"roles": roles}, root=tmp_path)
    kept, table = Results.load(today, kept=True), today.catalogue["nhl_m4"]
    assert column_label(today, table, table.columns[2]) == "USPS"
    assert column_label(kept.study, table, table.columns[2]) == "my sample"
    assert kept.study.models.spec("resnet26_svhn_sample").source == "sample"
    assert kept.estimate(table.need(table.rows[0], table.columns[2])).mean == 50
