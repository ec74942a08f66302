"""Whether training an experiment's runs again gives the cells of its stored tables."""

from pathlib import Path

import pandas as pd

from dgbench.common.errors import UserError
from dgbench.experiments.manifest import Finder, Manifest, manifests_of
from dgbench.experiments.planning import SettingsOf
from dgbench.reports.build import Report
from dgbench.reports.cells import Cell, number, with_runs
from dgbench.reports.costs import COSTS
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.reports.view import SPLITS
from dgbench.runs.folder import read_if_whole
from dgbench.runs.record import FINISHED, POOLED, Record

MATCHES, DIFFERS, NOT_TRAINED = "matches", "differs", "not trained again"
_COLUMNS = ("dataset", "row", "target", "rule", "metric", "stored", "again", "verdict")


def stored_twin(planned: Manifest, runs_dir: Path, settings_of: SettingsOf) -> Manifest:
    """The stored experiment that these runs can verify."""
    name, manifests = planned.experiment.name, manifests_of(planned.experiment.name, runs_dir)
    if not manifests:
        command = ["dgbench", "reproduce", f"experiment={name}"]
        found = Finder(runs_dir, settings_of).manifest(planned.experiment, planned.budget, command)
        manifests = [found] if found else []
    if not manifests:
        raise UserError(f"{runs_dir} holds no results of {name} to verify. Set runs_dir to the folder that has them.")
    for stored in manifests:
        if any(stored.file_of(record, runs_dir).is_file() for record in stored.records() & planned.records()):
            # Other people's cells, which were found by their settings, are not this command's to answer for.
            return stored.model_copy(update={"groups": planned.groups}) if stored.is_matched else stored
    raise UserError(
        f"None of these runs of {name} is among the stored ones, so the settings, the data or the code differ. "
        f"The stored command, to which you add verify=true, is: {manifests[0].command_in(runs_dir)}"
    )


def finished_records(stored: Manifest, planned: Manifest, runs_dir: Path) -> set[str]:
    """Those of the planned runs that are worth training again. The others have nothing to be compared with."""
    statuses = {
        path: record.status
        for path in stored.records() & planned.records()
        if (record := read_if_whole(Record, stored.file_of(path, runs_dir)))
    }
    if "done" not in statuses.values():
        raise UserError(
            f"None of these runs of {stored.experiment.name} has a stored score, so there is nothing to verify. "
            "Finish them first, with the same command without verify=true."
        )
    return {path for path, status in statuses.items() if status in FINISHED}


def compared(stored: Report, again: Report) -> pd.DataFrame:
    """A line for each stored cell. It matches if both print alike, as in the stored table."""
    new = _cells(again).drop_duplicates("identity", keep="last").set_index("identity")["mean"]
    cells = _cells(stored).dropna(subset="mean").drop_duplicates("identity")
    cells = cells.assign(stored=cells["mean"], again=cells.identity.map(new), verdict=DIFFERS)
    cell: Cell
    for cell in cells.itertuples():
        if number(cell.stored, cell) == number(cell.again, cell):
            cells.loc[cell.Index, "verdict"] = MATCHES
    cells.loc[~cells.identity.isin(new.index), "verdict"] = NOT_TRAINED
    return cells[[*_COLUMNS, "decimals"]].reset_index(drop=True)


def as_sheet(cells: pd.DataFrame, name: str) -> Sheet:
    def text(value: str | float, cell: Cell) -> str:
        if isinstance(value, str):
            return value
        return "-" if pd.isna(value) else number(value, cell)

    lines = [
        Line(cell[0], [Entry(text(value, cell)) for value in cell[1:-1]]) for cell in cells.itertuples(index=False)
    ]
    counts = cells.verdict.value_counts()
    notes = [f"{counts.get(MATCHES, 0)} of {len(cells)} cells match."]
    if DIFFERS in counts:
        notes.append(
            "Equal numbers need the same kind of processor, number of threads and library versions, which each record "
            "names. Elsewhere, expect about the difference between two seeds."
        )
    if NOT_TRAINED in counts:
        notes.append("The cells that were not trained again are of other runs than this command names.")
    return Sheet(f"{name}: the stored cells, and those of training again", "", list(_COLUMNS), lines, notes)


def _cells(report: Report) -> pd.DataFrame:
    """Without the costs, since a time is never the same twice."""
    cells = with_runs(report.cells[~report.cells.metric.isin(COSTS)])
    lines = [_line(cell) for cell in cells.itertuples()]
    return pd.DataFrame(lines, columns=["identity", "dataset", "row", "target", "rule", "metric", "mean", "decimals"])


def _line(cell: Cell) -> tuple[object, ...]:
    splits = {key: getattr(cell, key) for key in SPLITS}
    place = ", ".join([cell.target, *(f"{key} {v}" for key, v in splits.items() if pd.notna(v) and v != POOLED)])
    runs = sorted({(record.run_id, record.score_id) for record in cell.records if record.status in FINISHED})
    identity = str((runs, place, cell.rule, cell.metric))
    return identity, cell.subject, cell.row.label, place, cell.rule, cell.metric, cell.mean, cell.decimals
