"""One line per cell, for pandas and as CSV."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from dgbench.plain_text import never_a_formula
from dgbench.reports.facts import Fact
from dgbench.reports.grouping import differing_settings
from dgbench.reports.labels import as_text
from dgbench.reports.published import Source
from dgbench.runs.record import POOLED

_LEADING = ("dataset", "backbone", "method", "target", "rule", "metric", "mean", "std", "n")
_NO_COLUMN_OF_THEIR_OWN = ("dataset.name", "backbone.name", "recipe", "budget", "target", "seed", "eval.oracle")


def tidy(facts: Sequence[Fact], printed: Sequence[Source] = ()) -> pd.DataFrame:
    """With a column for each setting that tells rows apart. The lines of `printed` have no mean."""
    rows = {id(fact.row): fact.row for fact in facts}
    swept = dict(zip(rows, differing_settings([row.settings for row in rows.values()]), strict=True))
    lines: dict[tuple[object, ...], dict[str, Any]] = {}
    for fact in (each for each in facts if each.cell is not None):
        # Several views of an experiment may show one cell, each against a baseline of its own.
        place = [(key, value) for key, value in fact.place.items() if value != POOLED or key == "target"]
        cell = (fact.table.setup, json.dumps(fact.row.settings), fact["rule"], fact["metric"], *place)
        line = lines.setdefault(cell, _line(fact, swept[id(fact.row)]))
        baseline = fact.figures.get("baseline")
        suffix = "" if baseline in (None, line.get("baseline", baseline)) else f"_vs_{baseline}"
        line |= {key + suffix: value for key, value in fact.figures.items()}
    frame = pd.DataFrame([*lines.values(), *_printed_lines(printed)], dtype=object)
    return frame.reindex(columns=list(dict.fromkeys([*_LEADING, *frame.columns])))


def as_csv(facts: Sequence[Fact], printed: Sequence[Source] = ()) -> str:
    frame = tidy(facts, printed)
    # Not DataFrame.map, which would turn a column of whole numbers with a gap into floats.
    for column in frame.columns:
        frame[column] = pd.Series([never_a_formula(value) for value in frame[column]], dtype=object)
    return frame.to_csv(index=False, lineterminator="\n")


def _line(fact: Fact, swept: dict[str, Any]) -> dict[str, Any]:
    setup, cell, printed = fact.table.setup, fact.cell, fact.printed
    assert cell is not None
    line = {key: fact[key] for key in _LEADING[:6]} | {"mean": cell.mean, "std": cell.std, "n": len(cell.values)}
    line |= fact.place | {key: getattr(setup, key) for key in ("weights", "recipe", "budget", "split", "data_version")}
    line["problems"] = "; ".join(f"seed {seed}: {each.reason}" for seed, each in cell.problems.items())
    line |= {k: as_text(v) if isinstance(v, list) else v for k, v in swept.items() if k not in _NO_COLUMN_OF_THEIR_OWN}
    if printed:
        line |= {
            "published": printed.value,
            "published_in": printed.source,
            "departures": "; ".join(printed.departures),
        }
        if cell.mean is not None and not printed.departures:
            line["difference_from_published"] = cell.mean - printed.value
    return line


def _printed_lines(printed: Sequence[Source]) -> Iterator[dict[str, Any]]:
    for source in (each for each in printed if each.columns):
        for keys, value in source.points():
            yield keys | {"n": 0, "published": value, "published_in": source.title}
