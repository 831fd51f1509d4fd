"""Every model by name: the papers', the quick scale's and the user's. It imports no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftlab.data.provider import Places
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import how_to_get, value_digest, writable
from shiftlab.models.builtin import BUILT_IN, FROM_SCRATCH, PUBLISHED, Fields
from shiftlab.models.inherit import complete, inherit
from shiftlab.models.spec import ModelSpec, Recipe
from shiftlab.models.weights import references
from shiftlab.schema import fold

__all__ = ["ModelCatalog", "ModelSpec", "Recipe"]

_KEYS = ["like", *(key for key in ModelSpec.model_fields if key not in ("name", "official"))]
# What a user may change while the model stays the paper's.
_HARMLESS: dict[str, Any] = {
    **dict.fromkeys(["label", "checksum", "origin", "fisher_images"], True),
    "recipe": {"micro_batch", "precision"},
}


class ModelCatalog:
    """`own` is the `models:` mapping of params.yaml.

    Downloads go under `root`. Relative paths start at `base`.
    """

    def __init__(
        self, own: Mapping[str, Mapping[str, Any]], root: Path, base: Path = Path()
    ) -> None:
        self.root, self.base = root, base
        self._own = {fold(name): keys for name, keys in own.items()}
        if len(self._own) < len(own):
            raise ShiftlabError("models: two names differ only in case or dashes. Rename one.")
        self._specs: dict[str, ModelSpec] = {}
        faults = []
        for name in self.names:
            try:
                self._specs[name] = self._resolve(name)
            except ShiftlabError as error:
                faults.append(str(error))
        if faults:
            raise ShiftlabError("\n".join(dict.fromkeys(faults)))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*BUILT_IN, *self._own]))

    def spec(self, name: str) -> ModelSpec:
        if fold(name) not in self._specs:
            raise ShiftlabError(f"There is no model '{name}'. {suggest(name, self.names)}")
        return self._specs[fold(name)]

    def path(self, name: str) -> Path | None:
        """Where the model's starting weights lie, or will lie. None for a hub file not yet here."""
        weights = self.spec(name).weights
        if weights is None:
            return None
        if references.kind(weights) == "url":
            return self.checksum_file(name).with_suffix(".weights")
        if references.kind(weights) != "file":
            return references.cached(weights, self.root)
        return Places(self.root, self.base).resolve(weights)

    def trained(self, name: str) -> Path | None:
        """The file that holds the result of the model's training, if it has one."""
        file = self.spec(name).trained
        return None if file is None else Places(self.root, self.base).resolve(file)

    def checksum_file(self, name: str) -> Path:
        """Where the sum of a first download is kept, for a model that pins none."""
        return self.root / "weights" / f"{value_digest(self.spec(name).weights)[:16]}.sha256"

    def present(self, name: str) -> bool:
        """Whether the model can be made without a download."""
        path = self.path(name)
        return self.spec(name).weights is None or (path is not None and path.is_file())

    def problems(self, name: str) -> list[str]:
        """What the user must mend before the model can be made. It uses no network."""
        spec, record = self.spec(name), self.checksum_file(name)
        if self._is_local(name) and (path := self.path(name)) and not path.is_file():
            cure = how_to_get(path, "Put the checkpoint there, or correct the path.")
            return [f"models.{name}.weights: there is no file at {path}. {cure}"]
        if (trained := self.trained(name)) and not trained.is_file():
            cure = how_to_get(trained, "Correct the path, or set it to null to train the model.")
            return [f"models.{name}.trained: there is no file at {trained}. {cure}"]
        if spec.weights is None or self._is_local(name) or writable(record.parent):
            return []
        if not self.present(name):
            need, cure = "its weights downloaded", f"name a copy under models.{name}.weights"
        elif spec.checksum is None and not record.exists():
            need, cure = "its checksum recorded", f"give it under models.{name}.checksum"
        else:
            return []
        return [
            f"'{name}' needs {need}, but {self.root} is read-only. "
            f"Point SHIFTLAB_DATA at a folder that you can write to, or {cure}."
        ]

    def download_bytes(self, name: str) -> int:
        """About how large the model's download is, present or not. 0 where that is unknown."""
        spec = self.spec(name)
        return 0 if spec.weights is None or self._is_local(name) else 4 * (spec.parameters or 0)

    def weights_bytes(self, name: str) -> int:
        """About how large one copy of the finished weights is."""
        path = self.path(name)
        if self._is_local(name) and path is not None and path.is_file():
            return path.stat().st_size
        return 4 * (self.spec(name).parameters or 0)

    def _is_local(self, name: str) -> bool:
        weights = self.spec(name).weights
        return weights is not None and references.kind(weights) == "file"

    def _resolve(self, name: str) -> ModelSpec:
        spec = ModelSpec.parse(complete(name, self._fields(name)), f"models.{name}")
        if name not in PUBLISHED:
            return spec
        paper = ModelSpec.parse(complete(name, PUBLISHED[name]))
        if spec.model_dump(exclude=_HARMLESS) == paper.model_dump(exclude=_HARMLESS):
            return spec.model_copy(update={"official": True})
        if spec.label == paper.label:
            return spec.model_copy(update={"label": f"{paper.label} (modified)"})
        return spec

    def _fields(self, name: str, heirs: tuple[str, ...] = ()) -> Fields:
        place, given = f"models.{name}", self._own.get(name, {})
        if not isinstance(given, Mapping):
            raise ShiftlabError(f"{place}: give it keys, such as `like` or `architecture`.")
        for key in given:
            if key not in _KEYS:
                raise ShiftlabError(f"{place}: unknown key '{key}'. {suggest(str(key), _KEYS)}")
        own = dict(given)
        like = fold(str(own.pop("like", name)))
        if like == name:
            parent = BUILT_IN.get(name, {})
        elif like not in self.names:
            raise ShiftlabError(f"{place}.like: no model is '{like}'. {suggest(like, self.names)}")
        elif like in heirs:
            raise ShiftlabError(
                f"{place}.like: {name} and {like} build on each other. Break the loop."
            )
        else:
            inherited = self._fields(like, (*heirs, name))
            parent = {k: v for k, v in inherited.items() if k not in ("label", "published_error")}
        if like in FROM_SCRATCH and own.get("weights", "kept") is None:
            parent = parent | {"recipe": parent.get("recipe") or FROM_SCRATCH[like]}
        try:
            return inherit(parent, own)
        except ShiftlabError as error:
            raise ShiftlabError(f"{place}.weights: {error}") from None
