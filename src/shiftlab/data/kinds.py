"""The kinds of data set, and how `params.yaml`'s `datasets` become checked specifications."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from shiftlab.data import specs
from shiftlab.data.builtin import BUILT_IN, IMAGENET_C_HELD_OUT, OFFICIAL
from shiftlab.data.corruptions.constants import GENERATED_HELD_OUT, HELD_OUT, TOP_SEVERITY
from shiftlab.data.specs import Derived, Spec
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.schema import Name, Strict, fold


class Kind(NamedTuple):
    spec: type[Spec]
    provider: str  # "module:class" under shiftlab.data, which is imported on first use


KINDS = {
    "arrays": Kind(specs.Arrays, "readers.arrays:ArrayProvider"),
    "folder": Kind(specs.Folder, "folders.photo_sets:FolderProvider"),
    "corrupted": Kind(specs.Corrupted, "readers.corrupted:CorruptedProvider"),
    "digits": Kind(specs.Digits, "readers.digits:DigitProvider"),
    "restyled": Kind(specs.Restyled, "readers.digits:RestyledProvider"),
    "cifar10": Kind(specs.Published, "readers.cifar:Cifar10"),
    "cifar100": Kind(specs.Published, "readers.cifar:Cifar100"),
    "cifar_c": Kind(specs.Published, "readers.cifar:CifarC"),
    "imagenet": Kind(specs.Published, "readers.imagenet:ImageNet"),
    "imagenet_c": Kind(specs.Published, "readers.imagenet_shifts:ImageNetC"),
    "robustbench": Kind(specs.RobustBench, "readers.imagenet_shifts:RobustBenchSubset"),
    "imagenet_sketch": Kind(specs.Published, "readers.imagenet_shifts:Sketch"),
    "imagenet_folder": Kind(specs.Published, "readers.imagenet_shifts:NaturalShift"),
    "svhn": Kind(specs.Published, "readers.digit_files:Svhn"),
    "mnist": Kind(specs.Published, "readers.digit_files:Mnist"),
    "mnist_m": Kind(specs.Published, "readers.digit_files:MnistM"),
    "usps": Kind(specs.Published, "readers.digit_files:Usps"),
}
OWN_KINDS = ("arrays", "folder", "corrupted")  # the kinds that a user's new set may have
_GREY_DIGIT_KINDS = ("digits", "mnist", "usps")


def parse(own: Mapping[str, Any]) -> dict[str, Spec]:
    """The specification of every built-in and own set, by name. All faults are reported at once."""
    given = _with_folded_names(own)
    parsed = {}
    faults = []
    for name in BUILT_IN | given:
        try:
            parsed[name] = _parse_set(name, given.get(name, {}))
        except ShiftlabError as error:
            faults.append(str(error))
    if not faults:
        faults = [fault for name in parsed if (fault := _base_fault(name, parsed))]
    if faults:
        raise ShiftlabError("\n".join(faults))
    return {name: _with_honest_label(name, parsed, given) for name in parsed}


def held_out_name(name: str) -> str:
    return f"{name}_held_out"


def held_out(spec: Spec) -> Spec:
    """A corrupted set's images under the corruptions that the benchmark keeps for tuning."""
    changes: dict[str, object] = {
        "label": f"the held-out corruptions of {spec.label}",
        "corruptions": HELD_OUT,
        "severities": tuple(severity for severity in spec.severities if severity <= TOP_SEVERITY),
    }
    if isinstance(spec, specs.Corrupted):
        changes["corruptions"] = GENERATED_HELD_OUT
    elif isinstance(spec, specs.RobustBench):
        changes["base"] = held_out_name(spec.base)
    elif spec.kind == "imagenet_c":
        files = IMAGENET_C_HELD_OUT["files"]
        changes["files"] = {file: specs.Download(**keys) for file, keys in files.items()}
        changes["unpacked_bytes"] = IMAGENET_C_HELD_OUT["unpacked_bytes"]
    return spec.model_copy(update=changes)


class _SetName(Strict):
    name: Name


