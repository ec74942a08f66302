"""Reads records, and what they say: their scores, and their settings by dotted key. It needs no pandas."""

import json
import logging
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from dgbench.common.errors import UserError, suggest
from dgbench.common.text import in_runs_dir
from dgbench.reports.costs import COSTS
from dgbench.runs.record import DamagedFile, Record

log = logging.getLogger(__name__)

#: Config groups that stand for their name.
GROUPS = ("task", "method", "dataset", "backbone", "augment", "adapt")
#: In place of a value that was chosen for each held-out set.
CHOSEN = "chosen"
OWN_CODE = "method.code"
_WITH_OPTIONS = ("method", "adapt")
#: As a metric: the accuracy on the sources' validation images, at the rule's epoch.
VAL_ACCURACY = "val_accuracy"

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


class Problem(NamedTuple):
    """Why a run has no score."""

    #: One word, shown in the cell.
    kind: str
    reason: str


def load_records(paths: Iterable[Path]) -> list[Record]:
    records = []
    for path in paths:
        try:
            records.append(_where_it_lies(Record.load(path), path))
        except DamagedFile as reason:
            log.warning("%s is left out: %s.", path, reason)
    return records


def _where_it_lies(record: Record, path: Path) -> Record:
    """Its command names the runs_dir that it was trained into, and that may have moved since."""
    if path.match("*/*/scores/*/*"):
        record.provenance["overrides"] = in_runs_dir(record.provenance["overrides"], path.parents[4])
    return record


def outcome_of(record: Record, rule: str, metric: str, part: str | None) -> float | Problem:
    if record.status == "running":
        return Problem("unfinished", "still running, or killed; `dgbench runs` says which")
    if record.status == "stopped":
        return Problem("stopped", record.error or "stopped")
    if record.status != "done":
        return Problem(record.status, f"{record.status}: {record.error}")
    if rule not in record.scores:
        return Problem("unscored", f"no {rule} score")
    if metric in COSTS:
        cost = COSTS[metric].of(record)
        return Problem("undefined", f"{metric} is undefined for this run") if cost is None or math.isnan(cost) else cost
    score = record.scores[rule] if part is None else record.scores[rule].parts.get(part)
    metrics = score.metrics if score else {}
    value = record.scores[rule].val_accuracy if metric == VAL_ACCURACY else metrics.get(metric)
    return Problem("undefined", f"{metric} is undefined") if value is None else value


def lower_is_better(metric: str, record: Record) -> bool:
    return metric.partition("/")[0] in (*COSTS, "calibration_error", *record.task.errors)


def unit_of(metric: str, record: Record) -> str:
    """Empty for a cost, whose name says it, and for an error in the label's own unit."""
    return "%" if metric not in COSTS and record.task.is_in_percent(metric) else ""


def headline(record: Record) -> str:
    """The metric of its task that every validation measures."""
    return record.task.shown[0]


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


def matches(record: Record, where: Mapping[str, Sequence[Any]]) -> bool:
    return all(comparable(_value(record, key)) in map(comparable, wanted) for key, wanted in where.items())


def filtered(records: Sequence[Record], where: Mapping[str, Sequence[Any]]) -> Sequence[Record]:
    """Raises if a key leaves no run, and warns of each value that no run has."""
    for key, wanted in where.items():
        values = [_value(record, key) for record in records]
        allowed = {comparable(each) for each in wanted}
        present = dict.fromkeys(as_text(value) for value in values if value is not None)
        found = set(map(comparable, values))
        if found.isdisjoint(allowed):
            text = ",".join(map(as_text, wanted))
            raise UserError(f"No run is left with {key}={text}. {suggest(text, present)}")
        for text in (as_text(each) for each in wanted if comparable(each) not in found):
            log.warning("No run has %s=%s. %s", key, text, suggest(text, present))
        if key.startswith("method."):
            allowed.add(comparable(None))  # a method without this option stays, to be compared with
        records = [record for record, value in zip(records, values, strict=True) if comparable(value) in allowed]
    return records


def _value(record: Record, key: str) -> Any:
    if key in ("target", "seed"):
        return record.targets if key == "target" else record.seed
    if key == "adapt" and key not in record.config:
        return "none"
    if key in (code := code_settings(record)):
        return code[key]
    section, _, name = f"{key}.name".partition(".") if key in GROUPS else key.partition(".")
    value = record.config.get(section)
    return flat(value).get(name) if name and isinstance(value, Mapping) else value


def comparable(value: Any) -> str:
    """Alike for 1 and 1.0, and for a name and a list of that one name."""
    items = value if isinstance(value, list) else [value]
    return as_text([int(each) if isinstance(each, float) and each.is_integer() else each for each in items])


def as_text(value: Any) -> str:
    """A setting as it is written on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_text, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_settings(values: Mapping[str, Any]) -> list[str]:
    shown = {"adapt" if key == "adapt.name" else key.removeprefix("method."): value for key, value in values.items()}
    return [f"{key}={as_text(value)}" for key, value in shown.items() if value is not None]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def span(counts: Collection[int]) -> str:
    least, most = min(counts, default=0), max(counts, default=0)
    return str(least) if least == most else f"{least}-{most}"


def unused_name(wanted: str, taken: Container[str]) -> str:
    name, copy = wanted, 1
    while name in taken:
        copy += 1
        name = f"{wanted}-{copy}"
    return name
