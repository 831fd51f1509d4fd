"""The built-in methods by name. This module loads no torch."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from shiftlab.errors import ShiftlabError, suggest
from shiftlab.schema import fold

if TYPE_CHECKING:
    from shiftlab.methods.core.method import Method

# name → "module:Class", with the module inside this package
METHODS: dict[str, str] = {
    "source": "source:Source",
    "t3a": "t3a:T3A",
    "tent": "tent:Tent",
    "pl": "pl:PL",
    "shot_im": "shot_im:ShotIM",
    "tfa": "tfa:TFA",
    "cfa_f": "cfa:CFAF",
    "cfa_c": "cfa:CFAC",
    "cfa": "cfa:CFA",
    "norm": "norm:Norm",
    "early_norm": "early_norm:EarlyNorm",
    "dua": "dua:DUA",
    "ttt": "ttt:TTT",
    "nhl": "nhl:NHL",
    "oracle": "oracle:Oracle",
    "eata": "eata:EATA",
    "sar": "sar:SAR",
    "deyo": "deyo:DeYO",
    "roid": "roid:ROID",
    "cotta": "cotta:CoTTA",
    "rotta": "rotta:RoTTA",
    "cmf": "cmf:CMF",
    "rdumb": "rdumb:RDumb",
    "lame": "lame:LAME",
    "memo": "memo:MEMO",
    "foa": "foa:FOA",
    "spa": "spa:SPA",
    "come": "come:COME",
    "neo": "neo:NEO",
    "zerosiam": "zerosiam:ZeroSiam",
}


def lookup(name: str) -> "type[Method]":
    """The class of a built-in method."""
    key = fold(name)
    if key not in METHODS:
        raise ShiftlabError(f"There is no method '{name}'. {suggest(key, METHODS)}")
    return resolve_name(f"shiftlab.methods.{METHODS[key]}")
