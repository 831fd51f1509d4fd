"""Whatever goes wrong, no finished run is lost and no wrong result is served."""

import errno
import multiprocessing
import os
import random
import shutil
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from tqdm import tqdm

import shiftlab
from shiftlab import SourceStats, tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.models import checkpoint
from shiftlab.report.results import Results
from shiftlab.stages import adapt, download, finetune
from shiftlab.stages.runner import run_stage
from shiftlab.store import entries, flags, table
from shiftlab.study import plan
from shiftlab.study.tasks import Tasks
from shiftlab.workers import computing
from tests import studies
from tests.studies import everything


def values():
    chosen = studies.params()
    chosen["scales"]["mini"]["grid"]["seeds"] = [1, 2, 3]
    return chosen


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("undisturbed")
    everything(studies.load(root, values()))
    return root


@pytest.fixture
def study(finished, tmp_path):
    return studies.load(shutil.copytree(finished, tmp_path / "copie à moi"))


def records(study):
    return {path: path.stat().st_mtime_ns for path in study.layout.store.glob("run/*/[!.]*")}


def flip(path, at=-20):
    content = bytearray(path.read_bytes())
    content[at] ^= 0xFF
    path.write_bytes(content)


def test_two_cold_runs_give_the_same_bytes(finished, tmp_path):
    everything(studies.load(tmp_path, values()))
    assert studies.outputs(tmp_path) == studies.outputs(finished)


@pytest.mark.slow
def test_twenty_kills_at_random_moments_change_nothing(tmp_path):
    many = values()
    many["scales"]["mini"]["grid"]["seeds"] = list(range(40))
    calm, rough = (studies.load(tmp_path / name, many) for name in ("calm", "rough"))
    everything(calm)

    def victim():
        tqdm.set_lock(threading.RLock())  # a kill may leave the default one held, in every fork
        everything(rough)

    moments = random.Random(0)
    kept = {}
    for kill in range(20):
        process = multiprocessing.get_context("fork").Process(target=victim)
        process.start()
        # Wait for some more files, then a little longer: the kills spread over all the stages.
        while process.is_alive() and len(list(rough.layout.store.glob("*/*/[!.]*"))) < 7 * (
            kill - 3
        ):
            time.sleep(0.002)
        time.sleep(moments.uniform(0, 0.04 if kill > 3 else 0.3))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert kept.items() <= records(rough).items()
        kept = records(rough)
    everything(rough)
    assert kept
    assert studies.outputs(rough.layout.root) == studies.outputs(calm.layout.root)


def test_a_full_disk_keeps_the_finished_runs(study, finished, monkeypatch, capsys):
    for path in (*records(study), *study.layout.entries("adapt_cfa").glob("run.*")):
        if tensorfile.peek(path)["info"]["run"]["method"] == "cfa":
            path.unlink()
    known = len(records(study))
    write = Path.write_bytes

    def fills_up(path, content):
        if len(records(study)) < known + 2:
            return write(path, content)
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fills_up)
        with pytest.raises(ShiftlabError, match=r"No space left on device\. Free some disk"):
            adapt.run(study, "cfa")
    assert not list(study.layout.store.rglob("*.part"))
    everything(study)
    assert "4 to compute, 2 already in the store" in capsys.readouterr().err
    assert studies.outputs(study.layout.root) == studies.outputs(finished)


def test_too_little_disk_and_missing_files_are_reported_together(tmp_path, monkeypatch):
    chosen = studies.params(datasets={"mine": {"kind": "arrays", "test": "absent.npz"}})
    chosen["models"]["net"]["weights"] = "absent.safetensors"
    chosen["comparisons"]["mini"]["targets"] = ["mine", "mnist5k_c", "svhn"]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(1, 1, 0))
    with pytest.raises(ShiftlabError, match=r"(?s)absent\.npz.*absent\.safetensors.*GB free"):
        download.run(studies.load(tmp_path, chosen))
    assert not (tmp_path / "data").exists()


def test_an_experiments_copy_without_the_images_names_the_option_that_copies_them(tmp_path):
    chosen = studies.params(datasets={"mine": {"kind": "arrays", "test": "absent.npz"}})
    chosen["comparisons"]["mini"]["targets"] = ["mine"]
    with pytest.raises(ShiftlabError, match="--copy-paths"):
        download.run(studies.load(tmp_path / ".dvc/tmp/exps/copy", chosen))


@pytest.mark.parametrize(
    "pattern",
    ["run/*/*", "weights/*/*", "moments/*/*", "images/*/*", "labels/*/*", "pixels/*.index"],
)
def test_a_damaged_store_entry_is_made_again(study, finished, pattern):
    for path in study.layout.store.glob(pattern):
        flip(path)
    if "pixels" in pattern:
        studies.forget_runs(study.layout.root)
    everything(study)
    assert studies.outputs(study.layout.root) == studies.outputs(finished)


