"""Verdicts on hand-made errors, against intervals worked by hand."""

from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from shiftlab.papers.declare import Figure, Need
from shiftlab.papers.table import Table
from shiftlab.report.claims import CLAIMS
from shiftlab.report.verdicts import Check, Claim, Finding, Gain, judge, paired
from shiftlab.study.study import Study

ROOT = Path(__file__).resolve().parents[2]
T_1, T_2 = 12.7062, 4.3027  # Student's 97.5th percentile at 1 and 2 degrees of freedom


def finding(errors, better="a", worse="b", measure="error"):
    """`errors` is method → corruption → the error of each seed. A side is a string of methods."""

    def of(need):
        rows = [
            ("digits", corruption, 5, 100, error)
            for corruption, seeds in errors.get(need.method, {}).items()
            for error in seeds
        ]
        return pd.DataFrame(rows, columns=["data", "corruption", "severity", "images", "error"])

    sides = [tuple(Need("e", "m", "t", method) for method in side) for side in (better, worse)]
    return judge(Claim("c", "", "cfa_02", (Check("", *sides, measure),)), SimpleNamespace(of=of))


def test_seeds_are_averaged_within_a_stream_and_streams_are_paired():
    errors = {
        "a": {"fog": [9, 11], "snow": [50, 50], "frost": [70, 90]},
        "b": {"frost": [86], "fog": [14], "snow": [55]},
    }
    # The gains are 4, 5 and 6: mean 5, deviation 1. Unpaired, they would be lost in the spread.
    half = T_2 / 3**0.5
    found = finding(errors)
    assert found.gains == (Gain(3, 5.0, pytest.approx((5 - half, 5 + half), abs=1e-4)),)
    assert found.verdict == "holds"
    assert finding(errors, "b", "a").verdict == "fails"


def test_a_gain_on_every_stream_can_be_inconclusive():
    gain = paired([1, 3])  # mean 2, standard error 1
    assert gain.interval == pytest.approx((2 - T_1, 2 + T_1), abs=1e-4)
    assert gain.verdict == "inconclusive"


def test_only_streams_that_both_sides_ran_count_and_one_gives_no_interval():
    found = finding({"a": {"fog": [10, 10], "snow": [0]}, "b": {"fog": [90, 90], "frost": [99]}})
    assert found.gains == (Gain(1, 80.0, None),)
    assert found.verdict == "inconclusive"


def test_equal_errors_decide_nothing_despite_float_noise():
    streams = ["fog", "snow", "frost"]
    errors = {"a": dict.fromkeys(streams, (0.1, 0.2, 0.0)), "b": dict.fromkeys(streams, (0.1,))}
    assert finding(errors).gains == (Gain(3, 0.0, (0.0, 0.0)),)
    assert finding(errors).verdict == "inconclusive"


def test_a_side_without_runs_is_not_run():
    found = finding({"a": {"fog": [1], "snow": [2]}})
    assert (found.verdict, found.weakest) == ("not run", None)


def test_spread_is_the_range_over_settings_on_streams_that_all_ran():
    errors = {
        "a": {"fog": [50], "snow": [40], "frost": [1]},
        "b": {"fog": [52], "snow": [39]},
        "c": {"fog": [10], "snow": [30], "frost": [1]},
        "d": {"fog": [22], "snow": [17], "frost": [99]},
    }
    # Ranges of 2 and 1 against 12 and 13: gains of 10 and 12.
    (gain,) = finding(errors, "ab", "cd", "spread").gains
    assert gain == Gain(2, 11.0, pytest.approx((11 - T_1, 11 + T_1), abs=1e-4))


HOLDS, FAILS, UNSURE = Gain(3, 2, (1, 3)), Gain(3, -1, (-1.5, -0.5)), Gain(3, -4, (-9, 1))


@pytest.mark.parametrize(
    ("gains", "verdict", "weakest"),
    [
        ((HOLDS, HOLDS), "holds", HOLDS),
        ((HOLDS, UNSURE), "inconclusive", UNSURE),
        ((UNSURE, FAILS), "fails", FAILS),
        ((HOLDS, Gain(0)), "inconclusive", HOLDS),
        ((Gain(0), FAILS), "fails", FAILS),
    ],
)
def test_a_claim_needs_all_of_its_checks(gains, verdict, weakest):
    found = Finding(Claim("c", "", "cfa_02", (Check("", (), ()),) * 2), gains)
    assert (found.verdict, found.weakest[1]) == (verdict, weakest)


@pytest.mark.parametrize("scale", ["quick", "paper"])
def test_claims_and_figures_ask_only_for_the_tables_runs(scale):
    study = Study.load(ROOT, scale)
    declared = set(study.runs_of(item for item in study.items if isinstance(item, Table)))
    for claim in CLAIMS:
        assert claim.table in study.catalogue
        for need in claim.needs():
            assert study.runs(need), claim.name
            assert set(study.runs(need)) <= declared, claim.name
    figures = (item for item in study.items if isinstance(item, Figure))
    assert [run.method for run in study.runs_of(figures) if run not in declared] == ["oracle"]
