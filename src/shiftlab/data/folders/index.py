"""Finding the image that a file of labels means, however it writes the path."""

from collections import defaultdict
from collections.abc import Sequence

from shiftlab.data.names import clean


class ImageIndex:
    """Finds an image by its path, or failing that by the end of a path, in any letter case."""

    def __init__(self, images: Sequence[str]) -> None:
        self._by_exact_path: dict[str, list[str]] = defaultdict(list)
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for image in images:
            self._by_exact_path[clean(image)].append(image)
            self._by_path[_caseless(image)].append(image)
            for ending in _endings(_caseless(image)):
                without_suffix, _, _ = ending.rpartition(".")
                self._by_ending[ending].append(image)
                self._by_ending[without_suffix].append(image)

    def find(self, name: str) -> list[str]:
        """The images that `name` may mean, under the strictest reading that gives any."""
        path = name.replace("\\", "/")
        caseless = _caseless(path)
        return (
            self._by_exact_path.get(path)
            or self._by_exact_path.get(path.removeprefix("'"))  # a spreadsheet's mark for text
            or self._by_path.get(caseless)
            or self._by_ending.get(caseless)  # a bare file name, perhaps without its suffix
            or self._by_ending.get(caseless.removesuffix(".0"))  # a number, as pandas writes it
            or self._at_the_end_of(caseless)
        )

    def _at_the_end_of(self, longer_path: str) -> list[str]:
        """The images whose whole path ends a longer one, such as an absolute path."""
        for ending in _endings(longer_path):
            if ending in self._by_path:
                return self._by_path[ending]
        return []


def _caseless(path: str) -> str:
    return clean(path).casefold()


def _endings(path: str) -> list[str]:
    """The endings of a/b/c.png are a/b/c.png, b/c.png and c.png."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
