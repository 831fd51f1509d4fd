"""Reading a YAML file that a user has edited."""

from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from shiftlab.errors import ShiftlabError

MOST_VALUES = 200_000  # in a file, with its aliases written out
DEEPEST = 40


class _Constructor(SafeConstructor):
    """A date stays text, as it may be a title, and may be no real date."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_yaml(path: Path) -> Any:
    """YAML 1.2, as DVC reads it: `1e-3` is a number and `no` is a word."""
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _Constructor
    try:
        root = reader.compose(path.read_text(encoding="utf-8-sig"))
        if root is None:
            return None
        _limit_size(root, path)
        return reader.constructor.construct_document(root)
    except FileNotFoundError:
        raise ShiftlabError(
            f"There is no {path.name} in {path.parent.resolve()}. "
            "Change to a study's folder, or make one with `shiftlab init DIR`."
        ) from None
    except UnicodeDecodeError:
        raise ShiftlabError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ShiftlabError(f"Cannot read {path}: {error.strerror}. Check the file.") from None
    except DuplicateKeyError as error:
        line = error.problem_mark.line + 1
        problem, _, _ = error.problem.partition(" with value")
        raise ShiftlabError(
            f"{path}, line {line}: {problem}. Keep one, with all the entries under it."
        ) from None
    except YAMLError as error:
        raise ShiftlabError(
            f"{path} is not valid YAML. Use plain spaces, never tabs, take the {{}} off a key "
            f"that has lines under it, and mend it here:\n{error}"
        ) from None
    except ShiftlabError:
        raise
    except (ValueError, TypeError, KeyError, RecursionError, AssertionError) as error:
        raise ShiftlabError(
            f"{path} holds a value that YAML cannot read ({str(error)[:200]}). Put it in quotes, "
            "and use no tag such as !!int."
        ) from None


def _limit_size(root: Node, path: Path) -> None:
    """Aliases can make a short file stand for a vast or endless value."""
    waiting = [(root, 0)]
    values = 0
    while waiting:
        node, depth = waiting.pop()
        values += 1
        if values > MOST_VALUES or depth > DEEPEST:
            raise ShiftlabError(
                f"With its aliases written out, {path} has more than {MOST_VALUES:,} values, or "
                f"more than {DEEPEST} levels. Remove the aliases (* and &) that repeat or hold "
                "one another."
            )
        if isinstance(node, MappingNode):
            waiting += [(child, depth + 1) for child in chain(*node.value)]
        elif isinstance(node, SequenceNode):
            waiting += [(child, depth + 1) for child in node.value]