def test_damaged_cached_pixels_never_reach_a_result(study, finished):
    studies.forget_runs(study.layout.root)
    job = Tasks(study).runs("cfa")[0]
    flip(study.layout.store / f"pixels/{job.parts[0].key.digest}.rows")
    everything(study)
    assert studies.outputs(study.layout.root) == studies.outputs(finished)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.mark.parametrize("harm", [truncate, flip])
@pytest.mark.parametrize("folder", ["models", "stats"])
def test_damaged_weights_and_moments_are_never_used(study, folder, harm):
    harm(study.layout.outputs / folder / "net.safetensors")
    for kind in ("weights", "moments"):
        shutil.rmtree(study.layout.store / kind)
    studies.forget_runs(study.layout.root)
    with pytest.raises(ShiftlabError, match=r"of 'net' are missing or outdated.*dvc repro"):
        adapt.run(study, "cfa")


@pytest.mark.parametrize(("folder", "kind"), [("models", "weights"), ("stats", "moments")])
def test_newer_weights_and_moments_are_refused(study, folder, kind):
    path = study.layout.outputs / folder / "net.safetensors"
    tensorfile.write(path, kind, 99, *tensorfile.read(path, kind, 98, ""))
    with pytest.raises(ShiftlabError, match=rf"{kind} format 99.*Upgrade shiftlab"):
        (checkpoint.load if kind == "weights" else SourceStats.load)(path)


def test_no_damage_to_a_results_file_is_ever_served(study):
    path = study.layout.results("cfa")
    whole = path.read_bytes()
    for harm in [truncate, *(lambda p, at=at: flip(p, at) for at in range(0, len(whole), 53))]:
        path.write_bytes(whole)
        harm(path)
        with pytest.raises(ShiftlabError, match=r"cfa\.parquet is damaged.*dvc"):
            table.read(path)


