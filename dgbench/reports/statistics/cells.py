"""Pools the seeds' scores into cells, and adds each row's average and worst domain."""

from collections.abc import Sequence
from math import sqrt
from statistics import fmean, pstdev, stdev

import pandas as pd

from dgbench.reports.collect.scores import LOWER_IS_BETTER
from dgbench.reports.collect.setups import AVERAGE, WORST
from dgbench.reports.frame import Cell, listed, with_columns
from dgbench.reports.view import View

_ROW = ["table", "row", "rule", "metric"]


def cell_frame(scores: pd.DataFrame, view: View, order: Sequence[str]) -> pd.DataFrame:
    """`order` is that of the methods."""
    scores = _with_summaries(scores, view)
    if "seed" in view.axes:
        scores = scores[scores.records.map(bool)]
    cells = scores.groupby([*_ROW, "target", "is_summary", *view.splits], sort=False, as_index=False).agg(
        seeds=("seed", list), outcomes=("value", list), troubles=("problem", list), records=("records", "sum")
    )
    cells = with_columns(cells, {cell["index"]: _over_seeds(cell, view) for cell in listed(cells)})
    cells["rank"] = [order.index(row.method) if row.method in order else len(order) for row in cells.row]
    cells["place"] = cells.groupby("row", sort=False).ngroup()
    cells = cells.sort_values(["table", "rank", "place"], ignore_index=True)
    return cells.drop(columns=["seeds", "outcomes", "troubles", "rank", "place"])


def _with_summaries(scores: pd.DataFrame, view: View) -> pd.DataFrame:
    """A row is summarised by its average; or in a table of one held-out set, by that one."""
    has_average = scores.table.map(scores[scores.is_own].groupby("table").target.nunique()) > 1
    scores = scores.assign(is_summary=scores.is_own & ~has_average)
    if view.by_part:
        return scores[scores.is_own]
    lines = [scores]
    if has_average.any():
        average = _across_targets(scores[scores.is_own & has_average], "value")
        lines.append(average.assign(target=AVERAGE, value=average["mean"], is_summary=True))
    if view.worst:
        worst = _across_targets(scores[scores.is_own], "worst")
        value = worst.highest.where(worst.metric.isin(LOWER_IS_BETTER), worst.lowest)
        lines.append(worst.assign(target=WORST, value=value, is_summary=False))
    return pd.concat(lines, ignore_index=True)


def _across_targets(scores: pd.DataFrame, column: str) -> pd.DataFrame:
    """For each seed. A gap, unless the row has a sound score for every seed of every held-out set."""
    is_sound = scores[column].notna() & scores.problem.isna() & scores.row.map(lambda row: row.is_complete)
    usable = is_sound.groupby([scores.table, scores.row], sort=False).transform("all")
    records = pd.Series([own if keep else [] for own, keep in zip(scores.records, usable, strict=True)], scores.index)
    scores = scores.assign(value=scores[column].where(usable), records=records)
    return scores.groupby([*_ROW, "seed"], sort=False, as_index=False).agg(
        mean=("value", fmean), lowest=("value", "min"), highest=("value", "max"), records=("records", "sum")
    )


def _over_seeds(cell: Cell, view: View) -> Cell:
    by_seed = {seed: value for seed, value in zip(cell["seeds"], cell["outcomes"], strict=True) if pd.notna(value)}
    problems = {seed: each for seed, each in zip(cell["seeds"], cell["troubles"], strict=True) if pd.notna(each)}
    mean = fmean(by_seed.values()) if by_seed else None
    std = stdev(by_seed.values()) if len(by_seed) > 1 else None
    if std is not None and view.error == "domainbed":
        std = pstdev(by_seed.values()) / sqrt(len(by_seed))
    return {"mean": mean, "std": std, "error": view.error, "n": len(by_seed), "by_seed": by_seed, "problems": problems}
