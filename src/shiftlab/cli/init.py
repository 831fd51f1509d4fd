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
from shiftlab.study.yaml_file import read_yaml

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

    kept = _write_templates(folder, upgrade)
    with writing(folder):
        (folder / "methods").mkdir(exist_ok=True)
        for name, patterns in IGNORED.items():
            _add_lines(folder / name, patterns)
    if upgrade and "params.yaml" in kept:
        _add_absent_keys(folder / "params.yaml")
    _start_git_and_dvc(folder)
    return kept


def _templates() -> dict[str, bytes]:
    """The contents of a new study's files, by their paths in it."""
    files = [TEMPLATE / "dvc.yaml", TEMPLATE / "params.yaml", *TEMPLATE.glob("notebooks/*.py")]
    contents = {file.relative_to(TEMPLATE).as_posix(): file.read_bytes() for file in files}
    # The code is not in the study's folder, so DVC sees it through its digest in a manifest.
    contents["dvc.yaml"] = re.sub(rb"(?m)^ *- src/shiftlab.*\n", b"", contents["dvc.yaml"])
    return contents


def _write_templates(folder: Path, upgrade: bool) -> list[str]:
    """Write the files that may be written, and return the names of the others."""
    released = read_json(PACKAGE / "study/released.json")["template"]
    written = read_json(folder / WRITTEN)
    kept = []
    for name, content in sorted(_templates().items()):
        file = folder / name
        new = _digest(content)
        old = _digest(file.read_bytes()) if file.exists() else None
        is_unedited = old in (written.get(name), released.get(name), new)
        if old and not (upgrade and is_unedited):
            kept.append(name)
            continue
        written[name] = new
        if old != new:
            with atomic(file) as scratch:
                scratch.write_bytes(content)
    write_json(folder / WRITTEN, written)
    return kept


def _start_git_and_dvc(folder: Path) -> None:
    # Git answers 1 only for a folder that lies in a repository, and is not ignored there.
    answer = subprocess.run(["git", "check-ignore", "."], cwd=folder, capture_output=True)
    is_tracked = answer.returncode == 1
    if not (folder / ".git").exists() and not is_tracked:
        _run(["git", "init", "--quiet"], folder)
    if not (folder / ".dvc").exists():
        within = [] if (folder / ".git").exists() else ["--subdir"]  # of the user's repository
        _run([sys.executable, "-m", "dvc", "init", "--quiet", *within], folder)
        _run([sys.executable, "-m", "dvc", "config", "core.analytics", "false"], folder)


def _digest(content: bytes) -> str:
    """Git may have changed the ends of the lines."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _add_lines(path: Path, wanted: list[str]) -> None:
    lines = path.read_bytes().splitlines() if path.exists() else []
    new = [line for line in map(str.encode, wanted) if line not in lines]
    if not new:
        return
    if b"/data/**" in new:
        lines = [line for line in lines if line != _REPLACED]
    with atomic(path) as scratch:
        scratch.write_bytes(b"\n".join([*lines, *new, b""]))


def _add_absent_keys(path: Path) -> None:
    """DVC refuses a stage whose parameter is absent, as a new method's is."""
    if not absent_keys(read_yaml(path), METHODS):
        return
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    params = yaml.load(path)
    methods = params.get("methods") or {}
    for name in list(methods):
        if name != fold(name):
            methods[fold(name)] = methods.pop(name)
    for name in METHODS:
        methods.setdefault(name, {})
    params["methods"] = methods
    for section in SECTIONS:
        params.setdefault(section, {})
    with atomic(path) as scratch:
        yaml.dump(params, scratch)


def _run(command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ShiftlabError(f"`{' '.join(command)}` failed in {folder}:\n{done.stderr.strip()}")
