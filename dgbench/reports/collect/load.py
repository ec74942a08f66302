"""Reads records, and says why one cannot be."""

import logging
from collections.abc import Iterable
from pathlib import Path

from dgbench.common.text import in_runs_dir
from dgbench.runs.record import DamagedFile, Record

log = logging.getLogger(__name__)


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
    if path.match("*/*/scores/*/*") and "overrides" in record.provenance:
        record.provenance["overrides"] = in_runs_dir(record.provenance["overrides"], path.parents[4])
    return record
