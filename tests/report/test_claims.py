"""Verdicts against intervals worked by hand, and their coverage on simulated gains."""

from dataclasses import replace

import numpy as np
import pytest

from shiftlab.papers import CLAIMS
from shiftlab.papers.declare import Check, Claim, Figure
from shiftlab.papers.table import Table
from shiftlab.report.intervals import interval
from shiftlab.report.verdicts import Finding, Gain, Outcome, Shift, judge, paired, spread
from shiftlab.study.study import Study
from tests.report.made_up import ROOT, with_predictions

T_1 = 12.7062  # Student's 97.5th percentile at 1 degree of freedom
T_3 = 3.1824  # and at 3


def side(data="digits", **streams):
    """Each stream has a word for each seed, with x for an image that was missed."""
    misses = {}
    for corruption, words in streams.items():
        letters = np.array([list(word) for word in words.split()])
        misses[Shift(data, letters.shape[1], corruption, 5)] = 100.0 * (letters == "x")
    return misses


def test_an_image_keeps_all_its_corruptions():
    better = side(fog="..x.", snow="x...", frost="xxxx")
    worse = side(fog="xxx.", snow="x.x.")
    # Over fog and snow the four images gain 50, 50, 50 and 0: mean 37.5, deviation 25.
    half = T_3 * 25 / 2
    bounds = pytest.approx((37.5 - half, 37.5 + half), abs=1e-2)
    assert paired(better, worse) == Gain(2, 37.5, bounds, won=2)
    assert (paired(worse, better).won, paired(worse, better).lost) == (0, 2)


def test_seeds_that_disagree_widen_the_interval_and_source_meets_each():
    # Every image gains 100 with one seed, and none with the other: standard error 50.
    gain = paired(side(fog=".... xxxx"), side(fog="xxxx"))
    bounds = pytest.approx((50 - 50 * T_1, 50 + 50 * T_1), abs=1e-2)
    assert gain == Gain(1, 50.0, bounds, won=1, seeds=2)


def test_data_sets_weigh_by_their_streams_whatever_their_sizes():
    better = side("a", fog="....", snow="....") | side("b", none="x" * 40)
    worse = side("a", fog="xxxx", snow="xxxx") | side("b", none="." * 40)
    assert paired(better, worse).mean == pytest.approx(100 / 3)
    assert paired(better, worse).won == 2


def test_a_large_gain_on_few_corruptions_holds():
    rng = np.random.default_rng(0)

    def misses(error):
        return 100.0 * (rng.random((1, 2000)) < error)

    fog = Shift("digits", 2000, "fog", 5)
    snow = Shift("digits", 2000, "snow", 5)
    better = {fog: misses(0.2), snow: misses(0.3)}
    worse = {fog: misses(0.75), snow: misses(0.32)}
    assert paired(better, worse).verdict == "holds"
    assert paired(worse, better).verdict == "fails"
    assert paired(better, better) == Gain(2, 0.0, (0.0, 0.0))


@pytest.mark.parametrize(
    ("bounds", "verdict"),
    [
        ((-0.5, 0.5), "no effect"),
        ((0.1, 0.4), "no effect"),
        ((0.1, 0.6), "holds"),
        ((-0.6, -0.1), "fails"),
        ((-0.1, 0.6), "inconclusive"),
        (None, "inconclusive"),
    ],
)
def test_the_verdict_of_an_interval(bounds, verdict):
    assert Gain(4, 0.0, bounds, won=4, lost=4).verdict == verdict


@pytest.mark.parametrize(("won", "verdict"), [(11, "inconclusive"), (12, "holds")])
def test_a_claim_must_also_win_three_quarters_of_its_streams(won, verdict):
    assert Gain(15, 2.0, (1, 3), won, 15 - won).verdict == verdict
    assert Gain(15, -2.0, (-3, -1), 15 - won, won).verdict == verdict.replace("holds", "fails")


def test_one_stream_with_one_seed_gives_a_number_and_no_verdict():
    gain = paired(side(fog="." * 40), side(fog="x" * 39 + "."))
    assert (gain.mean, gain.verdict) == (97.5, "no verdict")
    assert replace(gain, seeds=2).verdict == "holds"


def claim(name):
    return next(each for each in CLAIMS if each.name == name)


def test_a_method_with_one_seed_is_compared_under_that_seed_alone(tmp_path):
    def change(run):
        return {"error": 10 * run.seed} if run.method == "cfa" else {}

    results = with_predictions(tmp_path, ["cfa_12"], {"seeds": [2, 1], "one_seed": ["pl"]}, change)
    against_pl = judge(claim("cfa_beats_pl"), results).weakest.gain
    against_tent = judge(claim("cfa_beats_tent"), results).weakest.gain
    assert (against_pl.seeds, against_tent.seeds) == (1, 2)
    pl_error = results.frame.query("method == 'pl'").error.mean()
    assert against_pl.mean == pytest.approx(pl_error - 20)


