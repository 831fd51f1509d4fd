"""Follow imports from some definitions to all the code behind them, without running any.

In shiftlab, only the definitions that are really used count. A user's module counts whole, with
all that it imports. An installed library counts by its name.
"""

import ast
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from shiftlab.errors import ShiftlabError
from shiftlab.files import PACKAGE, installed, value_digest
from shiftlab.store.syntax import bare_tree, defines, mentions, spelling

Dotted = tuple[str, ...]

# These find, move, check or time things, and decide no number. Nor does a module called `catalog`:
# whoever looks a name up in one also names the code that it stands for.
PLUMBING = {
    *("errors", "files", "progress", "schema", "tensorfile", "engine.meters"),
    *(
        "data.folders.trees",
        "data.readers.archives",
        "data.readers.download",
        "engine.training.resume",
    ),
    *("models.weights.fetching", "models.weights.references"),
}


class Module:
    """What a file defines and imports."""

    def __init__(self, source: bytes, package: str) -> None:
        self.tree = bare_tree(source)
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)  # "" has the effects
        for statement in self.tree.body:
            if not _only_imports(statement):
                for name in defines(statement) or [""]:
                    self.definitions[name].append(statement)
        self._summaries: dict[str, tuple[str, set[Dotted]]] = {}
        self.bound: dict[str, set[Dotted]] = defaultdict(set)  # what a name may stand for
        self.imported: set[Dotted] = set()
        for name, meaning, imported in _imports(self.tree, package):
            self.bound[name].add(tuple(meaning.split(".")))
            self.imported.add(tuple(imported.split(".")))

    def summary(self, name: str) -> tuple[str, set[Dotted]]:
        """The digest of a definition, and the module's other names that it uses."""
        if name not in self._summaries:
            statements = self.definitions[name]
            known = {*self.definitions, *self.bound}
            used = {each for node in statements for each in mentions(node) if each[0] in known}
            self._summaries[name] = value_digest(spelling(statements, imports=False)), used
        return self._summaries[name]


class Reach:
    """The code reached so far: a digest for each piece, and where the pieces came from."""

    def __init__(self) -> None:
        self.pieces: set[str] = set()
        self.files: set[Path] = set()
        self.libraries: set[str] = set()  # that a user's code imports
        self.catalogs: set[str] = set()
        self._seen: set[tuple[Path, Dotted]] = set()

    def follow(self, dotted: Dotted, by_user: bool = False) -> None:
        """Take in a module, or what it defines under a name."""
        files, rest = _locate(dotted)
        if dotted[0] == "shiftlab":
            module = ".".join(dotted[1 : len(dotted) - len(rest)])
            if module.endswith(".catalog"):
                self.catalogs.add(module)
            elif module not in PLUMBING:
                self._ours(files[-1], rest)
        elif files and not installed(files[0]):
            for depth, file in enumerate(files, 1):
                self.whole(file, ".".join(dotted[: depth - (file.stem != "__init__")]))
        elif files and by_user and dotted[0] not in sys.stdlib_module_names:
            self.libraries.add(dotted[0])

    def whole(self, file: Path, package: str = "") -> None:
        """Take in a user's module."""
        if not self._first(file, ()) or not file.is_file():  # a folder may lack its __init__.py
            return
        if file.suffix != ".py":
            self.pieces.add(value_digest(file.read_bytes().hex()))
            return
        module = _read(file, package)
        name = file.parent.name if file.stem == "__init__" else file.stem
        self.pieces.add(value_digest([name, spelling(module.tree)]))
        for imported in module.imported:
            if imported[0] != "shiftlab" or imported[-1] == "*":
                self.follow(imported, by_user=True)
        for name, *attributes in mentions(module.tree):
            for meaning in module.bound.get(name, ()):
                self.follow((*meaning, *attributes), by_user=True)

    def _ours(self, file: Path, wanted: Dotted) -> None:
        if not self._first(file, wanted):
            return
        module = _read(file, ".".join(["shiftlab", *file.relative_to(PACKAGE).parts[:-1]]))
        everything = [(name,) for name in [*module.definitions, *module.bound]]
        for name, *attributes in [("",), *(everything if wanted in [(), ("*",)] else [wanted])]:
            for meaning in module.bound.get(name, ()):
                # Our own modules go unnamed, so that a definition may move to another file.
                if meaning[0] != "shiftlab" or meaning[-1] != name:
                    self.pieces.add(value_digest([name, meaning]))
                self.follow((*meaning, *attributes))
            if name in module.definitions and self._first(file, ("def", name)):
                digest, used = module.summary(name)
                self.pieces.add(digest)
                for mention in used:
                    self._ours(file, mention)

    def _first(self, file: Path, what: Dotted) -> bool:
        new = (file, what) not in self._seen
        self._seen.add((file, what))
        self.files |= {file} if new and file.is_file() else set()
        return new


def _read(file: Path, package: str) -> Module:
    try:
        return _parsed(file.read_bytes(), package)
    except SyntaxError as error:
        raise ShiftlabError(
            f"{file}, line {error.lineno}: {error.msg}. Mend the file and run again."
        ) from None


_parsed = lru_cache(maxsize=1024)(Module)


def _only_imports(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import() | ast.ImportFrom() | ast.If(test=ast.Name("TYPE_CHECKING")):
            return True
    return False


def _imports(tree: ast.Module, package: str) -> Iterator[tuple[str, str, str]]:
    """For each import at any depth: the name that it binds, to what, and all that it runs."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names):
                for alias in names:
                    meaning = alias.name if alias.asname else alias.name.partition(".")[0]
                    yield alias.asname or meaning, meaning, alias.name
            case ast.ImportFrom(module, names, level) if package or not level:
                origin = resolve_name("." * level + (module or ""), package)
                for alias in names:
                    meaning = f"{origin}.{alias.name}"
                    yield alias.asname or alias.name, meaning, meaning
            case ast.Call(
                ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                [ast.Constant(str(name)), *_],
            ):
                yield "*", f"{name}.*", f"{name}.*"


def _locate(dotted: Dotted) -> tuple[list[Path], Dotted]:
    """The file of each module on the way to `dotted`, and the names that are left over."""
    folders = [PACKAGE]
    files = [PACKAGE / "__init__.py"]
    if dotted[0] != "shiftlab":
        try:
            spec = find_spec(dotted[0])
        except (ImportError, ValueError):
            spec = None
        folders = list(map(Path, (spec and spec.submodule_search_locations) or ()))
        if spec is None or not (spec.has_location or folders):
            return [], ()
        files = [Path(spec.origin) if spec.origin else folders[0] / "__init__.py"]
        if installed(files[0]):
            return files, ()
    for name in dotted[1:]:
        plain = [folder / f"{name}.py" for folder in folders if (folder / f"{name}.py").is_file()]
        folders = [folder / name for folder in folders if (folder / name).is_dir()]
        if not (plain or folders):
            break
        files.append(plain[0] if plain else folders[0] / "__init__.py")
    return files, dotted[len(files) :]
