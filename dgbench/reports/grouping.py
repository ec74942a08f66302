"""Which records share a table, and which share a row. Only seeds are ever pooled."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dgbench.runs.record import POOLED, Record

AVERAGE = "average"
WORST = "worst"
#: In place of a value that was chosen for each held-out set.
CHOSEN = "chosen"
OWN_CODE = "method.code"
#: Keys that vary within a row.
_NOT_OF_THE_ROW = ("seed", "target", "holdout", "eval.oracle")
_RESIZING = ("dataset.image_size", "dataset.resample")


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

    def __str__(self) -> str:
        return (
            f"{self.backbone} (weights {self.weights}), recipe {self.recipe}, budget {self.budget}, {self.split} split"
        )

    def column_name(self, targets: Sequence[str]) -> str:
        name = "+".join(targets)
        if name in (AVERAGE, WORST, POOLED):
            return f"{name} (domain)"
        return POOLED if len(targets) == len(self.domains) > 1 else name


@dataclass(frozen=True)
class RowGroup:
    method: str
    #: By dotted key, those of the table included.
    settings: dict[str, Any]
    #: The settings that tell this row from others of its table.
    varied: dict[str, Any]
    records: list[Record]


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
        )
        tables[setup].append(record)
    return {setup: tables[setup] for setup in sorted(tables)}


def by_row(records: Sequence[Record]) -> list[RowGroup]:
    """ERM first, then by name and by the varied values."""
    rows: dict[str, tuple[dict[str, Any], list[Record]]] = {}
    for record, implied in zip(records, neutral_values(records), strict=True):
        settings = implied | _row_settings(record)
        rows.setdefault(json.dumps(settings, sort_keys=True), (settings, []))[1].append(record)
    differing = differing_settings([settings for settings, _ in rows.values()])
    groups = [
        RowGroup(members[0].method, flat(members[0].config) | settings, varied, members)
        for (settings, members), varied in zip(rows.values(), differing, strict=True)
    ]
    return sorted(groups, key=lambda row: (row.method != "erm", row.method, [_order(v) for v in row.varied.values()]))


def neutral_values(records: Sequence[Record]) -> list[dict[str, Any]]:
    """For each record. One that is older than a key has that key's neutral value, which newer records state."""
    known: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in records:
        for key, value in record.provenance.get("neutral", {}).items():
            known[record.method if key.startswith("method.") else ""][key] = value
    return [known[""] | known[record.method] for record in records]


def differing_settings(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Of each row, the settings that some other row has another value for. Options compare within a method."""
    values: dict[tuple[str, str], list[str]] = defaultdict(list)
    sizes = Counter(row["method.name"] for row in rows) + Counter({"": len(rows)})

    def scope(row: Mapping[str, Any], key: str) -> tuple[str, str]:
        return row["method.name"] if key.startswith("method.") else "", key

    for row in rows:
        for key, value in row.items():
            values[scope(row, key)].append(json.dumps(value))
    differing = {each for each, seen in values.items() if len(set(seen)) > 1 or len(seen) < sizes[each[0]]}
    return [{key: row[key] for key in sorted(row) if scope(row, key) in differing} for row in rows]


def _version(fingerprints: Mapping[str, str], known: list[dict[str, str]]) -> int:
    """The first known version of the data that agrees on every domain that both have seen."""
    for number, version in enumerate(known, start=1):
        if all(version.get(name, fingerprint) == fingerprint for name, fingerprint in fingerprints.items()):
            version.update(fingerprints)
            return number
    known.append(dict(fingerprints))
    return len(known)


def fixed_sources(record: Record) -> list[str]:
    """The run's sources, unless they are simply all that was not held out."""
    return [] if set(record.domains) <= {*record.sources, *record.targets} else record.sources


def _row_settings(record: Record) -> dict[str, Any]:
    settings = {key: value for key, value in flat(record.config).items() if key not in _NOT_OF_THE_ROW}
    # The dataset's other keys only choose images, and other images give another table.
    settings = {key: v for key, v in settings.items() if not key.startswith("dataset.") or key in _RESIZING}
    settings["sources"] = fixed_sources(record) or None
    return settings | code_settings(record)


def code_settings(record: Record) -> dict[str, Any]:
    """The versions of its code, under the keys by which rows are labelled and filtered."""
    keys = {"method": "method.revision", "method_source": OWN_CODE}
    return {keys.get(part, f"code.{part}"): version for part, version in record.provenance["code"].items()}


def edited_methods(records: Sequence[Record]) -> dict[str, str]:
    """The user's own methods whose code differs between runs, each with the version that finished a run last."""
    versions: dict[str, list[str]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.provenance.get("finished", 0)):
        if code := code_settings(record).get(OWN_CODE):
            versions[record.method].append(code)
    return {method: codes[-1] for method, codes in versions.items() if len(set(codes)) > 1}


def flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for key, value in config.items():
        keys |= flat(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return keys


def _order(value: Any) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (float("-inf"), "" if value is None else str(value))
