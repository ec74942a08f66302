"""A record's settings by dotted key, and those in which runs differ."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from dgbench.runs.record import Record

#: Config groups that stand for their name.
GROUPS = ("method", "dataset", "backbone", "augment", "adapt")
#: In place of a value that was chosen for each held-out set.
CHOSEN = "chosen"
OWN_CODE = "method.code"
_WITH_OPTIONS = ("method", "adapt")

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    keys = {}
    for key, value in config.items():
        if isinstance(value, dict):
            keys.update(flat(value, f"{prefix}{key}."))
        else:
            keys[f"{prefix}{key}"] = value
    return keys


def neutral_values(records: Sequence[Record]) -> dict[str, dict[str, Any]]:
    """For each method. A record that is older than a key has that key's neutral value, which newer records state."""
    stated: dict[str, dict[str, Any]] = defaultdict(dict)
    for record in records:
        stated[record.method].update(record.provenance.get("neutral", {}))
    shared = {key: value for own in stated.values() for key, value in own.items() if not key.startswith("method.")}
    return {method: shared | own for method, own in stated.items()}


def differing_settings(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Of each row, the settings that some other row has another value for. Options compare within a method,
    or within an adapter.
    """
    values: dict[tuple[str, str], list[str]] = defaultdict(list)
    sizes = Counter(f"{group}={row.get(f'{group}.name')}" for row in rows for group in _WITH_OPTIONS)
    sizes[""] = len(rows)

    def scope(row: Mapping[str, Any], key: str) -> tuple[str, str]:
        group = key.partition(".")[0]
        return f"{group}={row[f'{group}.name']}" if group in _WITH_OPTIONS and key != "adapt.name" else "", key

    for row in rows:
        for key, value in row.items():
            values[scope(row, key)].append(json.dumps(value))
    differing = {each for each, seen in values.items() if len(set(seen)) > 1 or len(seen) < sizes[each[0]]}
    return [{key: row[key] for key in sorted(row) if scope(row, key) in differing} for row in rows]


def counts_steps(record: Record) -> bool:
    """Whether its evaluations may fall within an epoch."""
    return bool(record.config["train"].get("steps") or record.config["train"].get("eval_every"))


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
