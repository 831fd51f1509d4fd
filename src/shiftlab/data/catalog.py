"""Every data set of a study, by name: what it is, whether it is here, and its images."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from shiftlab.data import corruptions, kinds
from shiftlab.data.digests import digests
from shiftlab.data.folders.labels import read_names
from shiftlab.data.images import ImageSet
from shiftlab.data.provider import Places, Provider
from shiftlab.data.specs import Corrupted, Derived, Published, Spec
from shiftlab.errors import ShiftlabError, suggest

MANIFEST_FORMAT = 1
REDO = "Run `dvc repro -f download`, then `dvc repro`."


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
        self._memory = memory
        self.unverified: set[str] = set()
        self._specs = kinds.parse(own)
        # Each corrupted set has a twin under the held-out corruptions, which shares its folder.
        twins = {kinds.held_out_name(name): name for name, s in self._specs.items() if s.corrupted}
        self._parents = {twin: name for twin, name in twins.items() if twin not in self._specs}
        self._specs |= {twin: kinds.held_out(self._specs[n]) for twin, n in self._parents.items()}
        self._places = Places(root.expanduser().absolute(), base.absolute())

    @property
    def names(self) -> list[str]:
        """Without the sets of held-out corruptions, which only a sweep asks for."""
        return [name for name in self._specs if name not in self._parents]

    def spec(self, name: str) -> Spec:
        if name not in self._specs:
            raise ShiftlabError(f"Unknown data set '{name}'. {suggest(name, self.names)}")
        return self._specs[name]

    def narrow(self, name: str, corruptions: Collection[str], severities: Collection[Any]) -> None:
        """From now on, fetch and check only these conditions of a corrupted set."""
        spec = self.spec(name)
        kept = {
            "corruptions": tuple(each for each in spec.corruptions if each in corruptions),
            "severities": tuple(each for each in spec.severities if each in severities),
        }
        self._specs[name] = spec.model_copy(update=kept)

    def doubt(self, name: str) -> None:
        """From now on, say that the set comes from a copy that no checksum vouches for."""
        if name not in self.unverified:
            self.unverified.add(name)
            spec = self.spec(name)
            self._specs[name] = spec.model_copy(update={"label": f"{spec.label} (unverified copy)"})

    def lineage(self, name: str) -> list[str]:
        """The set itself, then the sets that it is made from."""
        spec = self.spec(name)
        return [name, *self.lineage(spec.base)] if isinstance(spec, Derived) else [name]

    def among(self, name: str) -> Sequence[str] | None:
        """The only classes that a model may predict, or the word `present` for the set's own."""
        wanted = next(filter(None, (self.spec(each).among for each in self.lineage(name))), None)
        if isinstance(wanted, str) and wanted != "present":
            return read_names(self._places.resolve(wanted))
        return wanted

    def count(self, name: str, split: str = "test") -> int | None:
        """The nominal number of images, or None where only the files can tell."""
        counts = (self.spec(each).counts.items() for each in self.lineage(name))
        return next((n for items in counts for key, n in items if key == split), None)

    def download_bytes(self, name: str) -> int:
        spec = self.spec(name)
        if not isinstance(spec, Published) or not spec.url:
            return 0
        needs = self.provider(name).needs() if spec.corrupted else {}  # type: ignore[attr-defined]
        sizes = (file.size or 0 for key, file in spec.files.items() if needs.get(key, True))
        return sum(sizes) or spec.approximate_bytes

    def disk_bytes(self, name: str) -> int:
        """What the set occupies once prepared. An archive is deleted after it is unpacked."""
        spec = self.spec(name)
        if not isinstance(spec, Published) or not spec.unpacked_bytes:
            return self.download_bytes(name)
        if not spec.corrupted:
            return spec.unpacked_bytes
        whole = sum(file.size or 0 for file in spec.files.values())
        return int(spec.unpacked_bytes * (self.download_bytes(name) / whole if whole else 1))

    def present(self, name: str) -> bool:
        """Whether the set opens with nothing downloaded or unpacked first."""
        return self.provider(name).present()

    def problems(self, name: str) -> list[str]:
        """What the user must supply before the set can be prepared."""
        return self.provider(name).problems()

    def noise_sigma(self, name: str, severity: int) -> float:
        """The deviation of the set's Gaussian noise, for pixels from 0 to 1."""
        spec = self.spec(name)
        self._check_condition(name, "gaussian_noise", severity)
        published = 32 if spec.kind == "cifar_c" else 224
        constants = spec.constants if isinstance(spec, Corrupted) else published
        return corruptions.parameters("gaussian_noise", severity, constants)[0]

    def settings(self, name: str) -> dict[str, Any]:
        """The keys that decide the set's images, as its manifest records them."""
        spec = self.spec(name)
        return spec.model_dump(mode="json", exclude=spec.INCIDENTAL)

    def prepare(self, name: str, done: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Find or fetch the set, check it, and return its manifest.

        `done` has the manifests of sets just prepared, so that a base is not read again.
        """
        if done and name in done:
            return done[name]
        provider = self.provider(name)
        spec = provider.spec
        if problems := provider.problems():
            raise ShiftlabError("\n".join(problems))
        base = {"base": self.prepare(spec.base, done)} if isinstance(spec, Derived) else {}
        provider.fetch()
        conditions = list(product(spec.corruptions, spec.severities)) or [("", 0)]
        if isinstance(spec, Corrupted):
            sizes = base["base"]["splits"]
        else:
            sizes = {
                split: len(self._open(provider, split, *condition))
                for split in provider.splits
                for condition in conditions
            }
        files = digests(provider, provider.entries(), self._memory)
        manifest = {"format": MANIFEST_FORMAT, "name": name, "splits": sizes}
        if isinstance(spec, Published):
            manifest["verified"] = provider.verified()
        return manifest | {"spec": self.settings(name), "files": files} | base

    def verify(
        self,
        name: str,
        manifest: Mapping[str, Any],
        part: tuple[str, str | None, int | None] | None = None,
        base: Mapping[str, Any] | None = None,
    ) -> None:
        """Refuse to go on unless the set is still what `manifest` recorded.

        With a `part` (split, corruption and severity), only the files behind that are looked at.
        `base` is a manifest that is known to stand for the set that this one is made from.
        """
        provider = self.provider(name)
        if manifest.get("format") != MANIFEST_FORMAT or not isinstance(manifest.get("files"), dict):
            raise ShiftlabError(f"The manifest of '{name}' is damaged, or in a new format. {REDO}")
        if manifest.get("spec") != self.settings(name):
            raise ShiftlabError(f"The settings of '{name}' differ from its manifest's. {REDO}")
        if isinstance(provider.spec, Derived) and base is None:
            self.verify(provider.spec.base, manifest.get("base", {}), part)
        elif manifest.get("base") != base:
            raise ShiftlabError(f"The set that '{name}' is made from has changed. {REDO}")
        cause = f"The data of '{name}' has changed since its manifest was written"
        try:
            self._require(provider)
            read = provider.reads(part[0], part[1] or "", part[2] or 0) if part else None
            now = digests(provider, read or provider.entries(), self._memory)
        except (ShiftlabError, OSError) as error:
            raise ShiftlabError(f"{cause}. {REDO}\n{error}") from error
        then = manifest["files"]
        if changed := sorted(key for key in read or {*then, *now} if then.get(key) != now.get(key)):
            raise ShiftlabError(f"{cause} ({', '.join(changed[:5])}). {REDO}")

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
        With an `imbalance`, they are drawn from a long tail of its classes."""
        provider = self.provider(name)
        if split not in provider.splits:
            raise ShiftlabError(
                f"'{name}' has no '{split}' split. Choose from: {', '.join(provider.splits)}."
            )
        self._check_condition(name, corruption, severity)
        self._require(provider)
        whole = self._open(provider, split, corruption or "", severity or 0)
        what = f"the {split} split of '{name}'"
        if imbalance:
            whole = whole.long_tailed(imbalance)
            what += f" with an imbalance of {imbalance:g}"
        if images is None or images == len(whole):
            return whole
        if not 0 < images < len(whole):
            raise ShiftlabError(
                f"Asked for {images:,} images, but {what} has "
                f"{len(whole):,}. Ask for 1 to {len(whole):,}."
            )
        return whole.sample(images)

    def provider(self, name: str) -> Provider:
        spec = self.spec(name)
        base = [self.provider(spec.base)] if isinstance(spec, Derived) else []
        reader = resolve_name(f"shiftlab.data.{kinds.KINDS[spec.kind][1]}")
        return reader(self._parents.get(name, name), spec, self._places, *base)

    def _require(self, provider: Provider) -> None:
        if not provider.present():
            absent = f"The files of '{provider.name}' are not under {self._places.root}. {REDO}"
            raise ShiftlabError("\n".join(provider.problems()) or absent)

    def _open(self, provider: Provider, split: str, corruption: str, severity: int) -> ImageSet:
        images = provider.open(split, corruption, severity)
        nominal = self.count(provider.name, split)
        if nominal is not None and len(images) != nominal:
            part = f"{corruption} at severity {severity}" if corruption else f"the {split} split"
            raise ShiftlabError(
                f"In '{provider.name}', {part} has {len(images):,} images, not {nominal:,}. "
                f"Complete the copy, or state its size under datasets.{provider.name}.counts."
            )
        return images

    def _check_condition(self, name: str, corruption: str | None, severity: int | None) -> None:
        spec = self.spec(name)
        if spec.offers(corruption, severity):
            return
        if not spec.corrupted:
            raise ShiftlabError(f"'{name}' is a clean set. Give it no corruption or severity.")
        if corruption not in spec.corruptions:
            cure = suggest(corruption or "", spec.corruptions)
            raise ShiftlabError(f"'{name}' has no corruption {corruption!r}. {cure}")
        offered = ", ".join(str(s) for s in spec.severities if spec.offers(corruption, s))
        raise ShiftlabError(
            f"'{name}' has no severity {severity} of {corruption}. Choose from: {offered}."
        )
