"""Write a ready study, from the same files that this repository runs."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE, atomic, read_json, write_json, writing

TEMPLATE = PACKAGE / "template"
WRITTEN = ".shiftlab.json"  # the digests of the files as `init` wrote them
IGNORED = {
    ".gitignore": "/.store/\n/.venv/\n/data/\n/dvc_plots/\n/src/shiftlab\n__pycache__/\n"
    ".ipynb_checkpoints/\n",
    ".dvcignore": "/src/shiftlab/template/\n__pycache__/\n.DS_Store\n.*.sw?\n*~\n",
}


def init(folder: Path, upgrade: bool = False) -> list[str]:
    """Add to `folder` what a study needs and it lacks. With `upgrade`, also refresh the files that
    the user has not edited. Returns the names of the files kept, or with `upgrade` those kept
    though they differ from today's."""
    if folder.exists() and not folder.is_dir():
        raise ShiftlabError(f"{folder} is a file. Name a folder.")
    if not shutil.which("git"):
        raise ShiftlabError("A study is a git repository, and git is not installed. Install it.")

    sources = [TEMPLATE / "dvc.yaml", TEMPLATE / "params.yaml", *TEMPLATE.glob("notebooks/*.py")]
    contents = {file.relative_to(TEMPLATE).as_posix(): file.read_bytes() for file in sources}
    contents |= {name: text.encode() for name, text in IGNORED.items()}
    released = read_json(PACKAGE / "study/released.json")["template"]
    written, kept = read_json(folder / WRITTEN), []
    for name, content in sorted(contents.items()):
        found = _digest((folder / name).read_bytes()) if (folder / name).exists() else None
        unedited = found in (written.get(name), released.get(name), _digest(content))
        if found and not (upgrade and unedited):
            kept.append(name)
            continue
        written[name] = _digest(content)
        if found != written[name]:
            with atomic(folder / name) as scratch:
                scratch.write_bytes(content)
    write_json(folder / WRITTEN, written)
    with writing(folder):
        (folder / "methods").mkdir(exist_ok=True)
        _mend_link(folder)
    inside = subprocess.run(["git", "rev-parse"], cwd=folder, capture_output=True, check=False)
    ignored = subprocess.run(
        ["git", "check-ignore", "-q", "."], cwd=folder, capture_output=True, check=False
    )
    if not (folder / ".git").exists() and (inside.returncode or not ignored.returncode):
        _run(["git", "init", "--quiet"], folder)
    if not (folder / ".dvc").exists():
        within = [] if (folder / ".git").exists() else ["--subdir"]  # of the user's repository
        _run([sys.executable, "-m", "dvc", "init", "--quiet", *within], folder)
        _run([sys.executable, "-m", "dvc", "config", "core.analytics", "false"], folder)
    return kept


def _digest(content: bytes) -> str:
    """Git may have changed the ends of the lines."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _mend_link(folder: Path) -> None:
    """The dvc.yaml of shiftlab 0.1 sees the installed code through a link. Today's needs none."""
    link = folder / "src/shiftlab"
    wanted = b"src/shiftlab/" in (folder / "dvc.yaml").read_bytes()
    if link.is_symlink() and not (wanted and link.resolve() == PACKAGE):
        link.unlink()
    if wanted and link.resolve() != PACKAGE:
        if link.exists():
            raise ShiftlabError(f"{link} is another copy of shiftlab. Move it away.")
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(PACKAGE, target_is_directory=True)


def _run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ShiftlabError(f"`{' '.join(command)}` failed in {folder}:\n{done.stderr.strip()}")
