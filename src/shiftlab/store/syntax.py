"""Python source as a syntax tree that holds only what can decide a number."""

import ast
from functools import lru_cache
from typing import Any

from shiftlab.files import value_digest


@lru_cache(maxsize=1024)
def digest(source: bytes) -> str:
    """The same whatever the comments, docstrings, layout, and the `title` of a method."""
    return value_digest(_spelling(ast.parse(source)))


@lru_cache(maxsize=1024)
def imported(source: bytes) -> set[str]:
    """The full name of all that the source imports, at any depth. Some may be no modules."""
    names: set[str] = set()
    for node in ast.walk(ast.parse(source)):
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


@lru_cache(maxsize=1024)
def strings(source: bytes) -> set[str]:
    """Every piece of text in the source. A draft that does not parse has none."""
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return set()
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def _spelling(node: Any, in_class: bool = False) -> Any:
    """The tree as nested lists. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        return [_spelling(each) for each in node if not _is_words(each, in_class)]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [
        (name, _spelling(value, isinstance(node, ast.ClassDef)))
        for name, value in ast.iter_fields(node)
        if value not in (None, [])
    ]
    return [type(node).__name__, *fields]


def _is_words(node: Any, in_class: bool) -> bool:
    match node:
        case ast.Expr(ast.Constant(str())):
            return True
        case ast.Assign([ast.Name("title")], ast.Constant(str())):
            return in_class
    return False
