"""`make gpu-check`: try the code on a GPU, and write what happened to one file.

It runs in whichever Python starts it, installs nothing and needs neither DVC nor a network. A step
that fails, for want of a library or otherwise, is recorded, and the others go on.
"""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CARD = """
import torch
from shiftlab.workers import cuda, devices
print("torch's CUDA:", torch.version.cuda, "driver:", cuda.driver(), flush=True)
devices.choose("cuda")
print(*map(torch.cuda.get_device_properties, range(torch.cuda.device_count())), sep="\\n")
"""


def steps() -> dict[str, list[str]]:
    files = sorted(ROOT.glob("tests/**/test_*.py"))
    tests = [str(file) for file in files if "mark.gpu" in file.read_text(encoding="utf-8")]
    return {
        "The card": ["-c", CARD],
        "Traces and estimates": ["-m", "shiftlab", "doctor", "--scale", "paper"],
        "Tests": ["-m", "pytest", "-m", "gpu", "--continue-on-collection-errors", "-ra", *tests],
        "Speed": ["-m", "benchmarks", "gpu"],
    }


def findings(steps: dict[str, list[str]], failed: list[str]) -> Iterator[str]:
    yield f"Python {platform.python_version()} on {platform.platform()}\n"
    yield " ".join(sorted(f"{each.name}=={each.version}" for each in metadata.distributions()))
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    env = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "PYTHONUNBUFFERED": "1"}
    for number, (name, arguments) in enumerate(steps.items()):
        yield f"\n== {name}\n"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "errors": "replace"}
        with subprocess.Popen([sys.executable, *arguments], cwd=ROOT, env=env, **pipes) as step:
            yield from step.stdout
        if step.returncode:
            failed.append(name)
            if number == 0:  # without a usable card, the others would only time the CPU
                break
    yield f"\nFailed: {', '.join(failed)}.\n" if failed else "\nEvery step passed.\n"


def check(steps: dict[str, list[str]], report: Path) -> bool:
    failed: list[str] = []
    with report.open("w", encoding="utf-8", buffering=1) as file:
        for text in findings(steps, failed):
            print(text, end="", flush=True)
            file.write(text.replace(str(ROOT), ".").replace(f"{Path.home()}/", "~/"))
    print(f"All this is in {report}, which you can send us.")
    return not failed


if __name__ == "__main__":
    sys.exit(not check(steps(), ROOT / "gpu-check.txt"))
