"""The methods of one call, each with its settings and any state that it goes on from."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.methods import AUTO, METHODS, load_file, lookup
from shiftlab.methods.auto import CANDIDATES
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.moments import SourceStats, weights_digest
from shiftlab.photos.request import STATE, Request, short_name
from shiftlab.schema import fold

KIND = "state"
VERSION = 1
CURE = "Give --resume the --out folder of an earlier `shiftlab adapt`."

Settings = dict[str, Any]


class _SavedState(NamedTuple):
    file: Path
    settings: Settings


@dataclass(frozen=True)
class Choice:
    """A method that the user asked for."""

    name: str  # as given
    method: type[Method]
    settings: Settings
    state_file: Path | None = None  # of an earlier call, to go on from

    @property
    def may_read_fisher(self) -> bool:
        """Of our methods only EATA reads the Fisher information, which costs backward passes."""
        return _is_file(self.name) or self.method is lookup("eata")

    def make(
        self,
        model: nn.Module,
        stats: SourceStats | None,
        seed: int,
        among: tuple[int, ...] | None,
    ) -> Method:
        adapted = self.method(model, stats=stats, seed=seed, among=among, **self.settings)
        if self.state_file:
            arrays, info = tensorfile.read(self.state_file, KIND, VERSION, CURE)
            if info["source"] != weights_digest(model):
                raise ShiftlabError(
                    f"{self.state_file} began from other weights. Give the --model of that call."
                )
            state = {name: torch.from_numpy(array) for name, array in arrays.items()}
            adapted.load_state_dict(state)
        return adapted

    def save_state(self, path: Path, adapted: Method, source: nn.Module) -> None:
        arrays = {name: value.cpu().numpy() for name, value in adapted.state_dict().items()}
        info = {
            "method": short_name(self.name),
            "settings": self.settings,
            "source": weights_digest(source),
        }
        tensorfile.write(path, KIND, VERSION, arrays, info)


def find_method(name: str) -> type[Method]:
    """A built-in method or the user's own. One that needs the test labels is refused."""
    method = load_file(name) if _is_file(name) else lookup(name)
    if method.needs_labels:
        raise ShiftlabError(
            f"{method.title} trains on the test labels, so it is a bound for studies and not a "
            "way to predict. Choose a method that adapts without labels, such as tent."
        )
    return method


def choose(request: Request) -> list[Choice]:
    """With --resume, the methods and settings are by default those of the earlier call."""
    saved = _saved_states(request.resume) if request.resume else {}
    names = _method_names(request, saved)
    methods = {short_name(name): find_method(name) for name in names}
    if len(methods) < len(names):
        raise ShiftlabError("--method names one method twice. Give each once, or rename its file.")
    _refuse_stray_settings(request.settings, methods)
    choices = []
    for name in names:
        short = short_name(name)
        method = methods[short]
        settings = _settings_for(short, method, request.settings)
        state_file = None
        if short in saved:
            state_file = saved[short].file
            settings = saved[short].settings | settings
        elif saved:
            raise ShiftlabError(
                f"{request.resume} has no state of {short}. Use {', '.join(saved)}."
            )
        method.Settings.parse(settings, method.title)
        choices.append(Choice(name, method, settings, state_file))
    return choices


def _is_file(name: str) -> bool:
    return name.lower().endswith(".py")


def _method_names(request: Request, saved: Mapping[str, _SavedState]) -> list[str]:
    """The methods that are named, or else those of the earlier call, or else auto's candidates."""
    if named := [name for name in request.methods if fold(name) != AUTO]:
        if len(named) < len(request.methods):
            raise ShiftlabError("--method auto chooses by itself. Give it alone, or leave it out.")
        return named
    if saved:
        if own := set(saved) - set(METHODS):
            raise ShiftlabError(
                f"{request.resume} was adapted by {min(own)}.py. Give it as --method."
            )
        return list(saved)
    if request.source or request.stats:
        return list(CANDIDATES)
    return [name for name in CANDIDATES if not lookup(name).needs_stats]


def _refuse_stray_settings(settings: Settings, methods: Mapping[str, type[Method]]) -> None:
    """Refuse a setting that would reach none of the `methods`."""
    for key, value in settings.items():
        if "." in key:
            owner = key.rpartition(".")[0]
            if owner not in methods:
                raise ShiftlabError(f"--{key} is for no method of this call. Add --method {owner}.")
        elif not any(key in method.Settings.model_fields for method in methods.values()):
            first = next(iter(methods.values()))
            first.Settings.parse({key: value}, first.title)  # which names the nearest setting


def _settings_for(name: str, method: type[Method], given: Settings) -> Settings:
    """The plain settings that the method has, and over them those given as `name.setting`."""
    settings = {key: value for key, value in given.items() if key in method.Settings.model_fields}
    for key, value in given.items():
        owner, _, setting = key.rpartition(".")
        if owner == name:
            settings[setting] = value
    return settings


def _saved_states(folder: Path) -> dict[str, _SavedState]:
    """The states in an earlier --out, by method. Several methods each have a subfolder."""
    files = [folder / STATE]
    if not files[0].exists():
        files = sorted(folder.glob(f"*/{STATE}")) or files  # reading an absent file names the cure
    saved = {}
    for file in files:
        _, info = tensorfile.read(file, KIND, VERSION, CURE)
        saved[info["method"]] = _SavedState(file, info["settings"])
    return saved