def _with_folded_names(own: Mapping[str, Any]) -> dict[str, Any]:
    folded = {}
    for written, values in own.items():
        place = f"datasets.{written}"
        name = _SetName.parse({"name": written}, place).name
        if name in folded:
            raise ShiftlabError(f"{place}: '{name}' is given twice. Remove one.")
        folded[name] = values
    return folded


def _parse_set(name: str, values: Any) -> Spec:
    """Lay the user's `values` over the built-in set of this name, if there is one."""
    place = f"datasets.{name}"
    if not isinstance(values, Mapping):
        example = "path" if name in OFFICIAL else "kind"
        raise ShiftlabError(f"{place}: should hold keys, such as '{example}', but is {values!r}.")
    if "official" in values:
        raise ShiftlabError(f"{place}.official: this follows from the files. Remove it.")
    defaults = BUILT_IN.get(name, {"label": name})
    kind = fold(values.get("kind", defaults.get("kind")))
    _check_kind(name, kind)
    merged = {**defaults, **values, "kind": kind}
    if "files" in defaults and isinstance(values.get("files"), Mapping):
        merged["files"] = _merged_files(defaults["files"], values["files"], place)
    return KINDS[kind].spec.parse(merged, place)


def _check_kind(name: str, kind: object) -> None:
    place = f"datasets.{name}.kind"
    if name in BUILT_IN:
        if kind != BUILT_IN[name]["kind"]:
            raise ShiftlabError(f"{place}: '{name}' is built in. Give your set a name of its own.")
    elif kind is None:
        raise ShiftlabError(
            f"{place}: a new set needs this key: {', '.join(OWN_KINDS)}. "
            f"Or is it a built-in set? {suggest(name, BUILT_IN)}"
        )
    elif kind not in OWN_KINDS:
        raise ShiftlabError(f"{place}: unknown kind {kind!r}. {suggest(str(kind), OWN_KINDS)}")


def _merged_files(
    published: Mapping[str, Any], replaced: Mapping[str, Any], place: str
) -> dict[str, Any]:
    """A user may replace the checksum and size of a published file, but not add a file."""
    for file in replaced:
        if file not in published:
            cure = suggest(str(file), published)
            raise ShiftlabError(f"{place}.files: unknown file '{file}'. {cure}")
    return {**published, **replaced}


def _base_fault(name: str, parsed: Mapping[str, Spec]) -> str | None:
    """Why the set cannot be made from its base, or None if it can or has no base."""
    spec = parsed[name]
    if not isinstance(spec, Derived):
        return None
    place = f"datasets.{name}.base"
    if spec.base not in parsed:
        return f"{place}: unknown set '{spec.base}'. {suggest(spec.base, parsed)}"
    base = parsed[spec.base]
    if spec.kind == "corrupted" and base.corrupted:
        return f"{place}: '{spec.base}' is corrupted already. Name a clean set."
    if spec.kind == "robustbench" and base.kind != "imagenet_c":
        return f"{place}: RobustBench's list applies to 'imagenet_c'. Remove this key."
    if spec.kind == "restyled" and base.kind not in _GREY_DIGIT_KINDS:
        return f"{place}: name a set of grey digits, such as 'mnist5k'."
    return None


def _with_honest_label(name: str, parsed: Mapping[str, Spec], given: Mapping[str, Any]) -> Spec:
    """Settle `official` and `label`, so that no caption passes other data off as a benchmark."""
    spec = parsed[name]
    given_keys = set(given.get(name, {}))
    official = name in OFFICIAL and given_keys <= {"path", "url"}
    label = spec.label
    if isinstance(spec, Derived):
        base = _with_honest_label(spec.base, parsed, given)
        official = official and base.official
        user_chose_base = "base" in given_keys
        if spec.kind == "corrupted" and user_chose_base:
            label = f"{base.label} with generated corruptions"
    if name in OFFICIAL and not official:
        label = f"unofficial {label}"
    if "label" in given_keys:
        label = spec.label
    return spec.model_copy(update={"official": official, "label": label})
