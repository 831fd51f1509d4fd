"""What a study must know of a method before it runs it: its title, its needs and its settings.

Importing a method imports torch, which takes longer than all the rest of a plan. So the answers of
the built-in methods are kept in a memo. A user's own method is always asked afresh.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from shiftlab import methods
from shiftlab.files import AS_IMPORTED, PACKAGE
from shiftlab.memo import Memo

if TYPE_CHECKING:
    from shiftlab.methods.core.method import Method


@dataclass(frozen=True)
class Declaration:
    name: str
    own_file: Path | None = None

    @cached_property
    def implementation(self) -> "type[Method]":
        """The method's class. This imports torch."""
        if self.own_file:
            return methods.load_file(self.own_file)
        return methods.lookup(self.name)

    @property
    def title(self) -> str:
        return self._facts["title"]

    @property
    def doc(self) -> str:
        """The docstring of its class, and never that of a base class."""
        return self._facts["doc"]

    @property
    def needs_stats(self) -> bool:
        return self._facts["needs_stats"]

    @property
    def inner_layers(self) -> tuple[str, ...]:
        return tuple(self._facts["inner_layers"])

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """Each of its settings with its default, as JSON has it. A required one has None."""
        return self._ask("defaults", self._read_defaults)

    def complete(self, given: Mapping[str, Any], place: str) -> dict[str, Any]:
        """Check the settings given at `place` in params.yaml, and add the defaults of the rest."""

        def parse() -> dict[str, Any]:
            return self.implementation.Settings.parse(given, place).model_dump(mode="json")

        return dict(self._ask(f"settings {given!r}", parse))

    @cached_property
    def _facts(self) -> dict[str, Any]:
        """They are asked together, so that no later stage imports torch for one of them."""
        return self._ask("facts", self._read_facts)

    def _read_facts(self) -> dict[str, Any]:
        method = self.implementation
        return {
            "title": method.title,
            "doc": inspect.cleandoc(vars(method)["__doc__"] or ""),
            "needs_stats": method.needs_stats,
            "inner_layers": method.inner_layers,
        }

    def _read_defaults(self) -> dict[str, Any]:
        defaults = {}
        for name, field in self.implementation.Settings.model_fields.items():
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            defaults[name] = to_jsonable_python(default, fallback=repr)
        return defaults

    def _ask(self, topic: str, work_out: Callable[[], Any]) -> Any:
        memo = _memo()
        if self.own_file or memo is None:
            return work_out()
        return memo.answer(f"{self.name} {topic}", work_out)


@cache
def _memo() -> Memo | None:
    """None in a program that has imported the methods itself, since it may have changed them."""
    if "shiftlab.methods.core.loop" in sys.modules:
        return None
    sources = [file for file in AS_IMPORTED if file.is_relative_to(PACKAGE / "methods")]
    return Memo("methods", [*sources, PACKAGE / "schema.py", PACKAGE / "study/declarations.py"])
