"""Finding a published set's files, and fetching those that are nowhere to be found.

A user's copy is only ever read. All that shiftlab writes lies under `<root>/_shiftlab`, in one
folder for each checksum, so that files from a mirror never pass for the official ones.

A *file* here is one that the set's makers published, which is mostly an archive. The set's inputs
are then among its contents.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from shiftlab.data.provider import Provider, Room
from shiftlab.data.specs import Download, Published
from shiftlab.errors import ShiftlabError
from shiftlab.files import how_to_get, writable, writing


class FetchedProvider(Provider[Published]):
    """A published set. A subclass says what it `needs` of each file, and how to `open` that."""

    FOLDERS: ClassVar[tuple[str, ...]] = ()

    @property
    def usual_folders(self) -> tuple[str, ...]:
        """The folders in which the set's archives, and other programs, put its contents."""
        return self.FOLDERS

    @property
    def files(self) -> dict[str, Download]:
        return self.spec.files

    @abstractmethod
    def needs(self) -> dict[str, list[str]]:
        """For each published file, the paths read from it: its own name if it is read as it is."""

    def inputs(self) -> list[str]:
        return [path for paths in self.needs().values() for path in paths]

    def source(self, name: str) -> Path:
        return self.get(name)

    # Finding what is here

    @property
    def home(self) -> Path:
        """The folder where the user's copy is, or would be."""
        if not self.spec.path:
            return self.places.root / self.name
        path = self.places.resolve(self.spec.path)
        return path.parent if path.is_file() else path

    def unpacked(self, file: str) -> Path:
        """The folder into which shiftlab unpacks a published file."""
        return self._download_folder(file) / "unpacked"

    def search_folders(self) -> Iterator[Path]:
        """Every folder that may hold a published file or its contents, the user's copy first."""
        unpacked = [self.unpacked(file) for file in self.files]
        for top in (self.home, *unpacked):
            yield top
            for folder in self.usual_folders:
                yield top / folder
        if not self.spec.path:
            for folder in self.usual_folders:
                yield self.places.root / folder
        for file in self.files:
            yield self._download_folder(file)

    def find(self, path: str) -> Path | None:
        """Where a published file, or a path among its contents, lies on this machine."""
        folders = list(self.search_folders())
        # A published file may lie loose in the root. Its contents may not: their names are common.
        if path in self.files and not self.spec.path:
            folders.insert(0, self.places.root)
        for folder in folders:
            if (folder / path).exists():
                return folder / path
        return None

    def get(self, path: str) -> Path:
        """Find a path as `find` does, and refuse to go on without it."""
        place = self.find(path)
        if place is None:
            raise ShiftlabError(f"'{self.name}' lacks {path}. Run `dvc repro -f download`.")
        return place

    def lacking(self) -> list[str]:
        """The published files whose contents are not ready to be read."""
        lacking = []
        for file, paths in self.needs().items():
            if not all(self.find(path) for path in paths):
                lacking.append(file)
        return lacking

    def present(self) -> bool:
        return not self._has_wrong_path and not self.lacking()

    def problems(self) -> list[str]:
        if self._has_wrong_path:
            cure = how_to_get(self.home, "Correct the path.")
            return [f"datasets.{self.name}.path: there is nothing at {self.home}. {cure}"]
        problems = []
        lacking = self.lacking()
        absent = [file for file in lacking if not self.find(file)]
        may_download = bool(self.spec.url) and not self.spec.path
        if absent and not may_download:
            problems.append(self.instructions(absent))
        if lacking and not writable(self._own_folder):
            problems.append(
                f"'{self.name}' needs {', '.join(lacking)} fetched or unpacked, but "
                f"{self.places.root} is read-only. Point SHIFTLAB_DATA at a folder that you can "
                f"write to, and name any copy that you have under datasets.{self.name}.path."
            )
        return problems

    def instructions(self, absent: list[str]) -> str:
        """Tell the user where to put the published files that are `absent`."""
        return (
            f"datasets.{self.name}.path: {self.home} has neither {', '.join(absent)} nor all of "
            "the contents. Put either there, or remove 'path' to have the set downloaded."
        )

    def verified(self) -> bool:
        """Whether shiftlab itself unpacked every input, from an archive that it had checked.

        A file that is read as it is gets checked each time. Nothing vouches for a copy that
        someone else unpacked.
        """
        from_archives = [name for name in self.inputs() if name not in self.files]
        return all(self.source(name).is_relative_to(self._own_folder) for name in from_archives)

    @property
    def _has_wrong_path(self) -> bool:
        return bool(self.spec.path) and not self.home.is_dir()

    @property
    def _own_folder(self) -> Path:
        return self.places.root / "_shiftlab"

    def _download_folder(self, file: str) -> Path:
        _, _, digest = self.files[file].checksum.partition(":")
        return self._own_folder / self.name / digest[:12]

    # Sizes

    def download_bytes(self) -> int:
        if not self.spec.url:
            return 0
        sizes = self._file_sizes()
        if self.spec.corrupted:
            unneeded = [file for file, paths in self.needs().items() if not paths]
            sizes = {file: size for file, size in sizes.items() if file not in unneeded}
        return sum(sizes.values()) or self.spec.approximate_bytes

    def disk_bytes(self) -> int:
        """An archive does not count, since it is deleted once it is unpacked."""
        if not self.spec.unpacked_bytes:
            return self.download_bytes()
        if not self.spec.corrupted:
            return self.spec.unpacked_bytes
        return int(self.spec.unpacked_bytes * self._share_of_files(self.download_bytes()))

    def bytes_to_fetch(self) -> Room:
        sizes = self._file_sizes()
        lacking = [file for file in self.lacking() if file in sizes]
        if not lacking:
            return Room(certain=0, likely=0)
        not_begun = [file for file in lacking if not self._has_begun(file)]
        largest_download = max((sizes[file] for file in not_begun), default=0)

        whole_set = self.spec.unpacked_bytes or sum(sizes.values()) or self.spec.approximate_bytes
        share = self._share_of_files(sum(sizes[file] for file in lacking))
        likely = int(share * whole_set)
        if self.spec.unpacked_bytes:
            likely += largest_download  # an archive lies beside its contents until it is unpacked
        return Room(certain=largest_download, likely=likely)

    def _file_sizes(self) -> dict[str, int]:
        """The size of each published file, or 0 where that is not on record."""
        return {file: download.size or 0 for file, download in self.spec.files.items()}

    def _share_of_files(self, size: int) -> float:
        """What share of all published files `size` bytes are. It is 1 if no size is on record."""
        total = sum(self._file_sizes().values())
        return size / total if total else 1

    def _has_begun(self, file: str) -> bool:
        """Whether the file is here, whole or in part."""
        return self.find(file) is not None or any(self._download_folder(file).glob(f"*{file}*"))

    # Fetching. Planning needs none of its libraries, so they are imported where they are used.

    def fetch(self) -> None:
        """Download, check and unpack the published files. One that fails does not stop the rest."""
        from shiftlab.data.readers import archives

        lacking = self.lacking()
        faults = []
        for file in self.files:
            try:
                if self.unpacked(file).is_dir():
                    archives.check_seal(self.unpacked(file))
                is_read_as_it_is = self.needs().get(file) == [file]
                if is_read_as_it_is:
                    self._checked_copy(file)
                elif file in lacking:
                    self._unpack(file)
            except ShiftlabError as error:
                faults.append(str(error))
        if faults:
            raise ShiftlabError("\n".join(faults))
        if still_lacking := self.lacking():
            raise ShiftlabError(
                f"{', '.join(still_lacking)} should hold the files of '{self.name}', but some are "
                f"not in there. Check datasets.{self.name}, or give an unpacked copy as its 'path'."
            )

    def _checked_copy(self, file: str) -> Path:
        """The user's copy of a published file, or else a download, once its checksum matches."""
        from shiftlab.data.readers import download

        expected = self.files[file]
        destination = self._download_folder(file) / file
        copy = self.find(file)
        if copy is not None and copy != destination:
            if difference := download.mismatch(copy, expected.checksum, expected.size):
                raise ShiftlabError(
                    f"{copy} is not the published file: {difference}. Replace it, or move it away."
                )
            return copy
        urls = [f"{url.rstrip('/')}/{file}" for url in self.spec.url]
        by_hand = (
            f"put it in {self.places.root / self.name}, or name a folder that holds it under "
            f"datasets.{self.name}.path"
        )
        return download.fetch(urls, destination, expected.checksum, expected.size, by_hand)

    def _unpack(self, file: str) -> None:
        from filelock import FileLock

        from shiftlab.data.readers import archives

        folder = self._download_folder(file)
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):
                if not self.unpacked(file).is_dir():
                    archives.unpack(self._checked_copy(file), self.unpacked(file))
                (folder / file).unlink(missing_ok=True)  # a download goes; a user's copy stays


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