def test_a_milder_table_in_which_nhl_loses_decides_its_claim(tmp_path):
    def change(run):
        mild_hundred = run.stream.severity < 5 and "cifar100" in run.model
        return {"error": 70} if run.method == "nhl" and mild_hundred else {}

    tables = ["nhl_m1", "nhl_m2", "nhl_s5"]
    results = with_predictions(tmp_path, tables, {"seeds": [1], "severities": [4, 5]}, change)
    finding = judge(claim("nhl_beats_tent"), results)
    assert (finding.verdict, finding.weakest.gain.mean) == ("fails", 61 - 70)


def test_a_control_shows_what_a_simpler_method_gains_over_the_same_rival(tmp_path):
    def change(run):
        return {"error": 45} if run.settings.get("hebbian_lr") == 0 else {}

    results = with_predictions(tmp_path, ["nhl_m4"], {"seeds": [1]}, change)
    _, gain = judge(claim("nhl_digits"), results).weakest
    assert (gain.mean, gain.control) == pytest.approx((61 - 41, 61 - 45))


def test_under_batch_norm_cfa_has_to_beat_norm(tmp_path):
    def change(run):
        return {"error": 31} if run.method == "norm" else {}  # as CFA's

    results = with_predictions(tmp_path, ["cfa_03"], {"seeds": [1]}, change)
    finding = judge(claim("cfa_backbones"), results)
    assert (finding.verdict, finding.weakest.check.worse[0].method) == ("no effect", "norm")


def test_a_claim_with_a_pending_check_has_no_verdict(tmp_path):
    def is_done(run):
        return (run.method, run.stream.corruptions, run.seed) != ("dua", ("fog",), 2)

    results = with_predictions(tmp_path, ["nhl_m1", "nhl_m2"], is_done=is_done)
    assert judge(claim("nhl_beats_dua"), results).verdict == "pending"
    assert judge(claim("nhl_beats_tent"), results).verdict == "holds"


def test_spread_is_the_range_over_settings_on_streams_that_all_ran():
    settings = [side(fog="xx..", snow="x..."), side(fog="...."), side(fog="xxx.")]
    ((stream, misses),) = spread(*settings).items()
    assert (stream.corruption, misses.mean()) == ("fog", 75)


@pytest.mark.parametrize(("seeds", "luck"), [(1, 0), (2, 0), (3, 0), (3, 0.01), (5, 0.02)])
def test_a_true_gain_is_covered_95_times_in_100(seeds, luck):
    """Images differ in how hard they are and how much they gain, alike under five corruptions.
    `luck` is how far a seed moves the gain of a whole stream. The true gain is 3 points."""
    rng = np.random.default_rng(0)
    trials = 1000
    covered = 0
    for _ in range(trials):
        hard = rng.uniform(0.3, 0.7, 300)
        helped = rng.uniform(-0.17, 0.23, 300)
        shift = rng.normal(0, luck, (seeds, 1))
        worse, better = rng.random((2, 5, seeds, 300))
        gains = 100 * ((worse < hard).mean(0) - (better < hard - helped - shift).mean(0))
        _, (low, high) = interval([gains], [1])
        covered += low <= 3 <= high
    assert covered / trials == pytest.approx(0.95, abs=0.025)


HOLDS = Gain(3, 2, (1, 3), won=3)
FAILS = Gain(3, -1, (-1.5, -0.5), lost=3)
UNSURE = Gain(3, -4, (-9, 1))
NOTHING = Gain(3, 0, (-0.1, 0.1))


@pytest.mark.parametrize(
    ("gains", "verdict", "weakest"),
    [
        ((HOLDS, HOLDS), "holds", HOLDS),
        ((HOLDS, UNSURE), "inconclusive", UNSURE),
        ((UNSURE, FAILS), "fails", FAILS),
        ((UNSURE, NOTHING), "no effect", NOTHING),
        ((HOLDS, Gain(0)), "holds", HOLDS),
        ((Gain(0), FAILS), "fails", FAILS),
    ],
)
def test_a_claim_has_the_verdict_of_its_weakest_check_that_ran(gains, verdict, weakest):
    check = Check((), ())
    outcomes = [Outcome(check, gain) for gain in gains]
    finding = Finding(Claim("c", "", ("cfa_02",), (check, check)), outcomes)
    assert (finding.verdict, finding.weakest.gain) == (verdict, weakest)


@pytest.mark.parametrize("scale", ["quick", "paper"])
def test_claims_and_figures_ask_only_for_the_tables_runs(scale):
    study = Study.load(ROOT, scale)
    declared = set(study.only(item for item in study.items if isinstance(item, Table)).all_runs())
    for claim in CLAIMS:
        assert set(claim.tables) <= set(study.catalogue)
        for need in claim.needs():
            assert study.runs(need), claim.name
            assert set(study.runs(need)) <= declared, claim.name
    figures = study.only(item for item in study.items if isinstance(item, Figure))
    assert [run.method for run in figures.all_runs() if run not in declared] == ["oracle"]
