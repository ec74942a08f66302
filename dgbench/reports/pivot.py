"""Arranges cells in rows and columns. Whatever else tells two apart splits the sheet or lengthens a label, so
nothing is ever pooled.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from dgbench.common.errors import listing
from dgbench.reports.cells import LOWER_IS_BETTER, Cell, Notes, listed, value_of
from dgbench.reports.records import GROUPS, as_settings, as_text, differing_settings, grouped, span
from dgbench.reports.rows import AVERAGE, Setup
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.reports.view import View
from dgbench.reports.wording import ABSENT, caption, cell_text, remarks, sentences, title

#: Keys that put runs in different tables, unless they are on an axis.
_OF_THE_SETUP = ("dataset", "backbone", "backbone.weights", "recipe", "budget", "holdout", "dataset.limit", "adapt")
#: Scores compete among methods and settings, and not along these.
_NO_CONTEST = ("dataset", "target", "rule", "metric", "part", "severity", "seed", "holdout")
_WITHIN_A_RUN = ("target", "rule", "metric", "part", "severity")
_NEED_NO_NAMING = ("dataset", "target", "rule", "metric", "part")

Position = tuple[str, ...]


def pivot(cells: pd.DataFrame, view: View, notes: Notes, commands: Notes, names: Mapping[str, str]) -> list[Sheet]:
    if view.by_part and "target" not in view.axes and not cells.is_summary.all():
        view = view.model_copy(update={"rows": (*view.rows, "target")})
    if "target" not in view.axes:
        cells = cells[cells.is_summary]
    apart = [key for key in ("dataset", "holdout", "rule", "metric") if key not in view.axes]
    spans_setups = any(key in view.axes for key in _OF_THE_SETUP)

    def kind_of(setup: Setup) -> object:
        if not spans_setups:
            return setup
        return setup.adapted and "adapt" not in view.axes  # adapted scores join plain ones only where a label says so

    sheets = [(kind_of(cell["row"].setup), _position(cell, apart)) for cell in listed(cells)]
    groups = cells.groupby(pd.Series(sheets, cells.index), sort=False)
    return [_sheet(own, view, notes, commands, names) for _, own in groups]


def _sheet(frame: pd.DataFrame, view: View, notes: Notes, commands: Notes, names: Mapping[str, str]) -> Sheet:
    is_average = frame.target == AVERAGE
    if "target" in view.axes and not frame.records[is_average].map(bool).any():
        frame = frame[~is_average]
    cells = listed(frame)
    labels, columns, grid = _grid(cells, view)
    present = [[cell for cell in line if cell] for line in grid]
    entries = [[_entry(cell, view) for cell in line] for line in grid]
    _mark_places(entries, [next(filter(None, column))["metric"] for column in zip(*grid, strict=True)], view)
    beside = [_remarks(line, view) for line in present]
    remarked = sorted(dict.fromkeys(name for each in beside for name in each), key=lambda name: "vs " not in name)

    lines = []
    for place, label in enumerate(labels):
        seeds = span([cell["n"] for cell in present[place] if cell["records"]] or [0])
        tail = [*(beside[place].get(name, Entry("")) for name in remarked), Entry(seeds)]
        text = " ".join(each for each in label if each != ABSENT) or ABSENT
        if view.has_published_column:
            lines.append(Line(text, [_published_entry(present[place]), *entries[place], *tail]))
        else:
            lines += [Line(text, entries[place] + tail), *_published_lines(grid[place], len(tail))]

    tables = frame.table.unique()
    said = [note for table in tables for note in notes[table]]
    if not remarked:
        said = [note for note in said if not note.startswith(f"vs {view.baseline}:")]
    if any(key in view.axes for key in _OF_THE_SETUP):
        said += filter(None, (_other_differences(line, view) for line in present))
    headings = [" ".join(column) or cells[0]["metric"] for column in columns]
    return Sheet(
        title(cells),
        caption(cells, "target" in view.axes),
        [*_leading_headings(view), *headings, *remarked, "seeds"],
        lines,
        list(dict.fromkeys(said)),
        list(dict.fromkeys(command for table in tables for command in commands[table])),
        sentences=sentences(cells, "target" in view.axes, names),
    )


def _grid(cells: list[Cell], view: View) -> tuple[list[Position], list[Position], list[list[Any]]]:
    """The lines' labels, the columns' headings, and each line's cells, with None where it has none."""
    rest, shown = _setup_differences(cells, view), _shown_keys(view)
    names_methods = "method" not in view.axes and len({cell["row"].method for cell in cells}) > 1
    for cell in cells:
        row = cell["row"]
        method = [row.method] if names_methods else []
        others = {key: value for key, value in (row.varied | rest[row.setup]).items() if key not in shown}
        cell["label"] = (*method, *_position(cell, view.rows), *as_settings(others))
        cell["heading"] = _position(cell, view.column_keys)
    labels = list(dict.fromkeys(cell["label"] for cell in _ordered(cells, view.rows)))
    headings = list(dict.fromkeys(cell["heading"] for cell in _ordered(cells, view.column_keys)))
    # Not DataFrame.pivot, which would sort the labels and pad those of unequal length.
    at = {(cell["label"], cell["heading"]): cell for cell in cells}
    return labels, headings, [[at.get((label, heading)) for heading in headings] for label in labels]


