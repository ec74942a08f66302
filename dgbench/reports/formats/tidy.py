"""One line per cell, for pandas and as CSV."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from dgbench.common.text import never_a_formula
from dgbench.reports.collect.settings import differing_settings
from dgbench.reports.frame import Cell, listed, value_of
from dgbench.reports.labels import as_text
from dgbench.reports.statistics.published import Source
from dgbench.runs.record import POOLED

_KEYS = ("dataset", "backbone", "method", "target", "rule", "metric")
_NO_COLUMN_OF_THEIR_OWN = ("dataset.name", "backbone.name", "recipe", "budget", "target", "seed", "eval.oracle")
_OF_THE_PAPER = ("published", "published_in", "departures", "difference_from_published")
_COMPARISONS = ("baseline", "difference", "pairs", "ci_low", "ci_high", "p", "q", "gain_from_test_data")


def tidy(frame: pd.DataFrame, printed: Sequence[Source]) -> pd.DataFrame:
    """With a column for each setting that tells rows apart. The lines of `printed` have no mean."""
    cells = listed(frame)
    rows = dict.fromkeys(cell["row"] for cell in cells)
    swept = dict(zip(rows, differing_settings([row.settings for row in rows]), strict=True))
    lines: dict[tuple[object, ...], dict[str, Any]] = {}
    for cell in (each for each in cells if each["records"]):
        # Several views of an experiment may show one cell, each against a baseline of its own.
        row, place = cell["row"], _present(cell, ("part", "severity", "seed"))
        split = [(key, value) for key, value in place.items() if value != POOLED]
        identity = (row.setup, json.dumps(row.settings), cell["rule"], cell["metric"], cell["target"], *split)
        line = lines.setdefault(identity, _line(cell, place, swept[row]))
        baseline = cell.get("baseline")
        suffix = "" if baseline in (None, line.get("baseline", baseline)) else f"_vs_{baseline}"
        line |= {key + suffix: value for key, value in _present(cell, _COMPARISONS).items()}
    papers = [
        keys | {"n": 0, "published": value, "published_in": source.title}
        for source in printed
        for keys, value in source.points()
    ]
    table = pd.DataFrame([*lines.values(), *papers], dtype=object)
    return table.reindex(columns=list(dict.fromkeys([*_KEYS, "mean", "std", "n", *table.columns])))


def as_csv(frame: pd.DataFrame, printed: Sequence[Source]) -> str:
    table = tidy(frame, printed)
    # Not DataFrame.map, which would turn a column of whole numbers with a gap into floats.
    for column in table.columns:
        table[column] = pd.Series([never_a_formula(value) for value in table[column]], dtype=object)
    return table.to_csv(index=False, lineterminator="\n")


def _line(cell: Cell, place: Cell, swept: dict[str, Any]) -> dict[str, Any]:
    line = {key: value_of(cell, key) for key in _KEYS} | {key: cell[key] for key in ("mean", "std", "n")} | place
    line |= {key: getattr(cell["row"].setup, key) for key in ("weights", "recipe", "budget", "split", "data_version")}
    if cell["error"] != "deviation":
        line["error"] = cell["error"]
    line["problems"] = "; ".join(f"seed {seed}: {each.reason}" for seed, each in cell["problems"].items())
    line |= {k: as_text(v) if isinstance(v, list) else v for k, v in swept.items() if k not in _NO_COLUMN_OF_THEIR_OWN}
    return line | _present(cell, _OF_THE_PAPER)


def _present(cell: Cell, keys: Sequence[str]) -> Cell:
    return {key: cell[key] for key in keys if cell.get(key) is not None}
