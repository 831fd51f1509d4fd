"""The kinds of data set, and how `params.yaml`'s `datasets` become checked specifications."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from shiftlab.data import specs
from shiftlab.data.corruptions import HELD_OUT
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.schema import Name, Strict, fold

_KNOWN = YAML(typ="safe").load(Path(__file__).with_name("builtin.yaml"))
OFFICIAL, BUILT_IN = _KNOWN["official"], _KNOWN["official"] | _KNOWN["generated"]

# Each kind's specification, and its provider: a class under shiftlab.data, imported on first use.
KINDS: dict[str, tuple[type[specs.Spec], str]] = {
    "arrays": (specs.Arrays, "readers.arrays:ArrayProvider"),
    "folder": (specs.Folder, "folders.photo_sets:FolderProvider"),
    "corrupted": (specs.Corrupted, "readers.corrupted:CorruptedProvider"),
    "digits": (specs.Digits, "readers.digits:DigitProvider"),
    "restyled": (specs.Restyled, "readers.digits:RestyledProvider"),
    "cifar10": (specs.Published, "readers.cifar:Cifar10"),
    "cifar100": (specs.Published, "readers.cifar:Cifar100"),
    "cifar_c": (specs.Published, "readers.cifar:CifarC"),
    "imagenet": (specs.Published, "readers.imagenet:ImageNet"),
    "imagenet_c": (specs.Published, "readers.imagenet_shifts:ImageNetC"),
    "robustbench": (specs.RobustBench, "readers.imagenet_shifts:RobustBenchSubset"),
    "imagenet_sketch": (specs.Published, "readers.imagenet_shifts:Sketch"),
    "imagenet_folder": (specs.Published, "readers.imagenet_shifts:NaturalShift"),
    "svhn": (specs.Published, "readers.digit_files:Svhn"),
    "mnist": (specs.Published, "readers.digit_files:Mnist"),
    "mnist_m": (specs.Published, "readers.digit_files:MnistM"),
    "usps": (specs.Published, "readers.digit_files:Usps"),
}
OWN_KINDS = ("arrays", "folder", "corrupted")


class _Key(Strict):
    name: Name


def parse(own: Mapping[str, Any]) -> dict[str, specs.Spec]:
    """Every built-in and own set, by name. All faults are reported at once."""
    given: dict[str, Any] = {}
    for key, values in own.items():
        name = _Key.parse({"name": key}, f"datasets.{key}").name
        if name in given:
            raise ShiftlabError(f"datasets.{key}: '{name}' is given twice. Remove one.")
        given[name] = values

    parsed, faults = {}, []
    for name, values in ({name: {} for name in BUILT_IN} | given).items():
        try:
            parsed[name] = _parse(name, values, f"datasets.{name}")
        except ShiftlabError as error:
            faults.append(str(error))
    if faults or (faults := _base_faults(parsed)):
        raise ShiftlabError("\n".join(faults))
    return {name: _labelled(name, parsed, given) for name in parsed}


def held_out_name(name: str) -> str:
    return f"{name}_held_out"


def held_out(spec: specs.Spec) -> specs.Spec:
    """A corrupted set's images under the corruptions that the benchmark keeps for tuning."""
    changes: dict[str, Any] = {
        "label": f"the held-out corruptions of {spec.label}",
        "corruptions": HELD_OUT[:3] if spec.kind == "corrupted" else HELD_OUT,
        "severities": tuple(level for level in spec.severities if level <= 5),
    }
    if spec.kind == "imagenet_c":
        files = {n: specs.Download(**file) for n, file in _KNOWN["imagenet_c_held_out"].items()}
        changes |= {"files": files, "unpacked_bytes": 20 * 10**9}
    if isinstance(spec, specs.Derived) and spec.kind == "robustbench":
        changes["base"] = held_out_name(spec.base)
    return spec.model_copy(update=changes)


def _parse(name: str, values: Any, place: str) -> specs.Spec:
    if not isinstance(values, Mapping):
        example = "path" if name in OFFICIAL else "kind"
        raise ShiftlabError(f"{place}: should hold keys, such as '{example}', but is {values!r}.")
    if "official" in values:
        raise ShiftlabError(f"{place}.official: this follows from the files. Remove it.")
    defaults = BUILT_IN.get(name, {"label": name})
    kind = fold(values.get("kind", defaults.get("kind")))
    if name in BUILT_IN and kind != defaults["kind"]:
        raise ShiftlabError(f"{place}.kind: '{name}' is built in. Give your set a name of its own.")
    if name not in BUILT_IN and kind is None:
        raise ShiftlabError(
            f"{place}.kind: a new set needs this key: {', '.join(OWN_KINDS)}. "
            f"Or is it a built-in set? {suggest(name, BUILT_IN)}"
        )
    if name not in BUILT_IN and kind not in OWN_KINDS:
        raise ShiftlabError(f"{place}.kind: unknown kind {kind!r}. {suggest(str(kind), OWN_KINDS)}")
    merged = {**defaults, **values, "kind": kind}
    if "files" in defaults and isinstance(values.get("files"), Mapping):
        for file in values["files"].keys() - defaults["files"].keys():
            cure = suggest(str(file), defaults["files"])
            raise ShiftlabError(f"{place}.files: unknown file '{file}'. {cure}")
        merged["files"] = {**defaults["files"], **values["files"]}
    return KINDS[kind][0].parse(merged, place)


def _base_faults(parsed: Mapping[str, specs.Spec]) -> list[str]:
    faults = []
    for name, spec in parsed.items():
        if not isinstance(spec, specs.Derived):
            continue
        base, place = parsed.get(spec.base), f"datasets.{name}.base"
        if base is None:
            faults.append(f"{place}: unknown set '{spec.base}'. {suggest(spec.base, parsed)}")
        elif spec.kind == "corrupted" and base.corrupted:
            faults.append(f"{place}: '{spec.base}' is corrupted already. Name a clean set.")
        elif spec.kind == "robustbench" and base.kind != "imagenet_c":
            faults.append(f"{place}: RobustBench's list applies to 'imagenet_c'. Remove this key.")
        elif spec.kind == "restyled" and base.kind not in {"digits", "mnist", "usps"}:
            faults.append(f"{place}: name a set of grey digits, such as 'mnist5k'.")
    return faults


def _labelled(name: str, parsed: Mapping[str, specs.Spec], given: Mapping[str, Any]) -> specs.Spec:
    """Settle `official` and `label`, so that no caption passes other data off as a benchmark."""
    spec, values = parsed[name], given.get(name, {})
    base = _labelled(spec.base, parsed, given) if isinstance(spec, specs.Derived) else None
    as_published = name in OFFICIAL and set(values) <= {"path", "url"}
    official = as_published and (base is None or base.official)
    label = spec.label
    if "label" not in values:
        if name in OFFICIAL and not official:
            label = f"unofficial {label}"
        elif base and spec.kind == "corrupted" and (name not in BUILT_IN or "base" in values):
            label = f"{base.label} with generated corruptions"
    return spec.model_copy(update={"official": official, "label": label})
