"""A dataset as a command uses it: read, fingerprinted, and decoded on demand."""

import copy
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dgbench.common.errors import UserError, caution, collecting, listing
from dgbench.common.hashing import hash_value
from dgbench.common.places import PUBLISHED_DATASETS, default_data_root
from dgbench.common.plugins import locate
from dgbench.common.settings import About, DatasetSettings
from dgbench.data.cache import DECODER_REVISION, Aspects, Decoded, Digests, aspects_of, decoded, digests_of, kept
from dgbench.data.decoder import Decoding, Loss, ValueRange
from dgbench.data.domainbed import with_domainbed_splits
from dgbench.data.findings import Findings, Named, extents, fitting_range, in_words, require_settled
from dgbench.data.names import not_among
from dgbench.data.table import Domain, MissingDataset, Request, SampleTable, class_union


class LoadedDataset:
    def __init__(
        self, settings: DatasetSettings, data_root: Path, cache_dir: Path, trains: bool = True, is_new: bool = False
    ) -> None:
        """Without `trains` it is a finished run's own dataset, unless it `is_new` to that run."""
        request = Request(
            settings.name, settings.path, data_root, cache_dir, settings.domains, trains, trains or is_new
        )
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
        self.is_published = settings.name in PUBLISHED_DATASETS
        #: Unlike `settings`, it never holds a range that was fitted to the sources.
        self._asked = Decoding.of(settings)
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
        #: By the hash of the pixels, so that the variants of `as_read_from` can share them.
        self._decoded: dict[str, Decoded] = {}
        self._findings: dict[str, Findings] = {}
        self._digests: dict[str, Digests] = {}
        self._variants: dict[ValueRange, LoadedDataset] = {}

    def as_read_from(self, sources: Sequence[str]) -> "LoadedDataset":
        """The same dataset with the range that suits these domains' deep images, unless it has one."""
        if self.is_published or self.settings.value_range:
            return self
        value_range = fitting_range(extents([self.findings(name) for name in sources]))
        return self.read_within(value_range) if value_range else self

    def read_within(self, value_range: ValueRange) -> "LoadedDataset":
        """With a range that the user did not choose, so that images which it does not suit are refused."""
        if value_range not in self._variants:
            variant = self._variants[value_range] = copy.copy(self)
            variant.settings = self.settings.model_copy(update={"value_range": value_range})
            variant.domains = {name: _read_as(domain, variant.settings) for name, domain in self.domains.items()}
        return self._variants[value_range]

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

    def decoder(self, name: str) -> list[int]:
        """The decoder's revision, if it bears on the domain's pixels. No benchmark is decoded to find that out."""
        return [] if self.is_published or self.findings(name).all_ordinary else [DECODER_REVISION]

    def version(self, name: str) -> str:
        """Runs share a table if it is equal, as it is for all of DomainBed's trials."""
        if name not in self._versions:
            version = self.fingerprint(name)
            if self.settings.protocol == "domainbed":
                domain = self._unsplit[name]
                contents = [domain.images.content_hash(self.cache_dir), domain.split_hash(), self.settings.limit]
                version = hash_value(contents if domain.groups is None else [*contents, "whole groups"])[:16]
            self._versions[name] = hash_value([version, *self.decoder(name)])[:16] if self.decoder(name) else version
        return self._versions[name]

    def aspects(self, name: str) -> Aspects:
        """Each image's width over its height, before it was resized."""
        file = self.cache_dir / "aspects" / f"{self._pixels_hash(name)}.npz"
        return kept(file, lambda: aspects_of(self.domains[name].images, name))

    def split_hash(self, name: str) -> str:
        if name not in self._split_hashes:  # every job of a sweep asks
            self._split_hashes[name] = self.domains[name].split_hash()
        return self._split_hashes[name]

    def decode(self, names: Sequence[str]) -> list[Decoded]:
        """The domains' pixels. Ambiguous images are an error, and so are unreadable ones, unless they are skipped."""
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
        if not self.is_published:
            require_settled(self._named_findings(names), self._asked)
        return images

    def findings(self, name: str) -> Findings:
        """How the domain's images were read."""
        key = self._pixels_hash(name)
        if key not in self._findings:
            self._findings[key] = self._from_cache(name, findings_only=True).findings
        return self._findings[key]

    def warn_of_losses(self, names: Collection[str]) -> None:
        """Gives a caution for each kind of content that these domains' images lose on the way to 8-bit RGB."""
        for warning in in_words(self._named_findings(names), Decoding.of(self.settings)):
            caution(warning)

    def require_use_of_keys(self, names: Collection[str]) -> None:
        """A run must not be tabulated under a band or a page that it never read."""
        if "bands" in self.settings.layout:  # the reader has chosen them
            return
        losses = {loss for name in names for loss in self.findings(name).losses}
        if self._asked.bands not in (None, (1, 2, 3)) and Loss.BANDS not in losses:
            raise UserError("dataset.bands chooses among further bands, but every image is grey or RGB. Leave it out.")
        if self._asked.page not in (None, 1) and Loss.PAGES not in losses:
            raise UserError("dataset.page chooses among several pages, but no file has more than one. Leave it out.")

    def digests(self, name: str) -> Digests:
        """A number for each of the domain's images, which is equal for copies."""
        key = self.decoded_hash(name)
        if key not in self._digests:
            file = self.cache_dir / "digests" / f"{key}.npz"
            self._digests[key] = kept(file, lambda: digests_of(self._decode(name).pixels, name))
        return self._digests[key]

    def decoded_hash(self, name: str) -> str:
        """Changes with any of the domain's pixels, at the size that is asked for."""
        how = [self.settings.size, self.settings.resample, DECODER_REVISION]
        return hash_value([self._pixels_hash(name), how, sorted(self.findings(name).unreadable)])

    def _named_findings(self, names: Collection[str]) -> list[Named]:
        return [(self.findings(name), domain.images.name) for name, domain in self.domains.items() if name in names]

    def _decode(self, name: str) -> Decoded:
        key = self._pixels_hash(name)
        if key not in self._decoded:
            self._decoded[key] = self._from_cache(name, findings_only=False)
            self._findings[key] = self._decoded[key].findings
        return self._decoded[key]

    def _from_cache(self, name: str, *, findings_only: bool) -> Decoded:
        images, size, resample = self.domains[name].images, self.settings.size, self.settings.resample
        key = self._pixels_hash(name)
        return decoded(images, key, size, self.cache_dir, name, resample, findings_only=findings_only)

    def _pixels_hash(self, name: str) -> str:
        choices = [self.settings.value_range, self.settings.bands, self.settings.page]
        return hash_value([self._content_hash(name), *choices]) if any(choices) else self._content_hash(name)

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
    return _read_as(domain.limited(settings.limit) if settings.limit else domain, settings)


