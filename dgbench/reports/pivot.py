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
from dgbench.reports.costs import COSTS, one_hardware
from dgbench.reports.layouts import switches, usual_settings
from dgbench.reports.records import GROUPS, as_settings, as_text, differing_settings, grouped, span
from dgbench.reports.rows import AVERAGE, WORST, Setup
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.reports.view import View
from dgbench.reports.wording import caption, sentences, title

_ABSENT = "-"
#: Keys that put runs in different tables, unless they are on an axis.
_OF_THE_SETUP = (
    *("dataset", "backbone", "backbone.weights", "recipe", "budget", "holdout", "dataset.limit"),
    *("adapt", "train.teacher"),
)
#: Scores compete among methods and settings, and not along these.
_NO_CONTEST = ("dataset", "target", "rule", "metric", "part", "severity", "seed", "holdout")
_WITHIN_A_RUN = ("target", "rule", "metric", "part", "severity")
_NEED_NO_NAMING = ("dataset", "target", "rule", "metric", "part")
_IN_THE_CAPTION = ("recipe", "budget", "backbone.name", "backbone.weights", "dataset.name", "dataset.path")


def pivot(cells: pd.DataFrame, view: View, notes: Notes, commands: Notes, names: Mapping[str, str]) -> list[Sheet]:
    if view.by_part and "target" not in view.axes and not cells.is_summary.all():
        view = view.model_copy(update={"rows": (*view.rows, "target")})
    if "target" in view.axes:  # each dataset has its own worst domain then
        cells = cells[cells.is_summary | ~cells.is_overall]
    else:
        cells = cells[cells.is_summary | cells.is_overall]
    apart = _positions(cells, [key for key in ("dataset", "holdout", "rule", "metric") if key not in view.axes])
    kind = cells.setup
    if any(key in view.axes for key in _OF_THE_SETUP):  # those with more to learn from join only where a label says so
        kind = kind.map(
            lambda setup: (
                setup.adapted and "adapt" not in view.axes,
                bool(setup.teacher) and "train.teacher" not in view.axes,
            )
        )
    return [_sheet(own, view, notes, commands, names) for _, own in cells.groupby([kind, apart], sort=False)]


def _sheet(cells: pd.DataFrame, view: View, notes: Notes, commands: Notes, names: Mapping[str, str]) -> Sheet:
    by_target = "target" in view.axes
    if by_target:  # a dataset in which no row has an average gets no column for one
        cells = cells[(cells.target != AVERAGE) | cells.subject.isin(with_runs(cells[cells.target == AVERAGE]).subject)]
    grid = _grid(cells, view)
    leading, left_out_of_labels = _leading(grid, view)
    remarks = _remarks(grid, view)
    headings = list(grid.groupby("column").heading.first())
    groups = [first if rest else "" for first, *rest in (each or ("",) for each in headings)]

    measured, tables = cells[~cells.is_overall], cells.table.unique()
    explanations = [] if remarks.empty else list(_compared(cells).explanation.dropna().unique())
    unused = set(cells.explanation.dropna()) - set(explanations)
    said = [note for table in tables for note in notes[table] if note not in unused]
    if any(key in view.axes for key in _OF_THE_SETUP):
        said += [note for _, line in grid[~grid.is_overall].groupby("line") for note in _other_differences(line, view)]
    if left_out_of_labels:
        said.append(f"Unless a line says otherwise, it has {' and '.join(left_out_of_labels)}.")
    timed = measured[measured.metric.isin([name for name, cost in COSTS.items() if cost.is_a_time])]
    if hardware := one_hardware(run for runs in timed.records for run in runs):
        said.append(f"Timed on {hardware}.")
    return Sheet(
        title(measured, view.ablation),
        caption(measured, by_target),
        [*leading.columns, *(" ".join(each) or cells.metric.iloc[0] for each in headings), *remarks.columns, "seeds"],
        _lines(grid, leading, remarks, view),
        list(dict.fromkeys(said)),
        list(dict.fromkeys(command for table in tables for command in commands.get(table, ()))),
        sentences=sentences(measured, by_target, names) + _overall_sentences(cells),
        explanations=explanations,
        is_tested=not remarks.empty and bool(_compared(grid).q.notna().any()),
        groups=[*[""] * len(leading.columns), *groups, *[""] * (len(remarks.columns) + 1)],
    )


def _overall_sentences(cells: pd.DataFrame) -> str:
    meanings = {AVERAGE: " The last average is over the datasets.", WORST: " Worst is the worst domain of any dataset."}
    return "".join(meanings[target] for target in cells.target[cells.is_overall].unique())


def _compared(cells: pd.DataFrame) -> pd.DataFrame:
    """Over several datasets, a line is compared by its average of all."""
    return cells[cells.is_overall] if cells.is_overall.any() else cells


