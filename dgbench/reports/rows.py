"""Which records share a table, and which a row. Only seeds are ever pooled."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import PurePath
from typing import Any

from dgbench.common.errors import listing
from dgbench.common.settings import as_list
from dgbench.reports.records import (
    GROUPS,
    as_settings,
    code_settings,
    differing_settings,
    flat,
    grouped,
    neutral_values,
)
from dgbench.runs.record import POOLED, Record

AVERAGE = "average"
WORST = "worst"
DOMAINBED_SPLIT = "DomainBed's"
#: Keys that vary within a row, as eval.oracle does too.
_NOT_OF_THE_ROW = ("seed", "target", "holdout")
_OF_THE_PIXELS = ("image_size", "resample", "value_range", "bands", "page")
_MAX_EMPTY_COLUMNS = 12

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
    #: The model that the network also learnt from, and whose data it has so had at second hand.
    teacher: str = ""

    def __str__(self) -> str:
        budget = "" if self.budget == "paper" else f", budget {self.budget}"
        adapted = ", with test-time adaptation" if self.adapted else ""
        weights = self.weights + (f", taught by {self.teacher}" if self.teacher else "")
        return f"{self.backbone} (weights {weights}), recipe {self.recipe}{budget}, {self.split} split{adapted}"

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
            teacher=config["train"].get("teacher", "").removeprefix("none"),
        )
        tables[setup].append(record)
    return {setup: tables[setup] for setup in sorted(tables)}


def subjects_of(setups: Mapping[Setup, Sequence[Record]]) -> dict[Setup, str]:
    """Each dataset's name, and what tells it from others of that name. A folder's path would name the author."""
    paths = {setup: members[0].config["dataset"]["path"] for setup, members in setups.items()}
    folders = {setup: PurePath(path) for setup, path in paths.items() if path and setup.dataset == "folder"}
    names = Counter(path.name for path in set(folders.values()))
    changed = {setup.dataset for setup in setups if setup.data_version > 1}
    labels = {setup: members[0].config["dataset"].get("columns", {}).get("label") for setup, members in setups.items()}
    subjects = {}
    for setup in setups:
        words = [setup.dataset]
        if path := folders.get(setup):
            words.append(path.name if path.name and names[path.name] == 1 else str(path))
        versions = {
            each.data_version for each in setups if (each.dataset, labels[each]) == (setup.dataset, labels[setup])
        }
        if setup.dataset in changed and len(versions) == 1 and labels[setup]:
            words.append(f"({listing(as_list(labels[setup]), 3)})")
        elif setup.dataset in changed:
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


@dataclass(frozen=True, eq=False)
class Row:
    """One configuration, with its runs for every held-out set and seed."""

    setup: Setup
    subject: str
    method: str
    #: By dotted key, those of the setup included.
    settings: dict[str, Any]
    #: The settings that tell this row from others of its setup.
    varied: dict[str, Any]
    records: list[Record]
    #: The held-out sets that it has runs for, and whether those are all that an average needs.
    held_out: list[Targets]
    is_complete: bool
    #: The held-out sets for which a missing run is a gap.
    expected: list[Targets]

    @property
    def label(self) -> str:
        return " ".join([self.method, *as_settings(self.varied)])

    @property
    def stand_ins(self) -> str:
        """The oracle is scored in training, where `selection_X` stands in for the test-time option `X`."""
        own = self.settings
        others = {key: value for key, value in own.items() if own.get(key.replace(".selection_", "."), value) != value}
        return " ".join(as_settings(others))

    def setting(self, key: str) -> Any:
        return self.setup.holdout if key == "holdout" else self.settings.get(f"{key}.name" if key in GROUPS else key)

    @property
    def seeds(self) -> list[int]:
        return sorted({record.seed for record in self.records})


def find_rows(
    setups: Mapping[Setup, Sequence[Record]], list_gaps: bool, mixes_precisions: bool = False
) -> dict[Setup, list[Row]]:
    """ERM first, then by name and by the varied values."""
    neutral = neutral_values([record for records in setups.values() for record in records])
    ignored = {*_NOT_OF_THE_ROW, "precision"} if mixes_precisions else set(_NOT_OF_THE_ROW)

    def settings_of(record: Record) -> dict[str, Any]:
        return neutral[record.method] | _row_settings(record, ignored)

    found = {}
    for setup, subject in subjects_of(setups).items():
        groups = list(grouped(setups[setup], lambda record: json.dumps(settings_of(record), sort_keys=True)).values())
        settings = [settings_of(records[0]) for records in groups]
        rows = [
            _row(setup, subject, *each, list_gaps)
            for each in zip(groups, settings, differing_settings(settings), strict=True)
        ]
        found[setup] = sorted(rows, key=lambda row: (row.method != "erm", row.method, _order(row.varied)))
    return found


def _row(
    setup: Setup, subject: str, records: list[Record], settings: dict[str, Any], varied: dict[str, Any], list_gaps: bool
) -> Row:
    held_out = sorted({tuple(record.targets) for record in records})
    candidates = [name for name in setup.domains if name not in (settings["sources"] or ())]
    possible = math.comb(len(candidates), setup.holdout)
    show_all = list_gaps and possible <= _MAX_EMPTY_COLUMNS
    expected = list(combinations(candidates, setup.holdout)) if show_all else held_out
    # The only set that fixed sources leave says nothing of the other domains.
    is_complete = len(held_out) == possible and (possible > 1 or setup.holdout == len(setup.domains))
    settings = flat(records[0].config) | settings
    return Row(setup, subject, records[0].method, settings, varied, records, held_out, is_complete, expected)


def _row_settings(record: Record, ignored: Container[str]) -> dict[str, Any]:
    # The dataset's other keys only choose images, and other images give another table.
    pixels = {key: value for key, value in record.config["dataset"].items() if key in _OF_THE_PIXELS}
    settings = flat({key: value for key, value in record.config.items() if key not in ignored} | {"dataset": pixels})
    settings.pop("eval.oracle", None)
    trains_on_the_rest = set(record.domains) <= {*record.sources, *record.targets}
    settings["sources"] = None if trains_on_the_rest else record.sources
    if "merge" in settings:  # averages of other members are other models; an older record only counts them
        settings |= record.provenance.get("merged_values", {"members": len(record.provenance["members"])})
    return settings | code_settings(record)


def _order(varied: Mapping[str, Any]) -> list[tuple[float, str]]:
    return [
        (value, "") if isinstance(value, int | float) else (-math.inf, "" if value is None else str(value))
        for value in varied.values()
    ]
