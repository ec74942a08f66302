"""Arranges cells in rows and columns. Whatever else tells two apart splits the sheet or lengthens a label, so
nothing is ever pooled.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from dgbench.common.errors import listing
from dgbench.reports.cells import Cell, Notes, number, values_of, with_runs
from dgbench.reports.comparison import CONFIDENCE, LEAST_SEEDS
from dgbench.reports.records import GROUPS, as_settings, as_text, differing_settings, span
from dgbench.reports.rows import AVERAGE, Setup
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.reports.view import View
from dgbench.reports.wording import caption, sentences, title

_ABSENT = "-"
#: Keys that put runs in different tables, unless they are on an axis.
_OF_THE_SETUP = ("dataset", "backbone", "backbone.weights", "recipe", "budget", "holdout", "dataset.limit", "adapt")
#: Scores compete among methods and settings, and not along these.
_NO_CONTEST = ("dataset", "target", "rule", "metric", "part", "severity", "seed", "holdout")
_WITHIN_A_RUN = ("target", "rule", "metric", "part", "severity")
_NEED_NO_NAMING = ("dataset", "target", "rule", "metric", "part")
_IN_THE_CAPTION = ("recipe", "budget", "backbone.name", "backbone.weights", "dataset.name", "dataset.path")


def pivot(cells: pd.DataFrame, view: View, notes: Notes, commands: Notes, names: Mapping[str, str]) -> list[Sheet]:
    if view.by_part and "target" not in view.axes and not cells.is_summary.all():
        view = view.model_copy(update={"rows": (*view.rows, "target")})
    if "target" not in view.axes:
        cells = cells[cells.is_summary]
    apart = _positions(cells, [key for key in ("dataset", "holdout", "rule", "metric") if key not in view.axes])
    kind = cells.setup
    if any(key in view.axes for key in _OF_THE_SETUP):  # adapted scores join plain ones only where a label says so
        kind = kind.map(lambda setup: setup.adapted and "adapt" not in view.axes)
    return [_sheet(own, view, notes, commands, names) for _, own in cells.groupby([kind, apart], sort=False)]


def _sheet(cells: pd.DataFrame, view: View, notes: Notes, commands: Notes, names: Mapping[str, str]) -> Sheet:
    by_target = "target" in view.axes
    if by_target and not (with_runs(cells).target == AVERAGE).any():
        cells = cells[cells.target != AVERAGE]
    grid = _grid(cells, view)
    remarks = _remarks(grid, view)
    headings = [" ".join(each) or cells.metric.iloc[0] for each in grid.groupby("column").heading.first()]

    tables, explanations = cells.table.unique(), list(cells.explanation.dropna().unique())
    said = [note for table in tables for note in notes[table] if not (remarks.empty and note in explanations)]
    if any(key in view.axes for key in _OF_THE_SETUP):
        said += filter(None, (_other_differences(line, view) for _, line in grid.groupby("line")))
    return Sheet(
        title(cells),
        caption(cells, by_target),
        [*_leading_headings(view), *headings, *remarks.columns, "seeds"],
        _lines(grid, remarks, view),
        list(dict.fromkeys(said)),
        list(dict.fromkeys(command for table in tables for command in commands[table])),
        sentences=sentences(cells, by_target, names),
        explanations=[] if remarks.empty else explanations,
        is_tested=not remarks.empty and bool(grid.q.notna().any()),
    )


def _grid(cells: pd.DataFrame, view: View) -> pd.DataFrame:
    """Adds each cell's label and heading, and the numbers of its line and its column."""
    of_setups, shown = _setup_differences(cells, view), _shown_keys(view)
    names_methods = "method" not in view.axes and cells.method.nunique() > 1
    labels = []
    for row, position in zip(cells.row, _positions(cells, view.rows), strict=True):
        method = [row.method] if names_methods else []
        others = {key: value for key, value in (row.varied | of_setups[row.setup]).items() if key not in shown}
        labels.append((*method, *position, *as_settings(others)))
    grid = cells.assign(label=pd.Series(labels, cells.index), heading=_positions(cells, view.column_keys))
    grid["line"] = _numbered(grid, "label", view.rows)
    grid["column"] = _numbered(grid, "heading", view.column_keys)
    return grid.drop_duplicates(["line", "column"], keep="last").sort_values(["line", "column"])


