"""Real DVC and real notebooks, on a miniature study in a folder with a space and an accent.

Most tests share one study. Each leaves it up to date, so they pass alone and in any order.
"""

import json
import os
import random
import re
import shutil
import signal
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from shiftlab.stages import adapt
from shiftlab.store import table
from tests import studies

pytestmark = pytest.mark.slow

UPSTREAM = {"finetune", "source_stats"}
ALWAYS = {"download"}
ADAPTATION = {"adapt_source", "adapt_pl", "adapt_cfa", "adapt_sar"}  # SAR has no run here


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("dvc") / "my étude"
    project = studies.Project(root, studies.params(), methods=["source", "pl", "cfa", "sar"])
    output = project.run("dvc", "repro")
    assert ran(output) == UPSTREAM | ADAPTATION | {"figures"}
    assert "is empty" not in output
    return project


def ran(output):
    return set(re.findall(r"Running stage '(\w+)@", output)) - ALWAYS


def named(project):
    status = json.loads(project.run("dvc", "status", "--json"))
    return {stage.partition("@")[0] for stage in status} - ALWAYS


def computed(output):
    return {name: int(n) for name, n in re.findall(r"(\w+) runs: (\d+) to compute", output)}


def results(project, method):
    return table.read(project.root / f"data/mini/results/{method}.parquet")


def records(project):
    return set((project.root / ".store/run").rglob("*.gz"))


def append(path, text):
    path.write_text(path.read_text() + text)


def kill(process):
    """DVC and all that it started. A kernel has a process group of its own."""
    for each in [process, *psutil.Process(process.pid).children(recursive=True)]:
        with suppress(ProcessLookupError):
            os.kill(each.pid, signal.SIGKILL)


GATE = """
def start(self):
    import pathlib, time
    gate, done = pathlib.Path("gate"), list(pathlib.Path(".store/run").rglob("*.gz"))
    while gate.exists() and gate.read_text() == str(len(done)):
        pathlib.Path("reached").touch()
        time.sleep(0.02)
PL.start = start
"""


@contextmanager
def held(project, after):
    """Start `dvc repro`, and hold PL, which has GATE in it, once `after` more runs are done.
    Removing the yielded gate lets it go on."""
    gate = project.root / "gate"
    reached = project.root / "reached"
    gate.write_text(str(len(records(project)) + after))
    process = project.start("dvc", "repro")
    try:
        while not reached.exists():
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.02)
        yield process, gate
    finally:
        gate.unlink(missing_ok=True)
        process.wait()
        reached.unlink(missing_ok=True)


def test_a_second_repro_runs_nothing_and_sources_are_untouched(project):
    (project.root / "src/shiftlab/store/__pycache__").mkdir(exist_ok=True)
    (project.root / "src/shiftlab/store/__pycache__/stray.pyc").write_bytes(b"new")
    files = [project.root / "dvc.lock", *project.root.glob("data/**/*.*")]
    before = [file.read_bytes() for file in files]
    assert ran(project.run("dvc", "repro")) == set()
    assert [file.read_bytes() for file in files] == before
    for notebook in (studies.REPOSITORY / "notebooks").glob("*.py"):
        assert (project.root / "notebooks" / notebook.name).read_bytes() == notebook.read_bytes()


def test_editing_a_rate_reruns_that_method_and_the_figures(project):
    """The file is saved as an editor on Windows might."""
    studies.edit(project.root, "methods.pl.lr", 0.5)
    path = project.root / "params.yaml"
    text = path.read_text().replace("  pl: {lr: 0.5}", "  pl: {lr: 4e-3}")
    assert "4e-3" in text
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert named(project) == {"adapt_pl", "figures"}
    output = project.run("dvc", "repro")
    assert ran(output) == {"adapt_pl", "figures"}
    assert {json.loads(text)["lr"] for text in results(project, "pl").settings} == {0.1}


