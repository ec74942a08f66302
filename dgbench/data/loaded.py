"""A dataset as a command uses it: read, fingerprinted, and decoded on demand."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from dgbench.cautions import caution, collecting
from dgbench.data.counts import differences
from dgbench.data.images.aspects import Aspects, aspects_of
from dgbench.data.images.cache import DECODER_REVISION, Decoded, decoded
from dgbench.data.images.digests import Digests, digests_of
from dgbench.data.images.image_set import class_union
from dgbench.data.images.losses import in_words
from dgbench.data.layouts.locate import MissingDataset
from dgbench.data.names import name_key
from dgbench.data.splits.domainbed import with_domainbed_splits
from dgbench.data.table import Domain, Request, SampleTable
from dgbench.errors import UserError, listing
from dgbench.hashing import hash_value
from dgbench.plugins import locate
from dgbench.printed_commands import default_data_root
from dgbench.settings import DatasetSettings


class LoadedDataset:
    def __init__(self, settings: DatasetSettings, data_root: Path, cache_dir: Path, trains: bool = True) -> None:
        request = Request(settings.name, settings.path, data_root, cache_dir, settings.domains, trains)
        #: What the reader warned of.
        self.cautions: list[str] = []
        with collecting(self.cautions):
            dataset = _read(settings, request)
            domains = (
                with_domainbed_splits(dataset.domains, settings)
                if settings.protocol == "domainbed"
                else dataset.domains
            )
        self.settings = settings
        self.cache_dir = cache_dir
        self.domains = {domain.name: _as_asked(domain, settings) for domain in domains}
        self.official_split = all(domain.official_split for domain in domains)
        self._unsplit = {domain.name: domain for domain in dataset.domains}
        self.sources = list(dataset.sources)
        self.notes = list(dataset.notes)
        self._differences = differences(dataset.domains, settings.about) if settings.about else []
        if settings.domains:
            self.notes.append(f"Only the domains {', '.join(self.domains)}.")
        if settings.limit:
            self.notes.append(f"A subset: at most {settings.limit} images per domain and split.")
        self._content_hashes: dict[str, str] = {}
        self._versions: dict[str, str] = {}
        self._split_hashes: dict[str, str] = {}
        self._decoded: dict[str, Decoded] = {}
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

    @property
    def split_name(self) -> str:
        if self.settings.protocol == "domainbed":
            return "DomainBed's"
        return "official" if self.official_split else "unofficial"

    def version(self, name: str) -> str:
        """The fingerprint, but equal for all of DomainBed's trials, which belong in one table."""
        if self.settings.protocol == "own":
            return self.fingerprint(name)
        if name not in self._versions:
            domain = self._unsplit[name]
            contents = [domain.images.content_hash(self.cache_dir), domain.split_hash(), self.settings.limit]
            self._versions[name] = hash_value(contents)[:16]
        return self._versions[name]

    def aspects(self, name: str) -> Aspects:
        """Each image's width over its height, before it was resized."""
        return aspects_of(self.domains[name].images, self.cache_dir / "aspects" / self._content_hash(name), name)

    def split_hash(self, name: str) -> str:
        if name not in self._split_hashes:  # every job of a sweep asks
            self._split_hashes[name] = self.domains[name].split_hash()
        return self._split_hashes[name]

    def decode(self, names: Sequence[str]) -> list[Decoded]:
        """The domains' pixels. Unreadable images are an error, unless the user asked to skip them."""
        images = [self._decode(name) for name in names]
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

    def warn_of_losses(self, names: Collection[str]) -> None:
        """Gives a caution for each kind of content that these domains' images lose on the way to 8-bit RGB."""
        domains = [domain for domain in self.domains.values() if domain.name in names]
        findings = [(self._decode(domain.name).findings, domain.images.name) for domain in domains]
        by_the_reader = "value_range" in self.settings.layout
        for warning in in_words(findings, has_value_range=bool(self.settings.value_range) and not by_the_reader):
            caution(warning)

    def digests(self, name: str) -> Digests:
        """A number for each of the domain's images, which is equal for copies."""
        if name not in self._digests:
            file = self.cache_dir / "digests" / self.decoded_hash(name)
            self._digests[name] = digests_of(self._decode(name).pixels, file, name)
        return self._digests[name]

    def decoded_hash(self, name: str) -> str:
        """Changes with any of the domain's pixels, at the size that is asked for."""
        (images,) = self.decode([name])
        how = [self.settings.size, self.settings.resample, DECODER_REVISION]
        return hash_value([self._pixels_hash(name), how, sorted(images.unreadable)])

    def _decode(self, name: str) -> Decoded:
        if name not in self._decoded:
            images, size, resample = self.domains[name].images, self.settings.size, self.settings.resample
            self._decoded[name] = decoded(images, self._pixels_hash(name), size, self.cache_dir, name, resample)
        return self._decoded[name]

    def _pixels_hash(self, name: str) -> str:
        value_range = self.settings.value_range
        return hash_value([self._content_hash(name), value_range]) if value_range else self._content_hash(name)

    def _content_hash(self, name: str) -> str:
        if name not in self._content_hashes:
            self._content_hashes[name] = self.domains[name].images.content_hash(self.cache_dir)
        return self._content_hashes[name]


def _read(settings: DatasetSettings, request: Request) -> SampleTable:
    try:
        dataset: SampleTable = locate(settings.import_path)(request, **settings.layout, **settings.options)
    except MissingDataset as error:
        raise MissingDataset(f"{error}{_how_to_get(settings, request)}") from None
    if settings.task == "classification":
        _warn_of_missing_classes(dataset.domains)
    return dataset


def _as_asked(domain: Domain, settings: DatasetSettings) -> Domain:
    if settings.value_range:
        domain = replace(domain, images=domain.images.within(settings.value_range))
    return domain.limited(settings.limit) if settings.limit else domain


def _how_to_get(settings: DatasetSettings, request: Request) -> str:
    about, routes = settings.about, []
    place = [f"dataset.path={settings.path}"] if settings.path else []
    if not place and request.data_root.resolve() != default_data_root().resolve():
        place = [f"data_root={request.data_root}"]
    if about is not None and (about.downloads or about.hub):
        routes.append(f"To download it: {shlex.join(['dgbench', 'data', 'download', settings.name, *place])}")
    if about is not None and (about.page or about.downloads):
        routes.append(f"To get it by hand: {about.page or about.downloads[0].url}")
        routes.append(f"  and then: dgbench data import ARCHIVE {shlex.join([f'dataset={settings.name}', *place])}")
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