def _positions(cells: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """For each cell, its values of these keys as a tuple of texts."""
    texts = [[_ABSENT if value is None else as_text(value) for value in values_of(cells, key)] for key in keys]
    return pd.Series(list(zip(*texts, strict=True)) or [()] * len(cells), cells.index, dtype=object)


def _numbered(cells: pd.DataFrame, column: str, keys: Sequence[str]) -> pd.Series:
    """Counts the distinct values of `column`, in the order of these keys' values."""
    orders = [_order(values_of(cells, key)) for key in keys]
    index = [place for *_, place in sorted(zip(*orders, cells.index, strict=True))]
    return pd.Series(cells[column].loc[index].factorize()[0], index)


def _order(values: pd.Series) -> Iterator[tuple[bool, float, list[str]]]:
    """Numbers and lists in their own order, and after them names as they first come."""
    names: dict[str, int] = {}
    for value in values:
        if value is None or isinstance(value, int | float):
            yield False, -math.inf if value is None else value, []
        elif isinstance(value, list):
            yield False, len(value), list(map(str, value))
        else:
            yield True, names.setdefault(value, len(names)), []


def _shown_keys(view: View) -> set[str]:
    return {*view.axes, *(f"{key}.name" for key in view.axes if key in GROUPS), "adapted"}


def _leading_headings(view: View) -> list[str]:
    named = ", ".join(key for key in view.column_keys if key not in _NEED_NO_NAMING)
    heading = ", ".join(view.rows) + (f" / {named}" if named else "")
    return [heading, "published"] if view.has_published_column else [heading]


def _setup_differences(cells: pd.DataFrame, view: View) -> dict[Setup, dict[str, Any]]:
    """What tells apart the setups that the axes do not."""
    positions = _positions(cells, [key for key in _OF_THE_SETUP if key in view.axes])
    return {
        setup: {key: v for key, v in asdict(setup).items() if any(getattr(other, key) != v for other in setups)}
        for setups in cells.setup.groupby(positions, sort=False).unique()
        for setup in setups
    }


def _other_differences(line: pd.DataFrame, view: View) -> str | None:
    """A line that spans tables may join runs that differ in more than its columns and the caption say."""
    settings = differing_settings([row.settings for row in line.row.sort_index()])
    of_adapters = [key for each in settings for key in each if key.startswith("adapt.") and "adapt" in view.axes]
    said = (*_shown_keys(view), *of_adapters, *_IN_THE_CAPTION)
    keys = [key for key in dict.fromkeys(key for each in settings for key in each) if key not in said]
    differences = [f"{key} ({', '.join(dict.fromkeys(as_text(each.get(key)) for each in settings))})" for key in keys]
    return f"{line.method.iloc[0]}: the columns also differ in {listing(differences, 12)}." if keys else None


def _lines(grid: pd.DataFrame, remarks: pd.DataFrame, view: View) -> list[Line]:
    grid = grid.assign(place=_places(grid, view))
    grid["entry"] = pd.Series([_entry(cell, view) for cell in grid.itertuples()], grid.index, dtype=object)
    entries, published, differences = (
        grid.pivot(index="line", columns="column", values=name).to_numpy()
        for name in ("entry", "published", "difference_from_published")
    )
    seeds, beside = with_runs(grid).groupby("line").n.agg(span), remarks.to_numpy()
    lines = []
    for place, label in enumerate(grid.groupby("line").label.first()):
        own = [Entry(_ABSENT) if pd.isna(entry) else entry for entry in entries[place]]
        tail = [*(Entry("") if pd.isna(each) else each for each in beside[place]), Entry(seeds.get(place, "0"))]
        if view.has_published_column:
            own.insert(0, Entry(next((str(value) for value in published[place] if pd.notna(value)), _ABSENT)))
        lines.append(Line(" ".join(each for each in label if each != _ABSENT) or _ABSENT, own + tail))
        for name, values, form in (("published", published, ""), ("ours − published", differences, "+z.1f")):
            texts = ["" if pd.isna(value) else format(value, form) for value in values[place]] + [""] * len(tail)
            if any(texts) and not view.has_published_column:
                lines.append(Line(name, [Entry(text) for text in texts], is_aside=True))
    return lines


def _places(grid: pd.DataFrame, view: View) -> pd.Series | int:
    """1 for the best and 2 for the second of each column, or of each line if the contestants are the columns."""
    if set(view.rows).isdisjoint(_NO_CONTEST):
        contest = grid.column
    elif set(view.column_keys).isdisjoint(_NO_CONTEST) and "metric" not in view.rows:
        contest = grid.line
    else:
        return 0
    # So that numbers which look equal are marked alike.
    shown = pd.Series(map(round, grid["mean"], grid.decimals.astype(int)), grid.index, dtype=float)
    scores = shown.where(grid.lower_is_better, -shown).groupby(contest)
    places = scores.rank(method="dense")
    return places.where((places <= 2) & (places < scores.transform("count")), 0).astype(int)


def _entry(cell: Cell, view: View) -> Entry:
    kinds = ", ".join(dict.fromkeys(problem.kind for problem in cell.problems.values()))
    if not cell.n:
        return Entry(kinds or _ABSENT, records=cell.records)
    text = number(cell.mean, cell) + (f" ± {number(cell.std, cell)}" if cell.n > 1 else "")
    if kinds:
        text += f" ({len(cell.problems)} {kinds})"
    if view.has_published_column and pd.notna(cell.difference_from_published):
        text += f" ({number(cell.difference_from_published, cell, '+')})"
    return Entry(text, cell.place, cell.records)


def _remarks(grid: pd.DataFrame, view: View) -> pd.DataFrame:
    """Each line's comparisons, under their headings. They fit beside it only where a line is one configuration."""
    remarks: dict[str, dict[int, Entry]] = defaultdict(dict)
    if set(view.column_keys) <= set(_WITHIN_A_RUN):
        keys = [key for key in ("rule", "metric") if key in view.column_keys]
        cell: Cell
        for cell in grid[grid.baseline.notna()].itertuples():
            heading = " ".join([*(getattr(cell, key) for key in keys), f"vs {cell.baseline}"])
            remarks[heading][cell.line] = _difference(cell)
        for cell in grid[grid.gain_from_test_data.notna()].itertuples():
            heading = f"{cell.metric} gain from test data" if "metric" in keys else "gain from test data"
            gain = number(cell.gain_from_test_data, cell, "+")
            remarks[heading][cell.line] = Entry(f"{gain} (see the notes)" if cell.row.stand_ins else gain, brief=gain)
    return pd.DataFrame(remarks, index=range(grid.line.nunique()))


def _difference(cell: Cell) -> Entry:
    if pd.notna(cell.q):
        verdict = f"[{number(cell.ci_low, cell, '+')}, {number(cell.ci_high, cell, '+')}] q={cell.q:.2g}"
    else:
        verdict = "(too few seeds to tell)" if cell.pairs < LEAST_SEEDS else "(the same for every seed)"
    star = "*" if cell.q < 1 - CONFIDENCE else ""
    difference = number(cell.difference, cell, "+")
    return Entry(f"{difference} {verdict}", brief=f"{difference}{star}")
