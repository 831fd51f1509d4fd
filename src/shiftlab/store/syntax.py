"""Python source as a syntax tree that holds only what can decide a number."""

import ast
from functools import lru_cache
from typing import Any

from shiftlab.files import value_digest


@lru_cache(maxsize=1024)
def digest(source: bytes) -> str:
    """The same whatever the comments, docstrings, layout, and the `title` of a method."""
    return value_digest(_spelling(ast.parse(source)))


def imported(source: bytes) -> set[str]:
    """The top-level name of each module that the source imports, at any depth."""
    names: list[str] = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(aliases):
                names += [alias.name for alias in aliases]
            case ast.ImportFrom(str(module), level=0):
                names.append(module)
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(module)), *_],
            ):
                names.append(module)
    return {name.partition(".")[0] for name in names} - {""}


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
