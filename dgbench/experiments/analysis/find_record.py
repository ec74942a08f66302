"""From what a user calls a run, to the record of its scores."""

from pathlib import Path

from dgbench.common.errors import UserError, listing
from dgbench.runs.folder import find_run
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
    done = {path: record for path, record in done.items() if "adapt" not in record.config} or done
    if len(done) > 1:
        lines = [f"run={path.parent}  ({_particulars(record, list(done.values()))})" for path, record in done.items()]
        choices = listing(lines, 20, "\n  ")
        raise UserError(f"The run {name} was scored in {len(done)} ways. Name one:\n  {choices}")
    return next(iter(done.items()))


def _candidates(name: str, runs_dir: Path) -> list[Path]:
    folder, named = find_run(name, runs_dir)
    if found := [named] if named else sorted(folder.path.glob(f"scores/*/{RECORD_NAME}")):
        return found
    raise UserError(f"{folder.path} holds no scores/*/{RECORD_NAME}. Repeat the command that trained it.")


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
