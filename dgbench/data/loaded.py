"""A dataset as a command uses it: read, fingerprinted, and decoded on demand."""

from collections.abc import Sequence
from pathlib import Path

from dgbench.cautions import caution, collecting
from dgbench.data.counts import differences
from dgbench.data.images.cache import DECODER_REVISION, Decoded, decoded
from dgbench.data.images.digests import Digests, digests_of
from dgbench.data.images.image_set import class_union
from dgbench.data.layouts.locate import MissingDataset
from dgbench.data.names import name_key
from dgbench.data.table import Domain, Request, SampleTable
from dgbench.errors import UserError, listing
from dgbench.hashing import hash_value
from dgbench.plugins import locate
from dgbench.settings import DatasetSettings


class LoadedDataset:
    def __init__(self, settings: DatasetSettings, data_root: Path, cache_dir: Path, trains: bool = True) -> None:
        request = Request(settings.name, settings.path, data_root, cache_dir, settings.domains, trains)
        #: What the reader warned of.
        self.cautions: list[str] = []
        with collecting(self.cautions):
            dataset = _read(settings, request)
        self.settings = settings
        self.cache_dir = cache_dir
        self.domains = {d.name: d.limited(settings.limit) if settings.limit else d for d in dataset.domains}
        self.official_split = all(domain.official_split for domain in dataset.domains)
        self.sources = list(dataset.sources)
        self.notes = list(dataset.notes)
        self._differences = differences(dataset.domains, settings.about) if settings.about else []
        if settings.domains:
            self.notes.append(f"Only the domains {', '.join(self.domains)}.")
        if settings.limit:
            self.notes.append(f"A subset: at most {settings.limit} images per domain and split.")
        self._content_hashes: dict[str, str] = {}
        self._split_hashes: dict[str, str] = {}
        self._digests: dict[str, Digests] = {}

    @property
    def table_notes(self) -> list[str]:
        """The notes, and how this copy differs from the published dataset."""
        if not self._differences:
            return self.notes
        return [*self.notes, f"Not the whole published dataset. Found {listing(self._differences, 3, '; ')}."]

    def fingerprint(self, name: str) -> str:
        """Changes with any image, label or split of the domain, and with nothing else."""
        return hash_value([self._content_hash(name), self.split_hash(name)])[:16]

    def split_hash(self, name: str) -> str:
        if name not in self._split_hashes:  # every job of a sweep asks
            self._split_hashes[name] = self.domains[name].split_hash()
        return self._split_hashes[name]

    def decode(self, names: Sequence[str]) -> list[Decoded]:
        """The domains' pixels. Unreadable images are an error, unless the user asked to skip them."""
        size, resample = self.settings.size, self.settings.resample
        images = [
            decoded(self.domains[name].images, self._content_hash(name), size, self.cache_dir, name, resample)
            for name in names
        ]
        unreadable = [
            f"{self.domains[name].images.name(index)} ({reason})"
            for name, each in zip(names, images, strict=True)
            for index, reason in sorted(each.unreadable.items())
        ]
        if unreadable and not self.settings.skip_unreadable:
            files = listing(unreadable, limit=20, separator="\n  ")
            raise UserError(
                f"These images of {self.settings.name} cannot be read:\n  {files}\n"
                "Replace or remove them, or pass dataset.skip_unreadable=true."
            )
        return images

    def digests(self, name: str) -> Digests:
        """A number for each of the domain's images, which is equal for copies."""
        if name not in self._digests:
            key = hash_value([self._content_hash(name), self.settings.size, self.settings.resample, DECODER_REVISION])
            (images,) = self.decode([name])
            self._digests[name] = digests_of(images.pixels, self.cache_dir / "digests" / key, name)
        return self._digests[name]

    def _content_hash(self, name: str) -> str:
        if name not in self._content_hashes:
            self._content_hashes[name] = self.domains[name].images.content_hash(self.cache_dir)
        return self._content_hashes[name]


def _read(settings: DatasetSettings, request: Request) -> SampleTable:
    try:
        dataset: SampleTable = locate(settings.import_path)(request, **settings.layout, **settings.options)
    except MissingDataset as error:
        raise MissingDataset(f"{error}{_how_to_get(settings)}") from None
    if settings.task == "classification":
        _warn_of_missing_classes(dataset.domains)
    return dataset


def _how_to_get(settings: DatasetSettings) -> str:
    about, routes = settings.about, []
    if about is not None and about.downloads:
        routes.append(f"To download it: dgbench data download {settings.name}")
    if about is not None and (about.page or about.downloads):
        routes.append(f"To get it by hand: {about.page or about.downloads[0].url}")
        routes.append(f"  and then: dgbench data import ARCHIVE dataset={settings.name}")
    return "".join(f"\n{route}" for route in routes)


def _warn_of_missing_classes(domains: Sequence[Domain]) -> None:
    classes = class_union(domains)
    for domain in domains:
        own = {name_key(name) for name in domain.classes}
        if absent := [name for name in classes if name_key(name) not in own]:
            caution(
                f"The domain {domain.name} has no images of the class {listing(absent, limit=10)}. "
                "If it should, check how the class is spelt there."
            )
