"""Every data set of a study, by name: what it is, whether it is here, and its images."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from shiftlab.data import kinds
from shiftlab.data.corruptions.constants import parameters
from shiftlab.data.digests import input_digests
from shiftlab.data.folders.labels import read_names
from shiftlab.data.images import ImageSet
from shiftlab.data.manifest import FORMAT, DataManifest
from shiftlab.data.provider import Places, Provider
from shiftlab.data.specs import Corrupted, Derived, Published, Spec
from shiftlab.errors import ShiftlabError, suggest

REDO = "Run `dvc repro -f download`, then `dvc repro`."
_MOST_CHANGES_NAMED = 5

# The split, corruption and severity of some images. A clean set has None for the last two.
_Part = tuple[str, str | None, int | None]


class DataCatalog:
    """The built-in sets, with `own` (the `datasets` of `params.yaml`) added or laid over them.

    Downloads go under `root`. Relative paths in `own` start from `base`. The digests of a
    set's files are remembered under `memory`, so that they are read again only after a change.
    """

    def __init__(
        self,
        own: Mapping[str, Mapping],
        root: Path,
        base: Path = Path(),
        memory: Path | None = None,
    ) -> None:
        self._places = Places(root.expanduser().absolute(), base.absolute())
        self._memory = memory
        self._specs = kinds.parse(own)
        self.unverified: set[str] = set()

        # Each corrupted set also comes under the held-out corruptions, in the same folder.
        self._held_out_from: dict[str, str] = {}
        for name, spec in list(self._specs.items()):
            held_out = kinds.held_out_name(name)
            if spec.corrupted and held_out not in self._specs:
                self._specs[held_out] = kinds.held_out(spec)
                self._held_out_from[held_out] = name

    # What a set is

    @property
    def names(self) -> list[str]:
        """The names of all sets but those of held-out corruptions, which only a sweep asks for."""
        return [name for name in self._specs if name not in self._held_out_from]

    def spec(self, name: str) -> Spec:
        if name not in self._specs:
            raise ShiftlabError(f"Unknown data set '{name}'. {suggest(name, self.names)}")
        return self._specs[name]

    def settings(self, name: str) -> dict[str, Any]:
        """The keys that decide the set's images, as its manifest records them."""
        spec = self.spec(name)
        return spec.model_dump(mode="json", exclude=spec.INCIDENTAL)

    def lineage(self, name: str) -> list[str]:
        """The set itself, then the sets that it is made from."""
        spec = self.spec(name)
        if isinstance(spec, Derived):
            return [name, *self.lineage(spec.base)]
        return [name]

    def among(self, name: str) -> Sequence[str] | None:
        """The only classes that a model may predict, or the word `present` for the set's own."""
        for ancestor in self.lineage(name):
            among = self.spec(ancestor).among
            if isinstance(among, str) and among != "present":
                return read_names(self._places.resolve(among))
            if among:
                return among
        return None

    def count(self, name: str, split: str = "test") -> int | None:
        """The nominal number of images, or None where only the files can tell."""
        for ancestor in self.lineage(name):
            counts = self.spec(ancestor).counts
            if split in counts:
                return counts[split]
        return None

    def noise_sigma(self, name: str, severity: int) -> float:
        """The deviation of the set's Gaussian noise, for pixels from 0 to 1."""
        self._check_offered(name, "gaussian_noise", severity)
        spec = self.spec(name)
        if isinstance(spec, Corrupted):
            constants = spec.constants
        elif spec.kind == "cifar_c":
            constants = 32
        else:
            constants = 224
        (sigma,) = parameters("gaussian_noise", severity, constants)
        return sigma

    def narrow(
        self, name: str, corruptions: Collection[str], severities: Collection[int | None]
    ) -> None:
        """From now on, fetch and check only these corruptions and severities of a set."""
        spec = self.spec(name)
        self._update(
            name,
            corruptions=tuple(each for each in spec.corruptions if each in corruptions),
            severities=tuple(each for each in spec.severities if each in severities),
        )

    def mark_unverified(self, name: str) -> None:
        """From now on, say that the set comes from a copy that no checksum vouches for."""
        if name not in self.unverified:
            self.unverified.add(name)
            self._update(name, label=f"{self.spec(name).label} (unverified copy)")

    def _update(self, name: str, **changes: object) -> None:
        self._specs[name] = self.spec(name).model_copy(update=changes)

    # Its files

    def provider(self, name: str) -> Provider:
        spec = self.spec(name)
        provider_class = resolve_name(f"shiftlab.data.{kinds.KINDS[spec.kind].provider}")
        owner = self._held_out_from.get(name, name)  # the set whose folder holds the files
        if isinstance(spec, Derived):
            return provider_class(owner, spec, self._places, self.provider(spec.base))
        return provider_class(owner, spec, self._places)

    def download_bytes(self, name: str) -> int:
        """The size of all that is downloaded for the set, without its base."""
        return self.provider(name).download_bytes()

    def disk_bytes(self, name: str) -> int:
        """What the set occupies once prepared, without its base."""
        return self.provider(name).disk_bytes()

    def present(self, name: str) -> bool:
        """Whether the set opens with nothing downloaded or unpacked first."""
        return self.provider(name).present()

    def problems(self, name: str) -> list[str]:
        """What the user must supply before the set can be prepared."""
        return self.provider(name).problems()

    def _require_files(self, provider: Provider) -> None:
        if provider.present():
            return
        if problems := provider.problems():
            raise ShiftlabError("\n".join(problems))
        raise ShiftlabError(
            f"The files of '{provider.name}' are not under {self._places.root}. {REDO}"
        )

    # Its manifest

    def prepare(self, name: str, done: Mapping[str, DataManifest] | None = None) -> DataManifest:
        """Find or fetch the set, check it, and return its manifest.

        `done` has the manifests of sets just prepared, so that a base is not read again.
        """
        if done and name in done:
            return done[name]
        spec = self.spec(name)
        provider = self.provider(name)
        if problems := provider.problems():
            raise ShiftlabError("\n".join(problems))
        base = self.prepare(spec.base, done) if isinstance(spec, Derived) else None
        provider.fetch()

        if base is not None and isinstance(spec, Corrupted):
            splits = base["splits"]  # a generated corruption keeps every image
        else:
            splits = self._count_images(provider)
        manifest = DataManifest(
            format=FORMAT,
            name=name,
            splits=splits,
            spec=self.settings(name),
            files=input_digests(provider, provider.inputs(), self._memory),
        )
        if isinstance(spec, Published):
            manifest["verified"] = provider.verified()
        if base is not None:
            manifest["base"] = base
        return manifest

    def verify(
        self,
        name: str,
        manifest: Mapping[str, Any],
        part: _Part | None = None,
        base: Mapping[str, Any] | None = None,
    ) -> None:
        """Refuse to go on unless the set is still what `manifest` recorded.

        The manifest is as it was read from a file, and so may be damaged. With a `part` (split,
        corruption and severity), only the files behind that are looked at. `base` is a manifest
        that is known to stand for the set that this one is made from.
        """
        spec = self.spec(name)
        if manifest.get("format") != FORMAT or not isinstance(manifest.get("files"), dict):
            raise ShiftlabError(f"The manifest of '{name}' is damaged, or in a new format. {REDO}")
        if manifest.get("spec") != self.settings(name):
            raise ShiftlabError(f"The settings of '{name}' differ from its manifest's. {REDO}")
        if isinstance(spec, Derived) and base is None:
            self.verify(spec.base, manifest.get("base", {}), part)
        elif manifest.get("base") != base:
            raise ShiftlabError(f"The set that '{name}' is made from has changed. {REDO}")

        cause = f"The data of '{name}' has changed since its manifest was written"
        try:
            changed = self._changed_inputs(name, manifest["files"], part)
        except (ShiftlabError, OSError) as error:
            raise ShiftlabError(f"{cause}. {REDO}\n{error}") from error
        if changed:
            raise ShiftlabError(f"{cause} ({', '.join(changed[:_MOST_CHANGES_NAMED])}). {REDO}")

    def _count_images(self, provider: Provider) -> dict[str, int]:
        """The size of each split. Every corruption and severity is opened, so as to check it."""
        spec = provider.spec
        if spec.corrupted and spec.severities:
            conditions = list(product(spec.corruptions, spec.severities))
        else:
            conditions = [("", 0)]  # how a provider is asked for clean images
        counts = {}
        for split in provider.splits:
            for corruption, severity in conditions:
                counts[split] = len(self._open_whole(provider, split, corruption, severity))
        return counts

    def _changed_inputs(
        self, name: str, recorded: Mapping[str, str], part: _Part | None
    ) -> list[str]:
        """The files and folders whose digests are no longer the `recorded` ones."""
        provider = self.provider(name)
        self._require_files(provider)
        inputs_of_part = []
        if part:
            split, corruption, severity = part
            inputs_of_part = provider.inputs_of(split, corruption or "", severity or 0)
        current = input_digests(provider, inputs_of_part or provider.inputs(), self._memory)
        compared = inputs_of_part or {*recorded, *current}
        return sorted(each for each in compared if recorded.get(each) != current.get(each))

    # Its images

    def open(
        self,
        name: str,
        split: str = "test",
        corruption: str | None = None,
        severity: int | None = None,
        images: int | None = None,
        imbalance: float | None = None,
    ) -> ImageSet:
        """The set's images, or a fixed subset of `images` that is the same for each corruption.

        With an `imbalance`, they are drawn from a long tail of its classes.
        """
        provider = self.provider(name)
        if split not in provider.splits:
            raise ShiftlabError(
                f"'{name}' has no '{split}' split. Choose from: {', '.join(provider.splits)}."
            )
        self._check_offered(name, corruption, severity)
        self._require_files(provider)

        available = self._open_whole(provider, split, corruption or "", severity or 0)
        description = f"the {split} split of '{name}'"
        if imbalance:
            available = available.long_tailed(imbalance)
            description += f" with an imbalance of {imbalance:g}"
        if images is None or images == len(available):
            return available
        if not 0 < images < len(available):
            raise ShiftlabError(
                f"Asked for {images:,} images, but {description} has {len(available):,}. "
                f"Ask for 1 to {len(available):,}."
            )
        return available.sample(images)

    def _open_whole(
        self, provider: Provider, split: str, corruption: str, severity: int
    ) -> ImageSet:
        """Open a split, and refuse it unless it has its nominal number of images."""
        images = provider.open(split, corruption, severity)
        nominal = self.count(provider.name, split)
        if nominal is not None and len(images) != nominal:
            part = f"{corruption} at severity {severity}" if corruption else f"the {split} split"
            raise ShiftlabError(
                f"In '{provider.name}', {part} has {len(images):,} images, not {nominal:,}. "
                f"Complete the copy, or state its size under datasets.{provider.name}.counts."
            )
        return images

    def _check_offered(self, name: str, corruption: str | None, severity: int | None) -> None:
        spec = self.spec(name)
        if spec.offers(corruption, severity):
            return
        if not spec.corrupted:
            raise ShiftlabError(f"'{name}' is a clean set. Give it no corruption or severity.")
        if corruption not in spec.corruptions:
            cure = suggest(corruption or "", spec.corruptions)
            raise ShiftlabError(f"'{name}' has no corruption {corruption!r}. {cure}")
        offered = [str(each) for each in spec.severities if spec.offers(corruption, each)]
        raise ShiftlabError(
            f"'{name}' has no severity {severity} of {corruption}. "
            f"Choose from: {', '.join(offered)}."
        )