def test_editing_a_loss_reruns_that_method_and_serves_nothing_stale(project):
    before = results(project, "pl")
    append(project.root / "src/shiftlab/methods/pl.py", "\nPL.loss = lambda self, batch: None\n")
    assert named(project) == {"adapt_pl", "figures"}
    output = project.run("dvc", "repro")
    assert ran(output) == {"adapt_pl", "figures"}
    assert computed(output) == {"pl": len(before)}
    stepped = [
        {json.loads(text)["stepped"] for text in frame.diagnostics}
        for frame in (before, results(project, "pl"))
    ]
    assert stepped == [{1}, {0}]


def test_a_plot_a_label_a_title_and_a_comment_compute_nothing(project):
    before = studies.entries(project.root)
    studies.edit(project.root, "models.net.label", "A new name")
    studies.edit(project.root, "comparisons.mini.title", "A new title")
    append(project.root / "src/shiftlab/methods/core/method.py", "\n# A comment.\n")
    append(project.root / "src/shiftlab/report/style.py", '\nRC["font.size"] = 9\n')
    project.run("dvc", "repro")
    assert studies.entries(project.root) == before
    assert "A new name" in (project.root / "reports/mini/tables/own_mini.md").read_text()


def test_adding_a_seed_computes_only_that_seed(project):
    before = results(project, "cfa").set_index("id").error
    studies.edit(project.root, "scales.mini.grid.seeds", [7, 1])
    output = project.run("dvc", "repro")
    assert not ran(output) & UPSTREAM
    assert computed(output) == {"pl": 2, "cfa": 2}
    after = results(project, "cfa").set_index("id")
    assert sorted(after.seed) == [1, 1, 7, 7]
    assert after.error[before.index].equals(before)


def test_a_stage_resumes_after_a_kill_a_dead_kernel_and_an_edit_of_params(project):
    def outcome():  # the gate below changes the code, and so the keys
        return table.read_arrow(project.root / "data/mini/results/pl.parquet").drop_columns("key")

    before = outcome()
    total = len(before)
    append(project.root / "src/shiftlab/methods/pl.py", GATE)

    with held(project, after=1) as (process, _):
        assert "is busy" in project.run("dvc", "repro", succeeds=False)  # a second one at once
        kill(process)
    assert not (project.root / "data/mini/results/pl.parquet").exists()

    with held(project, after=0) as (process, _):
        children = psutil.Process(process.pid).children(recursive=True)
        (kernel,) = (child for child in children if "ipykernel_launcher" in child.cmdline())
        kernel.kill()
        assert "kernel running notebooks/adapt.py died" in process.communicate()[0]

    with held(project, after=0) as (process, gate):
        settled = (project.root / "params.yaml").read_bytes()
        studies.edit(project.root, "methods.pl.lr", 0.002)
        gate.unlink()
        output = process.communicate()[0]
    assert computed(output) == {"pl": total - 1}
    assert "params.yaml changed while the stage was running" in output

    (project.root / "params.yaml").write_bytes(settled)
    assert computed(project.run("dvc", "repro")) == {"pl": 0}
    assert outcome().equals(before)


def test_code_edited_during_a_stage_fails_it_and_is_never_filed(project):
    path = project.root / "src/shiftlab/methods/pl.py"
    known = records(project)
    settled = path.read_bytes()
    append(path, GATE + "PL.again = True\n")
    with held(project, after=1) as (process, gate):
        path.write_bytes(settled)
        gate.unlink()
        assert "pl.py changed while the stage was running" in process.communicate()[0]
    assert len(records(project) - known) == 1  # the run that ended before the edit
    assert computed(project.run("dvc", "repro")) == {"pl": 0}


