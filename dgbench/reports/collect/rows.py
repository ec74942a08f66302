"""Which records share a row. Only seeds are ever pooled."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from dgbench.reports.collect.settings import code_settings, differing_settings, flat, grouped, neutral_values
from dgbench.reports.collect.setups import Setup, Targets, subjects_of
from dgbench.reports.labels import as_settings
from dgbench.runs.record import Record

#: Keys that vary within a row.
_NOT_OF_THE_ROW = ("seed", "target", "holdout", "eval.oracle")
_OF_THE_PIXELS = ("dataset.image_size", "dataset.resample", "dataset.value_range", "dataset.bands", "dataset.page")
_MAX_EMPTY_COLUMNS = 12


@dataclass(frozen=True, eq=False)
class Row:
    """One configuration, with its runs for every held-out set and seed."""

    setup: Setup
    subject: str
    method: str
    #: By dotted key, those of the setup included.
    settings: dict[str, Any]
    #: The settings that tell this row from others of its setup.
    varied: dict[str, Any]
    records: list[Record]
    #: The held-out sets that it has runs for, and whether those are all that an average needs.
    held_out: list[Targets]
    is_complete: bool
    #: The held-out sets for which a missing run is a gap.
    expected: list[Targets]

    @property
    def label(self) -> str:
        return " ".join([self.method, *as_settings(self.varied)])

    @property
    def seeds(self) -> list[int]:
        return sorted({record.seed for record in self.records})


def find_rows(
    setups: Mapping[Setup, Sequence[Record]], list_gaps: bool, mixes_precisions: bool = False
) -> dict[Setup, list[Row]]:
    """ERM first, then by name and by the varied values."""
    neutral = neutral_values([record for records in setups.values() for record in records])

    def settings_of(record: Record) -> dict[str, Any]:
        settings = neutral[record.method] | _row_settings(record)
        return {key: value for key, value in settings.items() if key != "precision" or not mixes_precisions}

    found = {}
    for setup, subject in subjects_of(setups).items():
        groups = list(grouped(setups[setup], lambda record: json.dumps(settings_of(record), sort_keys=True)).values())
        settings = [settings_of(records[0]) for records in groups]
        rows = [
            _row(setup, subject, *each, list_gaps)
            for each in zip(groups, settings, differing_settings(settings), strict=True)
        ]
        found[setup] = sorted(rows, key=lambda row: (row.method != "erm", row.method, _order(row.varied)))
    return found


def _row(
    setup: Setup, subject: str, records: list[Record], settings: dict[str, Any], varied: dict[str, Any], list_gaps: bool
) -> Row:
    held_out = sorted({tuple(record.targets) for record in records})
    candidates = [name for name in setup.domains if name not in (settings["sources"] or ())]
    possible = math.comb(len(candidates), setup.holdout)
    show_all = list_gaps and possible <= _MAX_EMPTY_COLUMNS
    expected = list(combinations(candidates, setup.holdout)) if show_all else held_out
    # The only set that fixed sources leave says nothing of the other domains.
    is_complete = len(held_out) == possible and (possible > 1 or setup.holdout == len(setup.domains))
    settings = flat(records[0].config) | settings
    return Row(setup, subject, records[0].method, settings, varied, records, held_out, is_complete, expected)


def _row_settings(record: Record) -> dict[str, Any]:
    settings = {key: value for key, value in flat(record.config).items() if key not in _NOT_OF_THE_ROW}
    # The dataset's other keys only choose images, and other images give another table.
    settings = {key: v for key, v in settings.items() if not key.startswith("dataset.") or key in _OF_THE_PIXELS}
    trains_on_the_rest = set(record.domains) <= {*record.sources, *record.targets}
    settings["sources"] = None if trains_on_the_rest else record.sources
    if "merge" in settings:  # averages of other members are other models; an older record only counts them
        settings |= record.provenance.get("merged_values", {"members": len(record.provenance["members"])})
    return settings | code_settings(record)


def _order(varied: Mapping[str, Any]) -> list[tuple[float, str]]:
    return [
        (value, "") if isinstance(value, int | float) else (-math.inf, "" if value is None else str(value))
        for value in varied.values()
    ]
