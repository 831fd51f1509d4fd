"""Every model by name: the papers', the quick scale's and the user's. It imports no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shiftlab.data.provider import Places
from shiftlab.errors import ShiftlabError, suggest
from shiftlab.files import how_to_get, value_digest, writable
from shiftlab.models.builtin import BUILT_IN, FROM_SCRATCH, PUBLISHED, Fields
from shiftlab.models.inherit import complete, inherit, without
from shiftlab.models.spec import ModelSpec
from shiftlab.models.weights import hub_cache, references
from shiftlab.schema import fold

BYTES_PER_PARAMETER = 4

_KEYS = ["like", *(key for key in ModelSpec.model_fields if key not in ("name", "official"))]
# What a user may change while the model stays the paper's, as pydantic's `exclude` takes it.
_HARMLESS: dict[str, Any] = {
    "label": True,
    "checksum": True,
    "origin": True,
    "fisher_images": True,
    "recipe": {"micro_batch", "precision"},
}


class ModelCatalog:
    """The built-in models, with `own` (the `models` of params.yaml) added or laid over them.

    The user's models are checked at once, and a built-in one when it is first asked for.
    Downloads go under `root`. Relative paths start at `base`.
    """

    def __init__(
        self, own: Mapping[str, Mapping[str, Any]], root: Path, base: Path = Path()
    ) -> None:
        self.root = root
        self.base = base
        self._own = {fold(name): keys for name, keys in own.items()}
        if len(self._own) < len(own):
            raise ShiftlabError("models: two names differ only in case or dashes. Rename one.")
        self.names: tuple[str, ...] = tuple(BUILT_IN | self._own)
        self._specs: dict[str, ModelSpec] = {}
        self._check_own_models()

    def spec(self, name: str) -> ModelSpec:
        folded = fold(name)
        if folded not in self._specs:
            if folded not in self.names:
                raise ShiftlabError(f"There is no model '{name}'. {suggest(name, self.names)}")
            self._specs[folded] = self._resolve(folded)
        return self._specs[folded]

    def path(self, name: str) -> Path | None:
        """Where the model's starting weights lie, or will lie. None for a hub file not yet here."""
        weights = self.spec(name).weights
        if weights is None:
            return None
        kind = references.kind(weights)
        if kind == "url":
            return self.checksum_file(name).with_suffix(".weights")
        if kind == "file":
            return Places(self.root, self.base).resolve(weights)
        return hub_cache.find(references.repository(weights), self.root)

    def trained(self, name: str) -> Path | None:
        """The file that holds the result of the model's training, if it has one."""
        file = self.spec(name).trained
        return None if file is None else Places(self.root, self.base).resolve(file)

    def checksum_file(self, name: str) -> Path:
        """Where the sum of a first download is kept, for a model that pins none."""
        stem = value_digest(self.spec(name).weights)[:16]
        return self.root / "weights" / f"{stem}.sha256"

    def present(self, name: str) -> bool:
        """Whether the model can be made without a download."""
        if self.spec(name).weights is None:
            return True
        path = self.path(name)
        return path is not None and path.is_file()

    def problems(self, name: str) -> list[str]:
        """What the user must mend before the model can be made. It uses no network."""
        problem = self._missing_file(name) or self._read_only_root(name)
        return [problem] if problem else []

    def download_bytes(self, name: str) -> int:
        """About how large the model's download is, present or not. 0 where that is unknown."""
        return self._estimated_bytes(name) if self._is_downloaded(name) else 0

    def weights_bytes(self, name: str) -> int:
        """About how large one copy of the finished weights is."""
        path = self._local_file(name)
        if path and path.is_file():
            return path.stat().st_size
        return self._estimated_bytes(name)

    def _estimated_bytes(self, name: str) -> int:
        return BYTES_PER_PARAMETER * (self.spec(name).parameters or 0)

    def _is_downloaded(self, name: str) -> bool:
        """Whether the starting weights come from an address or the hub."""
        weights = self.spec(name).weights
        return weights is not None and references.kind(weights) != "file"

    def _local_file(self, name: str) -> Path | None:
        """The starting weights, if they are named by a path."""
        return None if self._is_downloaded(name) else self.path(name)

    def _missing_file(self, name: str) -> str | None:
        path = self._local_file(name)
        if path and not path.is_file():
            cure = how_to_get(path, "Put the checkpoint there, or correct the path.")
            return f"models.{name}.weights: there is no file at {path}. {cure}"
        trained = self.trained(name)
        if trained and not trained.is_file():
            cure = how_to_get(trained, "Correct the path, or set it to null to train the model.")
            return f"models.{name}.trained: there is no file at {trained}. {cure}"
        return None

    def _read_only_root(self, name: str) -> str | None:
        checksum_file = self.checksum_file(name)
        if not self._is_downloaded(name) or writable(checksum_file.parent):
            return None
        if not self.present(name):
            need = "its weights downloaded"
            cure = f"name a copy under models.{name}.weights"
        elif self.spec(name).checksum is None and not checksum_file.exists():
            need = "its checksum recorded"
            cure = f"give it under models.{name}.checksum"
        else:
            return None
        return (
            f"'{name}' needs {need}, but {self.root} is read-only. "
            f"Point SHIFTLAB_DATA at a folder that you can write to, or {cure}."
        )

    def _check_own_models(self) -> None:
        """Report the faults of all the user's models together."""
        faults = []
        for name in self._own:
            try:
                self.spec(name)
            except ShiftlabError as error:
                faults.append(str(error))
        if faults:
            raise ShiftlabError("\n".join(dict.fromkeys(faults)))

    def _resolve(self, name: str) -> ModelSpec:
        """The model's specification. A paper's model is marked as official, or as modified."""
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
        """The model's own keys over those that it inherits. `heirs` are built on this model."""
        place = f"models.{name}"
        own = self._own_fields(name)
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
            parent = without(self._fields(like, (*heirs, name)), "label", "published_error")
        drops_weights = "weights" in own and own["weights"] is None
        if drops_weights and like in FROM_SCRATCH and not parent.get("recipe"):
            parent = parent | {"recipe": FROM_SCRATCH[like]}
        try:
            return inherit(parent, own)
        except ShiftlabError as error:
            raise ShiftlabError(f"{place}.weights: {error}") from None

    def _own_fields(self, name: str) -> Fields:
        """A copy of the keys that params.yaml gives the model."""
        own = self._own.get(name, {})
        if not isinstance(own, Mapping):
            raise ShiftlabError(f"models.{name}: give it keys, such as `like` or `architecture`.")
        for key in own:
            if key not in _KEYS:
                cure = suggest(str(key), _KEYS)
                raise ShiftlabError(f"models.{name}: unknown key '{key}'. {cure}")
        return dict(own)
