"""The methods of one call, each with its settings and any state that it goes on from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from shiftlab import tensorfile
from shiftlab.errors import ShiftlabError
from shiftlab.methods import AUTO, METHODS, load_file, lookup
from shiftlab.methods.auto import CANDIDATES
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.stats import SourceStats, weights_digest
from shiftlab.photos.request import STATE, Request, short_name
from shiftlab.schema import fold

KIND, VERSION = "state", 1
CURE = "Give --resume the --out folder of an earlier `shiftlab adapt`."


@dataclass(frozen=True)
class Choice:
    """A method that the user asked for."""

    name: str  # as given
    method: type[Method]
    settings: dict[str, Any]
    earlier: Path | None = None

    def make(
        self, model: torch.nn.Module, stats: SourceStats | None, seed: int, among: tuple | None
    ) -> Method:
        settings = self.settings | ({"among": among} if among else {})
        adapted = self.method(model, stats=stats, seed=seed, **settings)
        if self.earlier:
            arrays, info = tensorfile.read(self.earlier, KIND, VERSION, CURE)
            if info["source"] != weights_digest(model):
                raise ShiftlabError(
                    f"{self.earlier} began from other weights. Give the --model of that call."
                )
            adapted.load_state_dict({name: torch.from_numpy(v) for name, v in arrays.items()})
        return adapted

    def save(self, path: Path, adapted: Method, model: torch.nn.Module) -> None:
        arrays = {name: value.cpu().numpy() for name, value in adapted.state_dict().items()}
        info = {"method": short_name(self.name), "settings": self.settings}
        tensorfile.write(path, KIND, VERSION, arrays, info | {"source": weights_digest(model)})


def find(name: str) -> type[Method]:
    method = load_file(name) if name.lower().endswith(".py") else lookup(name)
    if method.needs_labels:
        raise ShiftlabError(
            f"{method.title} trains on the test labels, so it is a bound for studies and not a "
            "way to predict. Choose a method that adapts without labels, such as tent."
        )
    return method


def choose(request: Request) -> list[Choice]:
    """With --resume, the methods and settings are by default those of the earlier call."""
    saved = _saved(request.resume) if request.resume else {}
    asked = [name for name in request.methods if fold(name) != AUTO]
    if asked and len(asked) < len(request.methods):
        raise ShiftlabError("--method auto chooses by itself. Give it alone, or leave it out.")
    has_stats = bool(request.source or request.stats)
    names = list(
        asked or saved or [m for m in CANDIDATES if has_stats or not lookup(m).needs_stats]
    )
    if not asked and (own := set(saved) - set(METHODS)):
        raise ShiftlabError(f"{request.resume} was adapted by {min(own)}.py. Give it as --method.")
    methods = {short_name(name): find(name) for name in names}
    if len(methods) < len(names):
        raise ShiftlabError("--method names one method twice. Give each once, or rename its file.")
    for key in request.settings:
        owner, dot, setting = key.rpartition(".")
        if dot and owner not in methods:
            raise ShiftlabError(f"--{key} is for no method of this call. Add --method {owner}.")
        if not dot and not any(setting in m.Settings.model_fields for m in methods.values()):
            first = next(iter(methods.values()))
            first.Settings.parse({setting: request.settings[key]}, first.title)
    found = []
    for name, (short, method) in zip(names, methods.items(), strict=True):
        if saved and short not in saved:
            raise ShiftlabError(
                f"{request.resume} has no state of {short}. Use {', '.join(saved)}."
            )
        path, settings = saved.get(short, (None, {}))
        given = request.settings.items()
        settings |= {key: value for key, value in given if key in method.Settings.model_fields}
        settings |= {key.rpartition(".")[2]: v for key, v in given if key.startswith(f"{short}.")}
        method.Settings.parse(settings, method.title)
        found.append(Choice(name, method, settings, path))
    return found


def _saved(folder: Path) -> dict[str, tuple[Path, dict[str, Any]]]:
    paths = sorted(folder.glob(f"*/{STATE}")) if not (folder / STATE).exists() else []
    infos = {p: tensorfile.read(p, KIND, VERSION, CURE)[1] for p in paths or [folder / STATE]}
    return {info["method"]: (path, info["settings"]) for path, info in infos.items()}
