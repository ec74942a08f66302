"""From what a user calls a run, to the record of its scores."""

import os
import re
from pathlib import Path

from dgbench.errors import UserError, listing
from dgbench.runs.record import RECORD_NAME, DamagedFile, Record


def find_record(name: str, runs_dir: Path) -> tuple[Path, Record]:
    """`name` is a run id or its beginning, a run's or a score's folder, or a result.json. The run must be done."""
    records = {path: _load(path) for path in _candidates(name, runs_dir)}
    done = {path: record for path, record in records.items() if record.status == "done"}
    if not done:
        record = next(iter(records.values()))
        state = "is unfinished" if record.status == "running" else record.status
        cause = f" ({record.error.splitlines()[0].rstrip('.')})" if record.error else ""
        raise UserError(f"The run {record.run_id} {state}{cause}. Only a finished run can be analysed.")
    if len(done) > 1:
        lines = [f"run={path.parent}  ({_particulars(record, list(done.values()))})" for path, record in done.items()]
        choices = listing(lines, 20, "\n  ")
        raise UserError(f"The run {name} was scored in {len(done)} ways. Name one:\n  {choices}")
    ((path, record),) = done.items()
    if path.parents[1:2] and path.parents[1].name == "scores":
        return path, record
    raise UserError(f"{path} lies outside its run's folder, which holds the weights. Name the original, or its id.")


def _candidates(name: str, runs_dir: Path) -> list[Path]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if path.is_file():
        return [path.resolve()]
    if not (found := _records_in(path)) and re.fullmatch(r"[\w-]+", name):
        found = _records_in(_folder_of(name, runs_dir))
    if found:
        return found
    if path.exists():
        raise UserError(f"{path} is no run's folder: it holds no scores/*/{RECORD_NAME}. Name one run.")
    raise UserError(f"run={name}: there is no such file or folder, or it holds no {RECORD_NAME}.")


def _records_in(folder: Path) -> list[Path]:
    return sorted(each.resolve() for each in (*folder.glob(RECORD_NAME), *folder.glob(f"scores/*/{RECORD_NAME}")))


def _folder_of(start: str, runs_dir: Path) -> Path:
    """The one whose id, or whose name, begins so."""
    folders = sorted(
        folder
        for folder in runs_dir.glob("[!.]*/*-*/")
        if folder.name.startswith(start) or folder.name.rpartition("-")[2].startswith(start)
    )
    if by_id := [folder for folder in folders if folder.name.rpartition("-")[2].startswith(start)]:
        folders = by_id
    if len(folders) > 1:
        choices = listing(folders, 10, "\n  ")
        raise UserError(f"run={start} fits {len(folders)} runs. Give more of the id, or one's folder:\n  {choices}")
    if not folders:
        raise UserError(f"No run under {runs_dir} has an id that begins with {start}. Check it, or set runs_dir.")
    return folders[0]


def _load(path: Path) -> Record:
    try:
        return Record.load(path)
    except DamagedFile as reason:
        raise UserError(f"{path} is {reason}. Name a {RECORD_NAME} that `dgbench train` wrote.") from None


def _particulars(record: Record, among: list[Record]) -> str:
    def facts(each: Record) -> dict[str, object]:
        options = {f"method.{name}": value for name, value in each.config["method"].items()}
        return {
            "target": listing(each.targets, 3),
            **options,
            **{key: each.config[key] for key in ("recipe", "budget")},
        }

    others = [facts(each) for each in among]
    telling = [f"{key} {value}" for key, value in facts(record).items() if any(o.get(key) != value for o in others)]
    return ", ".join(telling) or "on other copies of the data"
