"""Whether training an experiment's runs again gives the cells of its stored tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dgbench.common.errors import UserError, listing
from dgbench.experiments.manifest import Finder, Manifest, as_groups, is_a_supplement, manifests_of, variant
from dgbench.experiments.planning import ExpectedRun, Plan, SettingsOf
from dgbench.reports.build import Report
from dgbench.reports.cells import Cell, number, with_runs
from dgbench.reports.costs import COSTS
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.reports.view import SPLITS
from dgbench.runs.folder import read_if_whole
from dgbench.runs.record import FINISHED, POOLED, Record
from dgbench.training.plan import Run

MATCHES, DIFFERS, NOT_TRAINED = "matches", "differs", "not trained again"
_COLUMNS = ("dataset", "row", "target", "rule", "metric", "stored", "again", "verdict")


def stored_twin(plan: Plan, planned: Manifest, runs_dir: Path, settings_of: SettingsOf) -> tuple[Manifest, Plan]:
    """The stored records that a plan asks to verify, and the plan with each run as its record was trained."""
    name, paths = planned.experiment.name, planned.records()
    manifests = manifests_of(name, runs_dir)
    matches = []
    if not is_a_supplement(manifests, runs_dir):
        finder = Finder(runs_dir, settings_of, paths)
        matches = [(run, finder.match(point, ExpectedRun.of(run))) for point, runs in plan.runs for run in runs]
    found = {match.path for _, match in matches if match.record}
    for stored in manifests:
        shared = stored.records() & paths
        if found <= shared and any(stored.file_of(path, runs_dir).is_file() for path in shared):
            return stored, plan
    if found:
        groups = as_groups((match.point, match.path) for _, match in matches)
        twins = [(match.point, [_as_trained(run, match.record)]) for run, match in matches]
        # Rows may mix precisions, unless the plan itself sets them side by side.
        mixes = len({run.settings.precision for run in plan.all_runs}) == 1
        return planned.model_copy(update={"groups": groups, "is_matched": mixes}), replace(plan, runs=twins)
    if not manifests:
        raise UserError(
            f"{runs_dir} holds no results of {name} with these settings. "
            "Set runs_dir to the folder that has them, and give the keys that they were trained with."
        )
    raise UserError(
        f"None of these runs of {name} is among the stored ones, so the settings, the data or the code differ. "
        f"The stored command, to which you add verify=true, is: {manifests[0].command_in(runs_dir)}"
    )


def _as_trained(run: Run, record: Record | None) -> Run:
    return variant(run, record.config["precision"], record.config["eval"]["oracle"]) if record else run


def finished_runs(stored: Manifest, plan: Plan, runs_dir: Path) -> list[Run]:
    """Those that are worth training again. The others have nothing to be compared with."""
    records = filter(None, (read_if_whole(Record, stored.file_of(path, runs_dir)) for path in stored.records()))
    statuses = {(record.run_id, record.score_id): record.status for record in records}
    runs = [(run, statuses.get((run.id, run.score_id))) for run in plan.all_runs]
    if statuses and not any(status for _, status in runs):
        raise UserError(
            f"The stored runs of {stored.experiment.name} have these settings, but other data or initial weights, "
            "so they cannot be verified here. Use the same data_root and weights."
        )
    if all(status != "done" for _, status in runs):
        raise UserError(
            f"None of these runs of {stored.experiment.name} has a stored score, so there is nothing to verify. "
            "Finish them first, with the same command without verify=true."
        )
    return [run for run, status in runs if status in FINISHED]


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


def as_sheet(cells: pd.DataFrame, name: str, left_out: Sequence[Run]) -> Sheet:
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
        notes.append("The cells that were not trained again are of other runs than this command trained.")
    if left_out:
        runs = listing(left_out, separator="; ")
        notes.append(f"Not verified, for lack of a finished record on the same data and weights: {runs}.")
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
