"""Three tables that papers have: over several datasets, from one source at a time, and with parts switched off."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import pandas as pd

from dgbench.reports.cells import Notes, spread
from dgbench.reports.records import as_settings, as_text, grouped
from dgbench.reports.rows import AVERAGE, WORST, Row
from dgbench.runs.record import Record

_OFF: tuple[object, ...] = (None, False, 0, "none", [])


def with_overall(cells: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Adds a table whose dataset is the average of the others, for the rows that have the same seeds in each."""
    added = []
    kinds = [cells.rule, cells.metric, cells.setup.map(lambda setup: (setup.holdout, setup.adapted, setup.teacher))]
    for _, own in cells.groupby(kinds, sort=False):
        if (datasets := own.subject.nunique()) < 2:
            continue
        table = max(notes) + 1
        notes[table] = []
        for _, line in own.groupby(own.row.map(lambda row: row.label), sort=False):
            first = line.row.iloc[0]
            for target, parts in ((AVERAGE, line[line.is_summary]), (WORST, line[line.target == WORST])):
                is_whole = len(parts) == parts.subject.nunique() == datasets and parts.n.all()
                if is_whole and len({tuple(each) for each in parts.by_seed}) == 1:
                    added.append(_across(parts, target, table, first))
                elif target == AVERAGE:
                    notes[table].append(f"{first.label} has no average, which needs the same seeds on every dataset.")
    return pd.concat([cells, pd.DataFrame(added)], ignore_index=True) if added else cells


def _across(parts: pd.DataFrame, target: str, table: int, like: Row) -> dict[str, Any]:
    first = parts.iloc[0]
    summary = fmean if target == AVERAGE else max if first.lower_is_better else min
    by_seed = {seed: summary([each[seed] for each in parts.by_seed]) for seed in first.by_seed}
    setup = replace(like.setup, dataset=target)
    row = replace(like, setup=setup, subject=target, settings=like.settings | {"dataset.name": target}, held_out=[])
    return dict(first) | {
        **{"table": table, "row": row, "setup": setup, "subject": target, "target": target, "is_overall": True},
        **{"is_summary": target == AVERAGE, "by_seed": by_seed, "problems": {}, "records": parts.records.sum()},
        **{"mean": fmean(by_seed.values()), "std": spread([*by_seed.values()], first.error)},
    }


def by_target(records: Sequence[Record]) -> list[Record]:
    """A run on one source, which held the others out together, as if it had been scored on each by itself."""

    def on(record: Record, target: str) -> Record:
        parts = {rule: score.parts[target] for rule, score in record.scores.items() if target in score.parts}
        scores = {
            rule: record.scores[rule].model_copy(update={"accuracy": part.accuracy, "metrics": part.metrics})
            for rule, part in parts.items()
        }
        words = [*record.provenance["overrides"], f"sources={record.sources[0]}"]
        changes = {
            "config": record.config | {"target": [target], "holdout": 1},
            "provenance": record.provenance | {"overrides": list(dict.fromkeys(words))},
        }
        return record.model_copy(update={"targets": [target], "scores": scores, **changes})

    kinds = grouped(records, lambda record: len(record.sources) == 1 < len(record.targets))
    together, others = kinds.get(True, []), kinds.get(False, [])
    apart = {(each.run_id, *each.targets) for each in others}
    return others + [on(each, name) for each in together for name in each.targets if (each.run_id, name) not in apart]


def switches(rows: Sequence[Row]) -> tuple[dict[Row, list[str]], dict[Row, dict[str, Any]]]:
    """For an ablation: the parts that each row has on, and what else tells it from the others.

    A part is a method of a combination, or a setting that has one value beside 0, false or none.
    """
    settings = {row: {_in_full(key, row): value for key, value in row.settings.items()} for row in rows}
    varied = dict.fromkeys(_in_full(key, row) for row in rows for key in row.varied)
    headings = {}
    for key in varied:
        values = [own[key] for own in settings.values() if key in own]
        on = {as_text(value): value for value in values if value not in _OFF}
        if len(on) == 1 and any(value in _OFF for value in values):
            (value,) = on.values()
            headings[key] = value if isinstance(value, str) else key.rpartition(".")[2]
    # The keys of an augmentation come and go with its name.
    settled = {key for key in varied if key.startswith("augment.")} if "augment.name" in headings else set()
    headings = {key: name for key, name in headings.items() if key not in settled - {"augment.name"}}
    headings = {
        key: name if len(keys) == 1 else key.removeprefix("method.")
        for name, keys in grouped(headings, headings.__getitem__).items()
        for key in keys
    }
    parts = {
        row: [part for part in row.method.split("+") if part != "erm"]
        + [name for key, name in headings.items() if settings[row].get(key) not in _OFF]
        for row in rows
    }
    others = {
        row: {key: value for key, value in row.varied.items() if _in_full(key, row) not in {*headings, *settled}}
        for row in rows
    }
    return parts, others


def usual_settings(lines: Collection[Mapping[str, Any]]) -> list[str]:
    """Those that most lines share, and that every other line gives its own value for."""
    stated = [{key: value for key, value in own.items() if value is not None} for own in lines]
    everywhere = [{key: value for key, value in own.items() if all(key in each for each in stated)} for own in stated]
    counts = Counter(setting for own in everywhere for setting in as_settings(own))
    return [setting for setting, count in counts.items() if count > len(lines) / 2]


def _in_full(key: str, row: Row) -> str:
    """As a combination would call it."""
    is_short = key.startswith("method.") and "+" not in row.method
    return f"method.{row.method}.{key.removeprefix('method.')}" if is_short else key
