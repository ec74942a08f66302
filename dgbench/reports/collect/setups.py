"""Which records share a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from dgbench.runs.record import POOLED, Record

AVERAGE = "average"
WORST = "worst"
DOMAINBED_SPLIT = "DomainBed's"

#: Domains that are held out together.
Targets = tuple[str, ...]


@dataclass(frozen=True, order=True)
class Setup:
    """What all runs of one table have in common."""

    dataset: str
    backbone: str
    weights: str
    recipe: str
    budget: str
    split: str
    holdout: int
    domains: tuple[str, ...]
    weights_hash: str
    #: Counts from 1 among tables whose domains have the same names but other content.
    data_version: int
    #: Whether the scores come from adapting to the held-out images.
    adapted: bool = False

    def __str__(self) -> str:
        budget = " in full" if self.budget == "paper" else f", budget {self.budget}"
        adapted = ", with test-time adaptation" if self.adapted else ""
        return f"{self.backbone} (weights {self.weights}), recipe {self.recipe}{budget}, {self.split} split{adapted}"

    def column_name(self, targets: Sequence[str]) -> str:
        name = "+".join(targets)
        if name in (AVERAGE, WORST, POOLED):
            return f"{name} (domain)"
        return POOLED if len(targets) == len(self.domains) > 1 else name

    def in_order(self, sets: Iterable[Targets]) -> list[Targets]:
        return sorted(sets, key=lambda targets: [self.domains.index(name) for name in targets])


def by_setup(records: Sequence[Record]) -> dict[Setup, list[Record]]:
    tables = defaultdict(list)
    versions: dict[tuple[str, ...], list[dict[str, str]]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.provenance.get("finished", float("inf"))):
        config, provenance = record.config, record.provenance
        setup = Setup(
            dataset=record.dataset,
            backbone=config["backbone"]["name"],
            weights=config["backbone"]["weights"],
            recipe=config["recipe"],
            budget=config["budget"],
            split=provenance["split"],
            holdout=len(record.targets),
            domains=tuple(record.domains),
            weights_hash=provenance["initial_weights_hash"] or "",
            data_version=_version(provenance["data"], versions[record.dataset, config["budget"], *record.domains]),
            adapted="adapt" in config,
        )
        tables[setup].append(record)
    return {setup: tables[setup] for setup in sorted(tables)}


def subjects_of(setups: Mapping[Setup, Sequence[Record]]) -> dict[Setup, str]:
    """Each dataset's name, and what tells it from others of that name. A folder's path would name the author."""
    paths = {setup: members[0].config["dataset"]["path"] for setup, members in setups.items()}
    folders = {setup: PurePath(path) for setup, path in paths.items() if path and setup.dataset == "folder"}
    names = Counter(path.name for path in set(folders.values()))
    changed = {setup.dataset for setup in setups if setup.data_version > 1}
    subjects = {}
    for setup in setups:
        words = [setup.dataset]
        if path := folders.get(setup):
            words.append(path.name if path.name and names[path.name] == 1 else str(path))
        if setup.dataset in changed:
            words.append(f"(data version {setup.data_version})")
        subjects[setup] = " ".join(words)
    return subjects


def _version(fingerprints: Mapping[str, str], known: list[dict[str, str]]) -> int:
    """The first known version of the data that agrees on every domain that both have seen."""
    for number, version in enumerate(known, start=1):
        if all(version.get(name, fingerprint) == fingerprint for name, fingerprint in fingerprints.items()):
            version.update(fingerprints)
            return number
    known.append(dict(fingerprints))
    return len(known)
