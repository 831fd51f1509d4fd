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
from shiftlab.store.ledger import Maker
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
                said = done.stderr.decode(errors="replace").strip()[-1000:]
                raise ShiftlabError(f"The probes could not run with {self.name}:\n{said}")
            answer: dict[str, Any] = json.loads(answered.read_text(encoding="utf-8"))
        makers = {work: Maker(*maker) for work, maker in answer["makers"].items()}
        lines = {Path(file): set(numbers) for file, numbers in answer["lines"].items()}
        return Answer(makers, answer["fingerprints"], lines)

    def counterpart(self, file: Path, today: "Tree") -> Path | None:
        """Its own version of one of today's files."""
        for theirs, ours in ((today.package, self.package), (today.root, self.root)):
            if theirs and file.is_relative_to(theirs):
                return ours and ours / file.relative_to(theirs)
        return None


def today(study: Study) -> Tree:
    return Tree("today's code", study.layout.root, PACKAGE, tuple(study.params.own_methods))


def holds_the_package(study: Study) -> bool:
    """Whether the study is a checkout of shiftlab, and not a folder that uses an installed one."""
    return (study.layout.root / "src/shiftlab").resolve() == PACKAGE


def earlier(study: Study, python: Path | None) -> Iterator[Tree]:
    """The newest first. With `python`, each runs in that environment."""
    root = study.layout.root
    own = tuple(study.params.own_methods)
    interpreter = str(python.absolute()) if python else sys.executable
    installed = None if python else PACKAGE
    checkout = holds_the_package(study)
    if python:
        yield Tree(
            f"the environment of {python}", root, PACKAGE if checkout else None, own, interpreter
        )
    paths = ["src/shiftlab"] * checkout + ["methods"] * bool(own)
    log = _git(root, "log", f"-{COMMITS}", "--format=%h", "--", *paths) if paths else b""
    for commit in log.decode().split():
        with TemporaryDirectory() as name:
            folder = Path(name).resolve()
            for path in paths:
                if archive := _git(root, "archive", commit, "--", path):
                    with tarfile.open(fileobj=BytesIO(archive)) as files:
                        files.extractall(folder, filter="data")
            package = folder / "src/shiftlab" if checkout else installed
            if package and not (package / "adoption").is_dir():
                return  # from before there were probes
            yield Tree(f"commit {commit}", folder, package, own, interpreter)


def _git(root: Path, *words: str) -> bytes:
    """Nothing, if there is no repository, commit or such path."""
    done = subprocess.run(["git", *words], cwd=root, capture_output=True, check=False)
    return b"" if done.returncode else done.stdout
