import subprocess
import sys

import pytest

from shiftlab.methods import METHODS
from tests.studies import REPOSITORY


@pytest.mark.slow
def test_every_method_training_and_the_stages_run_on_a_second_device():
    command = [sys.executable, "-m", "tests.devices.second_device"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    passed = {line.split()[0].rstrip(":") for line in done.stdout.splitlines() if ": ok" in line}
    assert passed >= {*METHODS, "guards", "train", "runs", "own"}
