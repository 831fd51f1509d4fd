"""The code and libraries behind each kind of work. Without a user's method, it imports no torch."""

from collections.abc import Mapping
from pathlib import Path

from shiftlab.keys.code import COMPUTES, TRAINS, Code
from shiftlab.keys.key import Maker
from shiftlab.methods import METHODS, load_file

# Every other kind of work is a method's runs, and has the method's name. Clean errors are Source's.
WEIGHTS = "model weights"
MOMENTS = "moment files"


def codes(own: Mapping[str, Path]) -> dict[str, Code]:
    """The code of each kind of work. `own` has the file of each of the user's methods."""
    shared = Code.of(COMPUTES)
    by_work = {WEIGHTS: Code.of(TRAINS), MOMENTS: shared}
    by_work |= {name: Code.of_method(name, shared) for name in METHODS}
    for name, file in own.items():
        if file.is_file():
            load_file(file)  # it may say where its imports are, as it runs
            by_work[name] = Code.of_own_method(file, list(own.values()))
    return by_work


def of_all(own: Mapping[str, Path]) -> dict[str, Maker]:
    return {work: code.maker for work, code in codes(own).items()}
