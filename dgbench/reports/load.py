"""Reads every record under a folder."""

from pathlib import Path

from dgbench.runs.record import RECORD_NAME, DamagedFile, Record


def load_records(runs_dir: Path) -> tuple[list[Record], dict[Path, str]]:
    """The readable records, and why each of the others is not."""
    records, damaged = [], {}
    for path in sorted(runs_dir.rglob(RECORD_NAME)):
        try:
            records.append(Record.load(path))
        except DamagedFile as reason:
            damaged[path] = str(reason)
    return records, damaged