def test_newer_results_are_refused(study, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(table, "VERSION", 99)
        patch.setitem(entries.VERSIONS, "run", 99)
        studies.forget_runs(study.layout.root)
        adapt.run(study, "cfa")
    with pytest.raises(ShiftlabError, match=r"results format 99.*Upgrade shiftlab"):
        table.read(study.layout.results("cfa"))
    with pytest.raises(ShiftlabError, match=r"run format 99.*Upgrade shiftlab"):
        Results.load(study).record(study.all_runs("cfa")[0])


def test_results_of_other_settings_are_not_served(study):
    studies.edit(study.layout.root, "methods.pl.lr", 0.5)
    results = Results.load(studies.load(study.layout.root))
    assert (set(results.frame.method), results.pending) == ({"source", "cfa"}, 6)


def test_own_data_is_only_read_and_a_change_to_it_is_refused(study, tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    digits = study.data.open("mnist5k", images=128)
    pixels = digits.read(np.arange(128))
    np.savez(folder / "test.npz", images=pixels, labels=digits.labels)
    folder.chmod(0o555)
    own = {"mine": {"kind": "arrays", "test": str(folder / "test.npz")}}
    studies.edit(study.layout.root, "datasets", own)
    studies.edit(study.layout.root, "comparisons.mini.targets", ["mine"])
    study = studies.load(study.layout.root)
    stamp = folder.stat().st_mtime_ns
    everything(study)
    assert folder.stat().st_mtime_ns == stamp  # which holds for root too, whom no mode stops

    folder.chmod(0o755)
    np.savez(folder / "test.npz", images=255 - pixels, labels=digits.labels)  # of the same size
    assert plan.plan(study)["done"] == 0
    studies.forget_runs(study.layout.root)
    shutil.rmtree(study.layout.store / "pixels")
    with pytest.raises(ShiftlabError, match=r"'mine' has changed.*dvc repro -f download"):
        adapt.run(study, "cfa")


@pytest.fixture
def own_weights(study):
    """A study whose model is a file of the user's, and a way to overwrite that file."""
    path = shutil.copy(study.layout.weights("net"), study.layout.root / "mine.safetensors")
    studies.edit(study.layout.root, "models.net.weights", path.name)
    studies.edit(study.layout.root, "models.net.recipe", None)
    study = studies.load(study.layout.root)
    download.run(study)

    def overwrite():
        classifier = checkpoint.load(path)
        classifier.module.head.bias.data += 1
        classifier.save(path)

    return study, overwrite


def test_weights_changed_after_their_manifest_are_refused_until_it_is_renewed(own_weights):
    study, overwrite = own_weights
    finetune.run(study)
    before = checkpoint.load(study.layout.weights("net")).module.head.bias
    assert "models" not in [each["work"] for each in plan.plan(study)["stale"]]

    overwrite()
    with pytest.raises(ShiftlabError, match=r"model 'net' .* has changed.*-f download"):
        finetune.run(study)
    assert plan.plan(study)["stale"][0] == {
        "work": "models",
        "count": 1,
        "why": "other starting weights",
    }
    download.run(study)
    finetune.run(study)
    assert checkpoint.load(study.layout.weights("net")).module.head.bias.equal(before + 1)


def test_weights_changed_during_the_stage_are_never_filed(own_weights, monkeypatch):
    study, overwrite = own_weights
    known = set(study.layout.store.glob("weights/*/*"))
    produce = computing.produce

    def overwrite_and_produce(*arguments):
        overwrite()
        return produce(*arguments)

    monkeypatch.setattr(computing, "produce", overwrite_and_produce)
    with pytest.raises(ShiftlabError, match="weights of 'net' have changed"):
        finetune.run(study)
    assert set(study.layout.store.glob("weights/*/*")) == known


def test_no_report_is_drawn_once_the_users_files_have_changed(own_weights, monkeypatch):
    study, overwrite = own_weights
    overwrite()
    shutil.copy(studies.REPOSITORY / "dvc.yaml", study.layout.root)
    monkeypatch.chdir(study.layout.root)
    with pytest.raises(ShiftlabError, match=r"model 'net' .* has changed"):
        run_stage("figures")
    assert not study.layout.report.exists()


def test_a_run_that_diverges_or_collapses_is_flagged_and_the_others_go_on(study):
    rows = [
        "pl",
        {"method": "pl", "settings": {"lr": 3.0, "modulate": "all"}},
        {"method": "pl", "settings": {"lr": 1e28, "clip": None, "modulate": "all"}},
    ]
    studies.edit(study.layout.root, "comparisons.mini.methods", rows)
    study = studies.load(study.layout.root)
    adapt.run(study, "pl")
    results = Results.load(study)
    sound, huge, absurd = list(dict.fromkeys(results.frame.settings))
    status = results.frame.groupby("settings").status.agg(set)
    assert [status[huge], status[absurd]] == [{"collapsed"}, {"diverged"}]
    assert "diverged" not in status[sound]
    frame = table.read(study.layout.results("pl")).query("status == 'diverged'")
    assert all(curve[-1] == 100 and len(curve) == 2 for curve in frame.curve)


FRAIL = """
import shiftlab

class Frail(shiftlab.Method):
    def step(self, images, labels):
        return self.predict(images).logits if self.seed != 2 else {}["absent"]
"""


def test_runs_that_raise_are_named_after_the_others_have_finished(study):
    (study.layout.root / "methods").mkdir()
    study.layout.own_method("frail").write_text(FRAIL)
    studies.edit(study.layout.root, "own_methods", {"frail": {}})
    studies.edit(study.layout.root, "comparisons.mini.methods", ["frail"])
    known = records(study)
    with pytest.raises(ShiftlabError, match="2 of 6 runs failed") as error:
        adapt.run(studies.load(study.layout.root), "frail")
    assert len(records(study)) == len(known) + 4
    for fact in ["KeyError: 'absent'", "frail.py, line 6", "snow, severity 5, seed 2", "pixelate"]:
        assert fact in str(error.value)


def test_the_plan_counts_what_the_store_holds(study):
    shutil.rmtree(study.layout.outputs / "entries")  # or it would give the run back
    next(study.layout.store.glob("run/*/*")).unlink()
    summary = plan.plan(study)
    assert (summary["runs"], summary["done"], summary["images"]) == (14, 13, 14 * 128)


def test_the_store_can_be_bypassed(study, finished, monkeypatch, capsys):
    monkeypatch.setenv("SHIFTLAB_RECOMPUTE", "1")
    known = records(study)
    adapt.run(studies.load(study.layout.root), "pl")
    assert (
        len(records(study).items() - known.items())
        == len(known.items() - records(study).items())
        == 6
    )
    assert "6 to compute, 0 already" in capsys.readouterr().err
    assert studies.outputs(study.layout.root) == studies.outputs(finished)


def test_a_new_rule_for_a_flag_reaches_old_runs_without_computing_them(study, monkeypatch):
    known = records(study)
    monkeypatch.setattr(flags, "status", lambda *_: "collapsed")
    adapt.run(study, "cfa")
    assert set(table.read(study.layout.results("cfa")).status) == {"collapsed"}
    assert set(shiftlab.load_runs(study.layout.root).status) == {"collapsed"}
    assert records(study) == known
