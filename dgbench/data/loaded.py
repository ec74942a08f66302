"""A dataset as a command uses it: read, fingerprinted, and decoded on demand."""

import copy
import shlex
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import numpy as np

from dgbench.common.errors import UserError, caution, collecting, listing
from dgbench.common.hashing import hash_value
from dgbench.common.places import PUBLISHED_DATASETS, default_data_root
from dgbench.common.plugins import locate
from dgbench.common.settings import LABEL_KEYS, About, DatasetSettings
from dgbench.data.cache import DECODER_REVISION, Decoded, cached_array, decoded, measured
from dgbench.data.decoder import Decoding, Loss, ValueRange
from dgbench.data.domainbed import with_domainbed_splits
from dgbench.data.findings import Findings, Named, extents, fitting_range, in_words, require_settled
from dgbench.data.names import not_among
from dgbench.data.table import Domain, MissingDataset, Request, SampleTable, class_union

SPLITS = ("train", "val", "test", "all")

T = TypeVar("T")


class LabelReader(Protocol):
    """The part of a task that reads its labels."""

    label_column: str | None
    label_keys: tuple[str, ...]

    def read_labels(self, domains: Sequence[Domain], settings: DatasetSettings, cache_dir: Path) -> list[Domain]: ...


class LoadedDataset:
    def __init__(
        self,
        settings: DatasetSettings,
        data_root: Path,
        cache_dir: Path,
        trains: bool = True,
        is_new: bool = False,
        needs_domains: bool = True,
        task: LabelReader | None = None,
    ) -> None:
        """Without `trains` it is a finished run's own dataset, unless it `is_new` to that run."""
        for key in LABEL_KEYS:
            if task and getattr(settings, key) is not None and key not in task.label_keys:
                other = "segmentation" if key.startswith("mask") else "multilabel"
                raise UserError(f"dataset.{key} is for task={other}. Add that, or leave the key out.")
        request = Request(
            *(settings.name, settings.path, data_root, cache_dir, settings.domains, trains),
            needs_groups=trains or is_new,
            needs_domains=needs_domains and not settings.folds,
            label_column=task.label_column if task else None,
        )
        #: What the reader warned of.
        self.cautions: list[str] = []
        with collecting(self.cautions):
            dataset = _read(settings, request)
            if task:
                dataset = replace(dataset, domains=tuple(task.read_labels(dataset.domains, settings, cache_dir)))
        is_domainbeds = settings.protocol == "domainbed"
        domains = with_domainbed_splits(dataset.domains, settings) if is_domainbeds else dataset.domains
        self.settings = settings
        self.cache_dir = cache_dir
        self.is_published = settings.name in PUBLISHED_DATASETS
        #: Unlike `settings`, it never holds a range that was fitted to the sources.
        self._asked = Decoding.of(settings)
        limited = [domain.limited(settings.limit) for domain in domains] if settings.limit else domains
        self.domains = _read_as(_as_divided(limited, settings), settings)
        self.official_split = all(domain.official_split for domain in domains)
        self._unsplit = {domain.name: domain for domain in dataset.domains}
        self.sources = list(dataset.sources)
        self.notes = list(dataset.notes)
        self._differences = differences(dataset.domains, settings.about) if settings.about else []
        if settings.domains:
            self.notes.append(f"Only the domains {', '.join(self.domains)}.")
        if settings.limit:
            self.notes.append(f"A subset: at most {settings.limit} images per domain and split.")
        if settings.share < 1:
            self.notes.append(f"A subset: {100 * settings.share:.3g}% of the images.")
        if settings.folds:
            self.notes.append("The folds are random parts of one domain, so these scores say nothing of another.")
        #: The copies that `read_within` makes share it, so what depends on pixels is stored by their hash.
        self._known: dict[str, Any] = {}

    def once(self, key: str, compute: Callable[[], T]) -> T:
        """For what every run of a sweep asks."""
        if key not in self._known:
            self._known[key] = compute()
        return cast(T, self._known[key])

    def as_read_from(self, sources: Sequence[str]) -> "LoadedDataset":
        """The same dataset with the range that suits these domains' deep images, unless it has one."""
        if self.is_published or self.settings.value_range:
            return self
        value_range = fitting_range(extents([self.findings(name) for name in sources]))
        return self.read_within(value_range) if value_range else self

    def read_within(self, value_range: ValueRange) -> "LoadedDataset":
        """With a range that the user did not choose, so that images which it does not suit are refused."""
        variant = copy.copy(self)
        variant.settings = self.settings.model_copy(update={"value_range": value_range})
        variant.domains = _read_as(self.domains.values(), variant.settings)
        return variant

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

        def undecoded() -> str:
            if self.settings.protocol != "domainbed":
                return self.fingerprint(name)
            domain = self._unsplit[name]
            contents = [domain.images.content_hash(self.cache_dir), domain.split_hash(), self.settings.limit]
            return hash_value(contents if domain.groups is None else [*contents, "whole groups"])[:16]

        version = self.once(f"version {name}", undecoded)
        return hash_value([version, *self.decoder(name)])[:16] if self.decoder(name) else version

    def aspects(self, name: str) -> np.ndarray:
        """Each image's width over its height, before it was resized."""

        def measure() -> np.ndarray:
            images = self.domains[name].images
            return measured(images, lambda image: image.width / image.height, 1.0, f"Measuring {name}")[0]

        return cached_array(self.cache_dir / "aspects" / f"{self._pixels_hash(name)}.npz", measure)

    def split_hash(self, name: str) -> str:
        return self.once(f"split {name}", self.domains[name].split_hash)

    def decode(self, names: Sequence[str]) -> list[Decoded]:
        """The domains' pixels. Ambiguous images are an error, and so are unreadable ones, unless they are skipped."""
        images = [self.decoded(name) for name in names]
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

    def decoded(self, name: str) -> Decoded:
        """One domain's pixels, whatever was found in reading them."""
        key = self._pixels_hash(name)
        images = self.once(f"pixels {key}", lambda: self._from_cache(name, findings_only=False))
        self._known[f"findings {key}"] = images.findings  # a damaged entry may just have been built again
        return images

    def findings(self, name: str) -> Findings:
        """How the domain's images were read."""
        key = self._pixels_hash(name)
        return self.once(f"findings {key}", lambda: self._from_cache(name, findings_only=True).findings)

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

    def decoded_hash(self, name: str) -> str:
        """Changes with any of the domain's pixels, at the size that is asked for."""
        how = [self.settings.size, self.settings.resample, DECODER_REVISION]
        return hash_value([self._pixels_hash(name), how, sorted(self.findings(name).unreadable)])

    def _named_findings(self, names: Collection[str]) -> list[Named]:
        return [(self.findings(name), domain.images.name) for name, domain in self.domains.items() if name in names]

    def _from_cache(self, name: str, *, findings_only: bool) -> Decoded:
        images, size, resample = self.domains[name].images, self.settings.size, self.settings.resample
        key = self._pixels_hash(name)
        return decoded(images, key, size, self.cache_dir, name, resample, findings_only=findings_only)

    def _pixels_hash(self, name: str) -> str:
        choices = [self.settings.value_range, self.settings.bands, self.settings.page]
        return hash_value([self._content_hash(name), *choices]) if any(choices) else self._content_hash(name)

    def _content_hash(self, name: str) -> str:
        return self.once(f"content {name}", lambda: self.domains[name].images.content_hash(self.cache_dir))


