"""The columns of a report's two DataFrames, and how their lines are read.

Both have: table (a number for each rule, metric and setup), row (a `Row`), rule, metric, target and records.
Scores, one line per seed, add: part, severity, seed, value and problem. A line without records is a gap.
Cells, one line per mean, add: mean, std, error (what std is), n, by_seed, problems, is_summary, any of
part, severity and seed that is on an axis, and what the comparisons in statistics/ find.
"""

from collections.abc import Hashable, Mapping
from statistics import fmean
from typing import Any

import pandas as pd

from dgbench.reports.collect.settings import GROUPS

#: One line of the cells' frame.
Cell = dict[str, Any]
#: By the number of the table that they stand under.
Notes = dict[int, list[str]]


def listed(frame: pd.DataFrame) -> list[Cell]:
    """Each line with its `index`, and with None for what is missing."""
    lines = frame.reset_index().to_numpy(dtype=object, na_value=None)  # type: ignore[arg-type]
    names = ["index", *frame.columns]
    return [dict(zip(names, line, strict=True)) for line in lines]


def with_columns(frame: pd.DataFrame, found: Mapping[Hashable, Mapping[str, Any]]) -> pd.DataFrame:
    """`found` holds the new values of some lines, by their index."""
    return frame.join(pd.DataFrame(list(found.values()), index=list(found), dtype=object))


def value_of(cell: Cell, key: str) -> Any:
    """Of any key that can stand on an axis."""
    row = cell["row"]
    if key in ("rule", "metric", "target", "part", "severity", "seed") and key in cell:
        return cell[key]
    if key == "holdout":
        return row.setup.holdout
    if key == "train_images":
        counts = [record.counts["train"] for record in cell["records"] if "train" in record.counts]
        return round(fmean(counts)) if counts else None
    return row.settings.get(f"{key}.name" if key in GROUPS else key)