def _grid(cells: pd.DataFrame, view: View) -> pd.DataFrame:
    """Adds each cell's label and heading, and the numbers of its line and its column."""
    of_setups, shown = _setup_differences(cells, view), _shown_keys(view)
    names_methods = "method" not in view.axes and cells.method.nunique() > 1
    labels = []
    for row, position in zip(cells.row, _positions(cells, view.rows), strict=True):
        method = [row.method] if names_methods or set(position) == {_ABSENT} else []
        others = {key: value for key, value in (row.varied | of_setups[row.setup]).items() if key not in shown}
        labels.append((*method, *position, *as_settings(others)))
    grid = cells.assign(label=pd.Series(labels, cells.index), heading=_positions(cells, view.column_keys))
    if "target" in view.column_keys:  # the average of all is of no one target
        place, overall = view.column_keys.index("target"), grid.is_overall
        grid.loc[overall, "heading"] = grid.heading[overall].map(lambda each: each[:place] + each[place + 1 :])
    grid["line"] = _numbered(grid, "label", view.rows)
    grid["column"] = _numbered(grid, "heading", view.column_keys)
    if view.ablation:  # from the fewest parts to all
        counts = grid.row.map({row: len(own) for row, own in switches(grid.row.unique())[0].items()})
        grid["line"] = (counts.groupby(grid.line).transform("max") * len(grid) + grid.line).rank(method="dense") - 1
    return grid.astype({"line": int}).drop_duplicates(["line", "column"], keep="last").sort_values(["line", "column"])


def _leading(grid: pd.DataFrame, view: View) -> tuple[pd.DataFrame, list[str]]:
    """The columns that say what each line is, and the settings that are too usual to repeat in them.

    The first column holds a line's label, and the others entries.
    """
    firsts = grid.groupby("line").first()
    labels = [[each for each in label if each != _ABSENT] or [_ABSENT] for label in firsts.label]
    named = ", ".join(key for key in view.column_keys if key not in _NEED_NO_NAMING)
    heading = ", ".join(view.rows) + (f" / {named}" if named else "")
    columns: dict[str, list[Any]] = {heading: [" ".join(label) for label in labels]}
    only_rules = view.rows == ("method", "rule") and not named and max(map(len, labels)) == 2
    has_two_label_columns = only_rules or view.rows[:1] == ("sources",)
    usual: list[str] = []
    if view.ablation:
        on, others = switches(list(firsts.row))
        usual = usual_settings(others.values())
        unusual = [[each for each in as_settings(others[row]) if each not in usual] for row in firsts.row]
        columns = {"": [" ".join([f"({place})", *own]) for place, own in enumerate(unusual, 1)]}
        for part in dict.fromkeys(part for own in on.values() for part in own):
            columns[part] = [Entry("✓" * (part in own)) for own in on.values()]
    elif has_two_label_columns and all(len(label) > 1 for label in labels):
        rest = [Entry(" ".join(label[1:]), is_name=True) for label in labels]
        columns = {view.rows[0]: [label[0] for label in labels], ", ".join(view.rows[1:]): rest}
    if view.has_published_column:
        columns["published"] = [Entry(_ABSENT if pd.isna(value) else str(value)) for value in firsts.published]
    return pd.DataFrame(columns), usual


