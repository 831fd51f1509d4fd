"""The manual's Slurm job, on a real Ray head and two workers that keep to the loopback."""

import re
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests import studies

# Each task becomes a node with a home folder of its own, so only the environment can carry the
# token. The head has no core to offer, which leaves all the work to the other two.
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do
    [[ $1 == --ntasks=* ]] && tasks=${1#*=}
    shift
done
node=(--num-cpus=1)
[[ $* == *--head* ]] && node=(--num-cpus=0 --include-dashboard=false)
for _ in $(seq "$tasks"); do
    home=$(mktemp -d "$RAY_TMPDIR/home.XXXX")
    echo '{}' > "$home/ray_bootstrap_config.yaml"
    HOME=$home "$@" "${node[@]}" --object-store-memory=90000000 --dashboard-agent-listen-port=0 \\
        --min-worker-port=0 --max-worker-port=0 2>&1 | tee "$home/log" &
    # Two nodes that start together on one machine would choose the same sockets.
    while kill -0 $! && ! grep -qs 'runtime started' "$home/log"; do sleep 1; done
done
wait
"""
# Ray's switch for keeping to the loopback also forbids a second node, so lift that part alone.
RAY = f"""#!{sys.executable}
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda *_: "127.0.0.1"
main()
"""
# Without `ray_bootstrap_config.yaml` above, Ray's head would ask which cloud it is in. Without
# the empty address below, it would tell its makers that it sends no statistics.
NO_NETWORK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
}
# Tent, except that the first node to reach seed 9 dies, in the middle of a bundle of runs.
FRAGILE = """
import os, pathlib, signal
from shiftlab.methods.tent import Tent

class Fragile(Tent):
    def start(self):
        if node := os.environ.get("RAY_RAYLET_PID"):
            notes = pathlib.Path(os.environ["RAY_TMPDIR"])
            (notes / f"node-{node}").touch()
            if self.seed == 9 and not (notes / "killed").exists():
                (notes / "killed").touch()
                os.kill(int(node), signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)
"""


def small_study(root, compute):
    values = studies.params(own_methods={"fragile": {}}, compute=compute)
    values["scales"]["mini"]["grid"] |= {"seeds": list(range(12)), "images": 64}
    values["comparisons"]["mini"]["methods"] = ["source", "fragile"]
    project = studies.Project(root, values, methods=["source"])
    (root / "methods").mkdir(exist_ok=True)
    (root / "methods/fragile.py").write_text(FRAGILE)
    return project


def submit(project, scratch):
    """Run the job, and then end all that it started, as Slurm would."""
    manual = (studies.REPOSITORY / "docs/devices.md").read_text(encoding="utf-8")
    (job,) = re.findall(r"```sh\n(#!/bin/bash\n#SBATCH.*?)```", manual, re.S)
    with socket.create_server(("127.0.0.1", 0)) as free:
        job = job.replace("6379", str(free.getsockname()[1]))
    tools = project.root / ".venv/bin"
    tools.mkdir(parents=True)
    scripts = {"srun": SRUN, "ray": RAY, "hostname": "#!/bin/sh\necho 127.0.0.1\n"}
    for name, text in (scripts | {"activate": f"PATH='{tools}':$PATH\n"}).items():
        (tools / name).write_text(text)
        (tools / name).chmod(0o755)
    mark = {"SLURM_JOB_ID": uuid.uuid4().hex}
    env = project.env | NO_NETWORK | mark | {"SLURM_JOB_NUM_NODES": "3"}
    env |= {"HOME": str(scratch), "RAY_TMPDIR": str(scratch), "SPT_NOENV": "1"}
    with (scratch / "log").open("w") as log:
        process = subprocess.Popen(
            ["bash", "-c", job], cwd=project.root, env=env, stdout=log, stderr=log, process_group=0
        )
    try:
        assert process.wait(600) == 0, (scratch / "log").read_text()
    finally:
        for each in psutil.process_iter():
            with suppress(psutil.Error):
                if mark.items() <= each.environ().items():
                    each.kill()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")
def test_the_job_gives_one_machines_results_though_a_node_is_killed(tmp_path):
    pytest.importorskip("ray")
    cluster = small_study(tmp_path / "cluster", {"ray": "auto", "device": "cpu"})
    with tempfile.TemporaryDirectory() as short:  # the path of a socket has 107 bytes at most
        submit(cluster, Path(short))
        assert len(list(Path(short).glob("node-*"))) == 2
        assert Path(short, "killed").exists()

    alone = small_study(tmp_path / "alone", {"workers": 1, "device": "cpu"})
    studies.everything(studies.load(alone.root))
    shared = studies.outputs(cluster.root)
    single = studies.outputs(alone.root)
    assert "results/fragile.parquet" in single
    assert shared == single
