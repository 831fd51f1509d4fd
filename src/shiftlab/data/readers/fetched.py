"""Finding a published set's files, and fetching those that are nowhere to be found.

A user's copy is only ever read. All that shiftlab writes lies under `<root>/_shiftlab`, in one
folder for each checksum, so that files from a mirror never pass for the official ones.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from filelock import FileLock

from shiftlab.data.provider import Provider
from shiftlab.data.readers import archives, download
from shiftlab.data.specs import Download, Published
from shiftlab.errors import ShiftlabError
from shiftlab.files import how_to_get, writable, writing


class FetchedProvider(Provider[Published]):
    FOLDERS: ClassVar[tuple[str, ...]] = ()

    @property
    def usual_folders(self) -> tuple[str, ...]:
        """The folders in which the set's archives, and other programs, put its files."""
        return self.FOLDERS

    @property
    def files(self) -> dict[str, Download]:
        return self.spec.files

    @abstractmethod
    def needs(self) -> dict[str, list[str]]:
        """For each published file, the paths read from it: its own name if it is read as it is."""

    def lacking(self) -> list[str]:
        """The published files whose contents are not ready to be read."""
        return [file for file, paths in self.needs().items() if not all(map(self.find, paths))]

    def find(self, path: str) -> Path | None:
        # A published file may lie loose in the root. Its contents may not: their names are common.
        loose = [self.places.root] if path in self.files and not self.spec.path else []
        return next((f / path for f in (*loose, *self.folders()) if (f / path).exists()), None)

    def get(self, path: str) -> Path:
        if (found := self.find(path)) is None:
            raise ShiftlabError(f"'{self.name}' lacks {path}. Run `dvc repro -f download`.")
        return found

    def folders(self) -> Iterator[Path]:
        """Where to look: in the user's copy first."""
        for top in (self.home, *map(self.unpacked, self.files)):
            yield from (top / folder for folder in ("", *self.usual_folders))
        if not self.spec.path:
            yield from (self.places.root / folder for folder in self.usual_folders)
        yield from map(self._download_folder, self.files)

    @property
    def home(self) -> Path:
        """Where the user's copy is, or would be."""
        if not self.spec.path:
            return self.places.root / self.name
        path = self.places.resolve(self.spec.path)
        return path.parent if path.is_file() else path

    def unpacked(self, file: str) -> Path:
        return self._download_folder(file) / "unpacked"

    def present(self) -> bool:
        return (not self.spec.path or self.home.is_dir()) and not self.lacking()

    def problems(self) -> list[str]:
        if self.spec.path and not self.home.is_dir():
            cure = how_to_get(self.home, "Correct the path.")
            return [f"datasets.{self.name}.path: there is nothing at {self.home}. {cure}"]
        lacking, problems = self.lacking(), []
        absent = [file for file in lacking if not self.find(file)]
        if absent and (self.spec.path or not self.spec.url):
            problems.append(self.request(absent))
        if lacking and not writable(self.places.root / "_shiftlab"):
            problems.append(
                f"'{self.name}' needs {', '.join(lacking)} fetched or unpacked, but "
                f"{self.places.root} is read-only. Point SHIFTLAB_DATA at a folder that you can "
                f"write to, and name any copy that you have under datasets.{self.name}.path."
            )
        return problems

    def request(self, absent: list[str]) -> str:
        """What the user must put where."""
        return (
            f"datasets.{self.name}.path: {self.home} has neither {', '.join(absent)} nor all of "
            "the contents. Put either there, or remove 'path' to have the set downloaded."
        )

    def fetch(self) -> None:
        """A file that fails does not stop the others."""
        lacking, faults = self.lacking(), []
        for file in self.files:
            try:
                if self.unpacked(file).is_dir():
                    archives.check_seal(self.unpacked(file))
                if self.needs().get(file) == [file]:
                    self._checked(file)
                elif file in lacking:
                    self._unpack(file)
            except ShiftlabError as error:
                faults.append(str(error))
        if faults:
            raise ShiftlabError("\n".join(faults))
        if lacking := self.lacking():
            raise ShiftlabError(
                f"{', '.join(lacking)} should hold the files of '{self.name}', but some are not "
                f"in there. Check datasets.{self.name}, or give an unpacked copy as its 'path'."
            )

    def verified(self) -> bool:
        """An archive is checked before it is unpacked, and a file that is read as it is each time.
        Nothing vouches for a copy that someone else unpacked."""
        ours = self.places.root / "_shiftlab"
        unpacked = (entry for entry in self.entries() if entry not in self.files)
        return all(self.source(entry).is_relative_to(ours) for entry in unpacked)

    def bytes_to_fetch(self) -> tuple[int, int]:
        """An archive lies beside its contents until it is unpacked, and is then deleted."""
        lacking = [file for file in self.lacking() if file in self.spec.files]
        if not lacking:
            return 0, 0
        sizes = {name: file.size or 0 for name, file in self.spec.files.items()}
        whole = sum(sizes.values())
        share = sum(sizes[file] for file in lacking) / whole if whole else 1
        contents = self.spec.unpacked_bytes or whole or self.spec.approximate_bytes
        to_download = [sizes[file] for file in lacking if not self._has_begun(file)]
        largest = max(to_download, default=0)
        return largest, int(share * contents) + (largest if self.spec.unpacked_bytes else 0)

    def _has_begun(self, file: str) -> bool:
        return bool(self.find(file)) or any(self._download_folder(file).glob(f"*{file}*"))

    def entries(self) -> list[str]:
        return [path for paths in self.needs().values() for path in paths]

    def source(self, entry: str) -> Path:
        return self.get(entry)

    def _download_folder(self, file: str) -> Path:
        digest = self.files[file].checksum.partition(":")[2]
        return self.places.root / "_shiftlab" / self.name / digest[:12]

    def _checked(self, file: str) -> Path:
        expected, own = self.files[file], self._download_folder(file) / file
        path = self.find(file)
        if path is None or path == own:
            urls = [f"{url.rstrip('/')}/{file}" for url in self.spec.url]
            by_hand = (
                f"put it in {self.places.root / self.name}, or name a folder that holds it under "
                f"datasets.{self.name}.path"
            )
            return download.fetch(urls, own, expected.checksum, expected.size, by_hand)
        if fault := download.mismatch(path, expected.checksum, expected.size):
            raise ShiftlabError(
                f"{path} is not the published file: {fault}. Replace it, or move it away."
            )
        return path

    def _unpack(self, file: str) -> None:
        folder = self._download_folder(file)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):
                if not self.unpacked(file).is_dir():
                    archives.unpack(self._checked(file), self.unpacked(file))
                (folder / file).unlink(missing_ok=True)


class LooseFiles(FetchedProvider):
    """A set whose published files are read as they are."""

    def needs(self) -> dict[str, list[str]]:
        return {file: [file] for file in self.files}


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Name the file if a library, whatever it raises, cannot make sense of it."""
    try:
        yield
    except ShiftlabError:
        raise
    except Exception as error:
        raise ShiftlabError(
            f"{path} is damaged, or in another format ({type(error).__name__}). "
            "Replace it, then run `dvc repro -f download`."
        ) from error
