"""Keeps the records that have the wanted values."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from dgbench.common.errors import UserError, suggest
from dgbench.reports.collect.settings import GROUPS, code_settings, flat
from dgbench.reports.labels import as_text
from dgbench.runs.record import Record

log = logging.getLogger(__name__)


def matches(record: Record, where: Mapping[str, Sequence[Any]]) -> bool:
    return all(_comparable(_value(record, key)) in map(_comparable, wanted) for key, wanted in where.items())


def filtered(records: Sequence[Record], where: Mapping[str, Sequence[Any]]) -> Sequence[Record]:
    """Raises if a key leaves no run, and warns of each value that no run has."""
    for key, wanted in where.items():
        values = [_value(record, key) for record in records]
        allowed = {_comparable(each) for each in wanted}
        present = dict.fromkeys(as_text(value) for value in values if value is not None)
        found = set(map(_comparable, values))
        if found.isdisjoint(allowed):
            text = ",".join(map(as_text, wanted))
            raise UserError(f"No run is left with {key}={text}. {suggest(text, present)}")
        for text in (as_text(each) for each in wanted if _comparable(each) not in found):
            log.warning("No run has %s=%s. %s", key, text, suggest(text, present))
        if key.startswith("method."):
            allowed.add(_comparable(None))  # a method without this option stays, to be compared with
        records = [record for record, value in zip(records, values, strict=True) if _comparable(value) in allowed]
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


def _comparable(value: Any) -> str:
    """Alike for 1 and 1.0, and for a name and a list of that one name."""
    items = value if isinstance(value, list) else [value]
    return as_text([int(each) if isinstance(each, float) and each.is_integer() else each for each in items])