def _positions(cells: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """For each cell, its values of these keys as a tuple of texts."""
    texts = [[_ABSENT if value is None else as_text(value) for value in values_of(cells, key)] for key in keys]
    return pd.Series(list(zip(*texts, strict=True)) or [()] * len(cells), cells.index, dtype=object)


def _numbered(cells: pd.DataFrame, column: str, keys: Sequence[str]) -> pd.Series:
    """Counts the distinct values of `column`, in the order of these keys' values."""
    orders = [_order(values_of(cells, key)) for key in keys]
    if "target" in keys:  # two datasets may have a domain of one name, and each has its summaries at its end
        place, is_after_its_dataset = keys.index("target"), "dataset" in keys[: keys.index("target")]
        names = cells.subject + cells.target if is_after_its_dataset else cells.target
        orders[place] = zip(cells.target == WORST, cells.target == AVERAGE, _order(names), strict=True)
    index = [place for *_, place in sorted(zip(*orders, cells.index, strict=True))]
    return pd.Series(cells[column].loc[index].factorize()[0], index)


def _order(values: pd.Series) -> Iterator[tuple[Any, ...]]:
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
    return {*view.axes, *(f"{key}.name" for key in view.axes if key in GROUPS), "adapted", "teacher"}


def _setup_differences(cells: pd.DataFrame, view: View) -> dict[Setup, dict[str, Any]]:
    """What tells apart the setups that the axes do not."""
    positions = _positions(cells, [key for key in _OF_THE_SETUP if key in view.axes])
    return {
        setup: {key: v for key, v in asdict(setup).items() if any(getattr(other, key) != v for other in setups)}
        for setups in cells.setup.groupby(positions, sort=False).unique()
        for setup in setups
    }


def _other_differences(line: pd.DataFrame, view: View) -> Iterator[str]:
    """A line that spans tables may join runs that differ in more than its columns and the caption say."""
    settings = differing_settings([row.settings for row in line.row.sort_index()])
    of_adapters = [key for each in settings for key in each if key.startswith("adapt.") and "adapt" in view.axes]
    said = (*_shown_keys(view), *of_adapters, *_IN_THE_CAPTION, "target", "seed")
    keys = [key for key in dict.fromkeys(key for each in settings for key in each) if key not in said]
    for is_an_option, own in grouped(keys, lambda key: key.startswith("method.")).items():
        values = [f"{key} ({', '.join(dict.fromkeys(as_text(each.get(key)) for each in settings))})" for key in own]
        whose = f"{line.method.iloc[0]}: the" if is_an_option else "The"
        yield f"{whose} columns also differ in {listing(values, 12)}."


def _lines(grid: pd.DataFrame, leading: pd.DataFrame, remarks: pd.DataFrame, view: View) -> list[Line]:
    grid = grid.assign(place=_places(grid, view))
    grid["entry"] = pd.Series([_entry(cell, view) for cell in grid.itertuples()], grid.index, dtype=object)
    entries, published, differences = (
        grid.pivot(index="line", columns="column", values=name).to_numpy()
        for name in ("entry", "published", "difference_from_published")
    )
    seeds, beside = with_runs(grid).groupby("line").n.agg(span), remarks.to_numpy()
    asides = [] if view.has_published_column else [("published", published, "")]
    asides += [] if view.rules_share_published else [("ours − published", differences, "+z.1f")]
    rules = grid.groupby("line").rule.first()
    is_last_rule = (rules == rules.iloc[-1]) | (not view.rules_share_published)
    lines = []
    for place, (label, *before) in enumerate(leading.to_numpy()):
        own = [Entry(_ABSENT) if pd.isna(entry) else entry for entry in entries[place]]
        tail = [*(Entry("") if pd.isna(each) else each for each in beside[place]), Entry(seeds.get(place, "0"))]
        lines.append(Line(label, before + own + tail))
        for name, values, form in asides if is_last_rule[place] else ():
            texts = ["" if pd.isna(value) else format(value, form) for value in values[place]]
            texts = [""] * len(before) + texts + [""] * len(tail)
            if any(texts):
                lines.append(Line(name, [Entry(text) for text in texts], is_aside=True))
    return lines


def _places(grid: pd.DataFrame, view: View) -> pd.Series | int:
    """1 for the best and 2 for the second of each column, or of each line if the contestants are the columns."""
    if set(view.rows).isdisjoint(_NO_CONTEST):  # each source has a contest of its own
        contest = [grid.column, _positions(grid, [key for key in view.rows if key == "sources"])]
    elif set(view.column_keys).isdisjoint(_NO_CONTEST) and "metric" not in view.rows:
        contest = [grid.line]
    else:
        return 0
    # So that numbers which look equal are marked alike.
    shown = pd.Series(map(round, grid["mean"], grid.decimals.astype(int)), grid.index, dtype=float)
    scores = shown.where(grid.lower_is_better, -shown).groupby(contest)
    places = scores.rank(method="dense")
    stands_out = (places <= 2) & (places < scores.transform("count")) & (scores.transform("nunique") > 1)
    return places.where(stands_out, 0).astype(int)


def _entry(cell: Cell, view: View) -> Entry:
    kinds = ", ".join(dict.fromkeys(problem.kind for problem in cell.problems.values()))
    if not cell.n:
        return Entry(kinds or _ABSENT, records=cell.records)
    has_spread = cell.n > 1 and (cell.std > 0 or cell.metric not in COSTS)
    text = number(cell.mean, cell) + (f" ± {number(cell.std, cell)}" if has_spread else "")
    if kinds:
        text += f" ({len(cell.problems)} {kinds})"
    if view.rules_share_published and pd.notna(cell.difference_from_published):
        text += f" ({number(cell.difference_from_published, cell, '+')})"
    return Entry(text, cell.place, cell.records)


def _remarks(grid: pd.DataFrame, view: View) -> pd.DataFrame:
    """Each line's comparisons, under their headings. They fit beside it only where a line is one configuration."""
    remarks: dict[str, dict[int, Entry]] = defaultdict(dict)
    if set(view.column_keys) <= {*_WITHIN_A_RUN, *["dataset"] * bool(grid.is_overall.any())}:
        compared = _compared(grid)
        keys = [key for key in ("rule", "metric") if key in view.column_keys]
        cell: Cell
        for cell in compared[compared.baseline.notna()].itertuples():
            heading = " ".join([*(getattr(cell, key) for key in keys), f"vs {cell.baseline}"])
            remarks[heading][cell.line] = _difference(cell)
        for cell in compared[compared.gain_from_test_data.notna()].itertuples():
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
