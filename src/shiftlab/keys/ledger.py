"""Which code and libraries were found to give the same numbers as earlier ones.

`shiftlab adopt` adds the lines, and the store consults them, so no result is ever rewritten.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE, FileState, atomic, file_state
from shiftlab.keys.key import Maker
from shiftlab.schema import Strict

SHIPPED = PACKAGE / "keys/ledger.jsonl"


class Adoption(Strict):
    """One line of a ledger: the work of the code `old` counts as that of the code `new`."""

    work: str  # such as "tent runs"
    new: str
    old: str
    evidence: str
    libraries: tuple[str, str] | None = None  # the new and the old, if they differ
    variants: tuple[str, ...] | None = None  # the only ones that it vouches for; None is all

    def predecessor(self, maker: Maker, variant: str) -> Maker | None:
        """The earlier maker whose work of this variant counts as that of `maker`, if any."""
        if self.variants is not None and variant not in self.variants:
            return None
        if self.libraries is None:
            return Maker(self.old, maker.libraries)
        new, old = self.libraries
        return Maker(self.old, old) if maker.libraries == new else None


def equivalents(ledgers: Iterable[Path], maker: Maker, variant: str) -> tuple[Maker, ...]:
    """The maker itself, and then each earlier one whose work of this variant it has adopted."""
    states = tuple((path, file_state(path)) for path in ledgers)
    return _equivalents(states, maker, variant)


def append(ledger: Path, adoptions: Iterable[Adoption]) -> None:
    """Add lines to a ledger, and tell git to merge those of two branches by their union."""
    lines = [adoption.model_dump_json(exclude_none=True) for adoption in adoptions]
    if not lines:
        return
    distinct = dict.fromkeys([*_lines(ledger), *lines])
    with atomic(ledger) as scratch:
        scratch.write_text("\n".join(distinct) + "\n", encoding="utf-8")
    attributes = ledger.with_name(".gitattributes")
    if not attributes.exists():
        attributes.write_text(f"{ledger.name} merge=union\n", encoding="utf-8")


@lru_cache(maxsize=4096)
def _equivalents(
    ledgers: tuple[tuple[Path, FileState | None], ...], maker: Maker, variant: str
) -> tuple[Maker, ...]:
    by_code = _read(ledgers)
    makers = [maker]
    for later in makers:  # the list grows as it is walked
        for adoption in by_code.get(later.code, ()):
            earlier = adoption.predecessor(later, variant)
            if earlier and earlier not in makers:
                makers.append(earlier)
    return tuple(makers)


@lru_cache(maxsize=4)
def _read(ledgers: tuple[tuple[Path, FileState | None], ...]) -> dict[str, list[Adoption]]:
    """The adoptions by their new code. A ledger's state is given so that an edit is read again."""
    by_code = defaultdict(list)
    for path, _ in ledgers:
        for number, line in enumerate(_lines(path), 1):
            if not line.strip():
                continue
            try:
                adoption = Adoption.model_validate_json(line)
            except ValueError:
                raise ShiftlabError(
                    f"{path}, line {number}, is not an adoption. Delete that line."
                ) from None
            by_code[adoption.new].append(adoption)
    return by_code


def _lines(ledger: Path) -> list[str]:
    return ledger.read_text(encoding="utf-8-sig").splitlines() if ledger.exists() else []