def _position(cell: Cell, keys: Sequence[str]) -> Position:
    values = (value_of(cell, key) for key in keys)
    return tuple(ABSENT if value is None else as_text(value) for value in values)


def _ordered(cells: Sequence[Cell], keys: Sequence[str]) -> list[Cell]:
    """Numbers and lists in their own order, and after them names as they first come."""
    firsts: dict[tuple[str, str], int] = {}

    def order(cell: Cell, key: str) -> tuple[bool, float, list[str]]:
        value = value_of(cell, key)
        if value is None or isinstance(value, int | float):
            return False, -math.inf if value is None else value, []
        if isinstance(value, list):
            return False, len(value), list(map(str, value))
        return True, firsts.setdefault((key, value), len(firsts)), []

    return sorted(cells, key=lambda cell: [order(cell, key) for key in keys])


def _shown_keys(view: View) -> set[str]:
    return {*view.axes, *(f"{key}.name" for key in view.axes if key in GROUPS), "adapted"}


def _leading_headings(view: View) -> list[str]:
    named = ", ".join(key for key in view.column_keys if key not in _NEED_NO_NAMING)
    heading = ", ".join(view.rows) + (f" / {named}" if named else "")
    return [heading, "published"] if view.has_published_column else [heading]


def _setup_differences(cells: Sequence[Cell], view: View) -> dict[Setup, dict[str, Any]]:
    """What tells apart the setups that the axes do not."""
    spanning = [key for key in _OF_THE_SETUP if key in view.axes]
    groups = [{cell["row"].setup for cell in own} for own in grouped(cells, lambda c: _position(c, spanning)).values()]
    return {
        setup: {key: v for key, v in asdict(setup).items() if any(getattr(other, key) != v for other in group)}
        for group in groups
        for setup in group
    }


def _other_differences(line: Sequence[Cell], view: View) -> str | None:
    """A line that spans tables may join runs that differ in more than its columns and the caption say."""
    settings = differing_settings([cell["row"].settings for cell in sorted(line, key=lambda cell: cell["index"])])
    of_adapters = [key for each in settings for key in each if key.startswith("adapt.") and "adapt" in view.axes]
    said = (
        *_shown_keys(view),
        *of_adapters,
        "recipe",
        "budget",
        "backbone.name",
        "backbone.weights",
        "dataset.name",
        "dataset.path",
    )
    keys = [key for key in dict.fromkeys(key for each in settings for key in each) if key not in said]
    differences = [f"{key} ({', '.join(dict.fromkeys(as_text(each.get(key)) for each in settings))})" for key in keys]
    return f"{line[0]['row'].method}: the columns also differ in {listing(differences, 12)}." if keys else None


def _entry(cell: Cell | None, view: View) -> Entry:
    if cell is None:
        return Entry(ABSENT)
    text, difference = cell_text(cell), cell.get("difference_from_published")
    if view.has_published_column and difference is not None:
        text += f" ({difference:+.1f})"
    return Entry(text, cell["mean"], records=cell["records"])


def _remarks(line: Sequence[Cell], view: View) -> dict[str, Entry]:
    """Only where a line is one configuration do they fit beside it."""
    if not set(view.column_keys) <= set(_WITHIN_A_RUN):
        return {}
    return {name: text for cell in line for name, text in remarks(cell, view.column_keys).items()}


def _published_entry(line: Sequence[Cell]) -> Entry:
    values = [cell["published"] for cell in line if cell.get("published") is not None]
    return Entry(str(values[0]) if values else ABSENT)


def _published_lines(line: Sequence[Cell | None], blanks: int) -> list[Line]:
    lines = []
    for label, key, form in (("published", "published", ""), ("ours − published", "difference_from_published", "+.1f")):
        values = [cell.get(key) if cell else None for cell in line] + [None] * blanks
        if any(value is not None for value in values):
            lines.append(Line(label, [Entry("" if v is None else format(v, form)) for v in values], is_aside=True))
    return lines


def _mark_places(entries: Sequence[Sequence[Entry]], metrics: Sequence[str], view: View) -> None:
    """The best and the second of each column, or of each line if the contestants are the columns."""
    signs = [1 if metric in LOWER_IS_BETTER else -1 for metric in metrics]
    contests: list[tuple[Sequence[Entry], int]] = []
    if set(view.rows).isdisjoint(_NO_CONTEST):
        contests = list(zip(zip(*entries, strict=True), signs, strict=True))
    elif set(view.column_keys).isdisjoint(_NO_CONTEST) and "metric" not in view.rows:
        contests = [(line, signs[0]) for line in entries]
    for contest, sign in contests:
        # As displayed, so that equal numbers are marked alike.
        scored = [(sign * round(entry.value, 1), entry) for entry in contest if entry.value is not None]
        podium = sorted({score for score, _ in scored})[: min(2, len(scored) - 1)]
        for score, entry in scored:
            entry.place = podium.index(score) + 1 if score in podium else None
