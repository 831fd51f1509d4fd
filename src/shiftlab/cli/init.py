"""Write a ready study, from the same files that this repository runs."""

import shutil
import subprocess
import sys
from pathlib import Path

from shiftlab.errors import ShiftlabError
from shiftlab.files import writing
from shiftlab.runs.code import PACKAGE

TEMPLATE = PACKAGE / "template"
IGNORED = {
    ".gitignore": "/.store/\n/.venv/\n/data/\n/dvc_plots/\n/src/shiftlab\n__pycache__/\n",
    ".dvcignore": "/src/shiftlab/template/\n__pycache__/\n.DS_Store\n.*.sw?\n*~\n",
}


def init(folder: Path) -> list[str]:
    """Add to `folder` what a study needs and it lacks. Returns the names of the files kept."""
    link = folder / "src/shiftlab"
    if folder.exists() and not folder.is_dir():
        raise ShiftlabError(f"{folder} is a file. Name a folder.")
    if link.exists() and not link.is_symlink() and link.resolve() != PACKAGE:
        raise ShiftlabError(f"{link} is another copy of shiftlab. Name a different folder.")
    if not shutil.which("git"):
        raise ShiftlabError("A study is a git repository, and git is not installed. Install it.")

    sources = [TEMPLATE / "dvc.yaml", TEMPLATE / "params.yaml", *TEMPLATE.glob("notebooks/*.py")]
    contents = {str(file.relative_to(TEMPLATE)): file.read_bytes() for file in sources}
    contents |= {name: text.encode() for name, text in IGNORED.items()}
    kept = sorted(name for name in contents if (folder / name).exists())
    with writing(folder):
        for name in ("notebooks", "methods", "src"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name in contents.keys() - kept:
            (folder / name).write_bytes(contents[name])
        # Through this link DVC sees the installed code, and reruns what an upgrade changes.
        if link.resolve() != PACKAGE:
            link.unlink(missing_ok=True)
            link.symlink_to(PACKAGE, target_is_directory=True)
    if not (folder / ".git").exists():
        _run(["git", "init", "--quiet"], folder)
    if not (folder / ".dvc").exists():
        _run([sys.executable, "-m", "dvc", "init", "--quiet"], folder)
        _run([sys.executable, "-m", "dvc", "config", "core.analytics", "false"], folder)
    return kept


def _run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ShiftlabError(f"`{' '.join(command)}` failed in {folder}:\n{done.stderr.strip()}")