def _read_as(domain: Domain, settings: DatasetSettings) -> Domain:
    return replace(domain, images=domain.images.read_with(Decoding.of(settings)))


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
        if absent := not_among(classes, domain.classes):
            caution(
                f"The domain {domain.name} has no images of the class {listing(absent, limit=10)}. "
                "If it should, check how the class is spelt there."
            )


SPLITS = ("train", "val", "test", "all")


@dataclass(frozen=True)
class Difference:
    what: str
    found: int
    official: int

    def __str__(self) -> str:
        return f"{self.what}: {self.found:,}, officially {self.official:,}"


def split_sizes(domain: Domain) -> dict[str, int]:
    return dict(zip(SPLITS, map(len, (*domain.splits, domain.labels)), strict=True))


def official_sizes(domain: Domain, about: About) -> dict[str, int]:
    """The published sizes that apply: a split that dgbench chose has none for `train` and `val`."""
    sizes = about.counts.get(domain.name, {})
    return {split: size for split, size in sizes.items() if domain.official_split or split in ("test", "all")}


def differences(domains: Sequence[Domain], about: About) -> list[Difference]:
    compared = []
    if about.classes is not None:
        compared.append(Difference("classes", len(class_union(domains)), about.classes))
    for domain in domains:
        found, official = split_sizes(domain), official_sizes(domain, about)
        for split in reversed(SPLITS):
            if split in official:
                where = domain.name if split == "all" else f"{domain.name} ({split})"
                compared.append(Difference(f"images in {where}", found[split], official[split]))
    return [each for each in compared if each.found != each.official]
