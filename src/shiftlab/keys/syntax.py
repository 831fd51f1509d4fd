"""Python source as a syntax tree that holds only what can decide a number."""

import ast
import hashlib
from functools import lru_cache
from pathlib import Path

from shiftlab.files import value_digest
from shiftlab.memo import Memo

# Parsing the files behind a study's keys would take a second at every start.
_MEMO = Memo("syntax", [Path(__file__).resolve()])


def digest(source: bytes) -> str:
    """A digest that ignores comments, docstrings, layout, and the `title` of a method."""
    question = f"digest {hashlib.sha256(source).hexdigest()}"
    return _MEMO.answer(question, lambda: value_digest(_as_lists(ast.parse(source))))


def imported(source: bytes) -> list[str]:
    """The full name of all that the source imports, at any depth. Some may be no modules."""
    question = f"imports {hashlib.sha256(source).hexdigest()}"
    return _MEMO.answer(question, lambda: sorted(_imports(ast.parse(source))))


@lru_cache(maxsize=1024)
def strings(source: bytes) -> set[str]:
    """Every piece of text in the source. A draft that does not parse has none."""
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return set()
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def _imports(tree: ast.AST) -> set[str]:
    names: set[str] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                names.update(alias.name for alias in aliases)
            case ast.ImportFrom(str(module), aliases, level=0):
                names.add(module)
                names.update(f"{module}.{alias.name}" for alias in aliases)
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(module)), *_],
            ):
                names.add(module)
    return {name for name in names if name and not name.startswith(".")}


def _as_lists(node: object, in_class: bool = False) -> object:
    """The tree as nested lists. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        return [_as_lists(child) for child in node if not _is_prose(child, in_class)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [
        (name, _as_lists(value, in_class=isinstance(node, ast.ClassDef)))
        for name, value in ast.iter_fields(node)
        if value not in (None, [])
    ]
    return [type(node).__name__, *fields]


def _is_prose(node: object, in_class: bool) -> bool:
    """Whether the node is a docstring, or the title of a class."""
    match node:
        case ast.Expr(ast.Constant(str())):
            return True
        case ast.Assign([ast.Name("title")], ast.Constant(str())):
            return in_class
    return False