def test_metrics_plots_experiments_and_a_remote(project, tmp_path):
    project.run("dvc", "remote", "add", "--default", "--force", "local", str(tmp_path))
    project.run("git", "add", "--all")
    project.run("git", "commit", "--quiet", "--message", "A study")
    metrics = json.loads(project.run("dvc", "metrics", "show", "--json"))
    assert '"cfa"' in json.dumps(metrics[""]["data"]["reports/mini/metrics.json"]["data"]).lower()

    output = project.run("dvc", "exp", "run", "-S", "methods.cfa.lr=0.01")
    assert ran(output) == {"adapt_cfa", "figures"}
    assert {json.loads(text)["lr"] for text in results(project, "cfa").settings} == {0.25}
    plots = json.loads(project.run("dvc", "plots", "diff", "--json", "--out", str(tmp_path / "p")))
    assert sorted(plots["data"]["reports/mini/errors.csv"][0]["revisions"]) == ["HEAD", "workspace"]

    before = studies.outputs(project.root)
    project.run("dvc", "push")
    for folder in ("data", ".dvc/cache", ".store"):
        shutil.rmtree(project.root / folder)
    project.run("dvc", "pull")
    assert studies.outputs(project.root) == before
    assert ran(project.run("dvc", "repro")) == set()
    assert computed(project.run("dvc", "repro", "--force", "--single-item", "adapt_cfa")) == {
        "cfa": 0
    }


def test_gc_and_checkout_cost_another_scale_nothing(project):
    mini = studies.params()["scales"]["mini"]
    before = studies.entries(project.root)
    studies.edit(project.root, "scales.other", mini)
    studies.edit(project.root, "scale", "other")
    project.run("dvc", "repro", "finetune")
    project.run("dvc", "gc", "--workspace", "--force")
    project.run("dvc", "checkout", "--force", "--allow-missing")
    shutil.rmtree(project.root / "data/mini", ignore_errors=True)
    studies.edit(project.root, "scale", "mini")
    project.run("dvc", "repro")
    assert studies.entries(project.root) == before


def test_the_example_method_gets_a_stage_a_cache_and_a_row(project):
    example = studies.REPOSITORY / "examples/own_method/methods/confident.py"
    shutil.copy(example, project.root / "methods")
    studies.edit(project.root, "own_methods", {"confident": {"threshold": 0.3}})
    rows = ["source", "pl", "cfa", "confident"]
    studies.edit(project.root, "comparisons.mini.methods", rows)
    output = project.run("dvc", "repro")
    assert ran(output) == {"adapt_own", "figures"}
    assert "Running stage 'adapt_own@mini-confident'" in output
    assert computed(output)["confident"] == len(results(project, "pl"))
    assert "Confident" in (project.root / "reports/mini/tables/own_mini.md").read_text()
    assert "up to date" in project.run("dvc", "status", "adapt_own")


def test_kills_of_dvc_and_its_two_workers_in_every_stage_change_nothing(tmp_path):
    values = studies.params(compute={"workers": 2, "device": "cpu"})
    values["scales"]["mini"]["grid"]["seeds"] = list(range(60))
    values["comparisons"]["mini"]["methods"] = ["cfa"]
    calm = studies.load(tmp_path / "calm", values | {"compute": {"workers": 1, "device": "cpu"}})
    studies.prepare(calm)
    adapt.run(calm, "cfa")

    rough = studies.Project(tmp_path / "rough", values, methods=["cfa"])
    moments = random.Random(0)
    kept = {}
    # Each kill comes a random time after one of these lines, so that they spread over the stages.
    cues = ["stage download", "data sets:", "models:", "moment files:", *["cfa runs:"] * 3, "Runs:"]
    for cue in cues:
        process = rough.start("dvc", "repro")
        for line in process.stdout:
            if any(later in line for later in cues[cues.index(cue) :]):
                break
        time.sleep(moments.uniform(0, 0.8))
        kill(process)
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        now = {path: path.stat().st_mtime_ns for path in records(rough)}
        assert kept.items() <= now.items()
        kept = now
    rough.run("dvc", "repro")
    assert ran(rough.run("dvc", "repro")) == set()
    assert studies.outputs(rough.root) == studies.outputs(calm.layout.root)
