"""Write a ready study, from the same files that this repository runs."""

import hashlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE, atomic, read_json, write_json, writing
from shiftlab.methods import METHODS
from shiftlab.schema import fold
from shiftlab.stages.runner import SECTIONS, absent_keys
from shiftlab.study.params import read_yaml

TEMPLATE = PACKAGE / "template"
WRITTEN = ".shiftlab.json"  # the digests of the files as `init` wrote them
IGNORED = {
    ".gitignore": [
        "/.store/",
        "/.venv/",
        "/data/**",
        "!/data/**/",
        "!/data/**/*.dvc",
        "!/data/.gitignore",
        "/results/**/.*.part",
        "/dvc_plots/",
        "__pycache__/",
        ".ipynb_checkpoints/",
    ],
    ".dvcignore": ["__pycache__/", ".DS_Store", ".*.sw?", "*~"],
}
_REPLACED = b"/data/"  # earlier releases wrote this line, which hides a user's .dvc files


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
    # The code is not in the study's folder, so DVC sees it through its digest in a manifest.
    contents["dvc.yaml"] = re.sub(rb"(?m)^ *- src/shiftlab.*\n", b"", contents["dvc.yaml"])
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
        for name, patterns in IGNORED.items():
            _add_lines(folder / name, patterns)
    if upgrade and "params.yaml" in kept:
        _add_absent_keys(folder / "params.yaml")
    # Git answers 1 only for a folder that lies in a repository, and is not ignored there.
    tracked = subprocess.run(["git", "check-ignore", "."], cwd=folder, capture_output=True)
    if not (folder / ".git").exists() and tracked.returncode != 1:
        _run(["git", "init", "--quiet"], folder)
    if not (folder / ".dvc").exists():
        within = [] if (folder / ".git").exists() else ["--subdir"]  # of the user's repository
        _run([sys.executable, "-m", "dvc", "init", "--quiet", *within], folder)
        _run([sys.executable, "-m", "dvc", "config", "core.analytics", "false"], folder)
    return kept


def _digest(content: bytes) -> str:
    """Git may have changed the ends of the lines."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _add_lines(path: Path, wanted: list[str]) -> None:
    lines = path.read_bytes().splitlines() if path.exists() else []
    if new := [line for line in map(str.encode, wanted) if line not in lines]:
        if b"/data/**" in new:
            lines = [line for line in lines if line != _REPLACED]
        with atomic(path) as scratch:
            scratch.write_bytes(b"\n".join([*lines, *new, b""]))


def _add_absent_keys(path: Path) -> None:
    """DVC refuses a stage whose parameter is absent, as a new method's is."""
    if absent_keys(read_yaml(path), METHODS):
        yaml = YAML()
        yaml.preserve_quotes, yaml.width = True, 4096
        params = yaml.load(path)
        given = params["methods"] = params.get("methods") or {}
        for name in [name for name in given if name != fold(name)]:
            given[fold(name)] = given.pop(name)
        given.update({name: {} for name in METHODS if name not in given})
        params.update({key: {} for key in SECTIONS if key not in params})
        with atomic(path) as scratch:
            yaml.dump(params, scratch)


def _run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ShiftlabError(f"`{' '.join(command)}` failed in {folder}:\n{done.stderr.strip()}")