def _read(settings: DatasetSettings, request: Request) -> SampleTable:
    try:
        dataset: SampleTable = locate(settings.import_path)(request, **settings.layout, **settings.options)
    except MissingDataset as error:
        raise MissingDataset(f"{error}{_how_to_get(settings, request)}") from None
    classes = class_union(dataset.domains)
    for domain in dataset.domains:
        # Domains with queries and a gallery have people for classes, and share none.
        if domain.roles is None and (absent := not_among(classes, domain.classes)):
            caution(
                f"The domain {domain.name} has no images of the class {listing(absent, limit=10)}. "
                "If it should, check how the class is spelt there."
            )
    return dataset


def _as_divided(domains: Sequence[Domain], settings: DatasetSettings) -> Sequence[Domain]:
    if settings.folds:
        if len(domains) > 1 or settings.protocol != "own":
            raise UserError(
                "dataset.folds is for a dataset of one domain. Leave it out, or name one in dataset.domains."
            )
        domains = domains[0].in_folds(settings.folds)
        if len(domains) == 1:
            raise UserError(
                "All images are of one group, so none can be held out. Add others, or set dataset.columns.group=none."
            )
    return [domain.subset(settings.share) for domain in domains] if settings.share < 1 else domains


def _read_as(domains: Iterable[Domain], settings: DatasetSettings) -> dict[str, Domain]:
    return {each.name: replace(each, images=each.images.read_with(Decoding.of(settings))) for each in domains}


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


@dataclass(frozen=True)
class Difference:
    """Between this copy of a dataset and the published one."""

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
