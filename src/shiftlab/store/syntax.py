"""Python source as a syntax tree that holds only what can decide a number."""

import ast
from functools import lru_cache
from typing import Any


class _Bare(ast.NodeTransformer):
    """Drops docstrings, annotations, a class's `title` and the words of our error messages."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and self.generic_visit(ast.Assign([node.target], node.value))

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        body: list[ast.stmt] = []
        for line in node.body:
            match line:
                case ast.Assign([ast.Name("title")], ast.Constant(str())):
                    pass
                case ast.AnnAssign(target=target, value=None):  # a field, whose place counts
                    body.append(ast.Expr(target))
                case _:
                    body.append(line)
        node.body = body
        return self.generic_visit(node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        match node.exc:
            case ast.Call(func=ast.Name("ShiftlabError") as error):
                return ast.Raise(error, None)
        return self.generic_visit(node)


@lru_cache(maxsize=1024)
def bare_tree(source: bytes) -> ast.Module:
    return _Bare().visit(ast.parse(source))


def spelling(node: Any, imports: bool = True) -> Any:
    """The tree as nested lists. Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        kept = (n for n in node if imports or not isinstance(n, ast.Import | ast.ImportFrom))
        return [spelling(each, imports) for each in kept]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = [(name, value) for name, value in ast.iter_fields(node) if value not in (None, [])]
    return [type(node).__name__, *([name, spelling(value, imports)] for name, value in fields)]


def mentions(node: ast.AST) -> set[tuple[str, ...]]:
    """Every name in the tree, each with the attributes that follow it: `a.b.c` is (a, b, c)."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        return {(node.id, *attributes)}
    return set().union(*map(mentions, ast.iter_child_nodes(node)))


def defines(statement: ast.stmt) -> list[str]:
    """The names of a plain definition. Any other statement runs for its effect, and has none."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign):
        parts = [part for target in statement.targets for part in getattr(target, "elts", [target])]
        if all(isinstance(part, ast.Name) for part in parts):
            return [part.id for part in parts]
    return []
