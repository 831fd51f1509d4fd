"""Today's code and earlier code from git, each of which can be asked to run probes."""

import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from shiftlab.adoption.probes import Probe
from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE
from shiftlab.keys.key import Maker
from shiftlab.study.study import Study

COMMITS = 20  # the most that are looked through


class Answer(NamedTuple):
    makers: dict[str, Maker]  # by the kind of work
    fingerprints: list[str]
    lines: dict[Path, set[int]]  # those of the watched files that ran


@dataclass(frozen=True)
class Tree:
    name: str
    root: Path  # of the study's files
    package: Path | None  # None is whichever the Python has installed
    own_methods: tuple[str, ...]
    python: str = sys.executable

    def ask(self, probes: Sequence[Probe] = (), watch: Iterable[Path] = ()) -> Answer:
        request = {
            "own_methods": {name: f"{self.root}/methods/{name}.py" for name in self.own_methods},
            "probes": probes,
            "watch": list(map(str, watch)),
        }
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        if self.package:
            places = [str(self.package.parent), os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, places))
        with TemporaryDirectory() as folder:
            asked = Path(folder, "request.json")
            answered = Path(folder, "answer.json")
            asked.write_text(json.dumps(request), encoding="utf-8")
            command = [self.python, "-P", "-m", "shiftlab.adoption", str(asked), str(answered)]
            done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True)
            if done.returncode:
                message = done.stderr.decode(errors="replace").strip()[-1000:]
                raise ShiftlabError(f"The probes could not run with {self.name}:\n{message}")
            answer: dict[str, Any] = json.loads(answered.read_text(encoding="utf-8"))
        makers = {work: Maker(*maker) for work, maker in answer["makers"].items()}
        lines = {Path(file): set(numbers) for file, numbers in answer["lines"].items()}
        return Answer(makers, answer["fingerprints"], lines)

    def counterpart(self, file: Path, today: "Tree") -> Path | None:
        """This tree's version of one of today's files."""
        if today.package and file.is_relative_to(today.package):
            return self.package / file.relative_to(today.package) if self.package else None
        if file.is_relative_to(today.root):
            return self.root / file.relative_to(today.root)
        return None


def today(study: Study) -> Tree:
    return Tree("today's code", study.layout.root, PACKAGE, tuple(study.params.own_methods))


def earlier(study: Study, python: Path | None) -> Iterator[Tree]:
    """The earlier trees, the newest first. With `python`, each runs in that environment."""
    root = study.layout.root
    own = tuple(study.params.own_methods)
    is_checkout = study.layout.holds_the_package
    interpreter = str(python.absolute()) if python else sys.executable
    installed = None if python else PACKAGE
    if python:
        package = PACKAGE if is_checkout else None
        yield Tree(f"the environment of {python}", root, package, own, interpreter)

    paths = []
    if is_checkout:
        paths.append("src/shiftlab")
    if own:
        paths.append("methods")
    if not paths:
        return
    for commit in _git(root, "log", f"-{COMMITS}", "--format=%h", "--", *paths).decode().split():
        with TemporaryDirectory() as name:
            folder = Path(name).resolve()
            for path in paths:
                _extract(root, commit, path, folder)
            package = folder / "src/shiftlab" if is_checkout else installed
            if package and not (package / "adoption").is_dir():
                return  # from before there were probes
            yield Tree(f"commit {commit}", folder, package, own, interpreter)


def _extract(repository: Path, commit: str, path: str, folder: Path) -> None:
    if archive := _git(repository, "archive", commit, "--", path):
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(folder, filter="data")


def _git(root: Path, *words: str) -> bytes:
    """What git prints, or nothing if there is no such repository, commit or path."""
    done = subprocess.run(["git", *words], cwd=root, capture_output=True, check=False)
    return b"" if done.returncode else done.stdout
