"""Reads records, and says why one cannot be."""

import logging
from collections.abc import Iterable
from pathlib import Path

from dgbench.runs.record import DamagedFile, Record

log = logging.getLogger(__name__)


def load_records(paths: Iterable[Path]) -> list[Record]:
    records = []
    for path in paths:
        try:
            records.append(Record.load(path))
        except DamagedFile as reason:
            log.warning("%s is left out: %s.", path, reason)
    return records
