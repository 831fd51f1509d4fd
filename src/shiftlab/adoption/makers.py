"""The code and libraries behind each kind of work. Without a user's method, it imports no torch."""

from collections.abc import Mapping
from pathlib import Path

from shiftlab.methods import METHODS, load_file
from shiftlab.store.code import COMPUTES, TRAINS, Code
from shiftlab.store.ledger import Maker

# Every other kind of work is a method's runs, and has the method's name. Clean errors are Source's.
WEIGHTS = "model weights"
MOMENTS = "moment files"


def codes(own: Mapping[str, Path]) -> dict[str, Code]:
    """`own` has the file of each of the user's methods."""
    found = {WEIGHTS: Code.of(TRAINS), MOMENTS: Code.of(COMPUTES)}
    found |= {name: Code.of_method(name) for name in METHODS}
    for name, file in own.items():
        if file.is_file():
            load_file(file)  # it may say where its imports are, as it runs
            found[name] = Code.of_own_method(file, list(own.values()))
    return found


def of_all(own: Mapping[str, Path]) -> dict[str, Maker]:
    return {work: code.maker for work, code in codes(own).items()}
