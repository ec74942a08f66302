"""After a comparison: the command that trains its winner on all domains."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from dgbench.common.text import command_line, words_without
from dgbench.reports.collect.choice import merit_of_runs
from dgbench.reports.collect.rows import Row, find_rows
from dgbench.reports.collect.settings import grouped
from dgbench.reports.collect.setups import by_setup
from dgbench.runs.record import Record
from dgbench.runs.rules import SourceValidation

_NOT_REPEATED = ("target", "holdout", "sources", "seed", "rerun", "eval.oracle", "adapt")


def final_commands(records: Sequence[Record]) -> Iterator[str]:
    """One for each dataset. Source validation chooses, over the held-out sets and seeds that all rows have."""
    plain = [
        each
        for each in records
        if each.status == "done" and each.targets and {"adapt", "merge"}.isdisjoint(each.config)
    ]
    rows = [row for own in find_rows(by_setup(plain), list_gaps=False).values() for row in own]
    for rivals in grouped(rows, lambda row: (row.subject, row.setup.holdout, row.settings["eval.metric"])).values():
        if not _shared(rivals):  # DomainBed's search draws other settings for each seed
            rivals = [row for row in rivals if rivals[0].seeds[0] in row.seeds]
        if len(rivals) < 2 or not (shared := _shared(rivals)):
            continue
        compared = {row: [each for each in row.records if _place(each) in shared] for row in rivals}
        merits = {row: merit_of_runs(fmean(map(_validation, own)), own) for row, own in compared.items()}
        best = max(rivals, key=merits.__getitem__)
        record = best.records[0]
        words = words_without(record.provenance["overrides"], _NOT_REPEATED)
        if record.seed:
            words.append(f"seed={record.seed}")
        yield (
            f"Of {len(rivals)} settings, this one is best on source validation ({merits[best][0]:.1f}%). "
            f"To train it on all domains:\n  {command_line(['dgbench', 'train', *words, 'target=none'])}"
        )


def _shared(rows: Sequence[Row]) -> set[tuple[object, ...]]:
    return set.intersection(*({_place(record) for record in row.records} for row in rows))


def _place(record: Record) -> tuple[object, ...]:
    return record.seed, *record.targets, None, *record.sources


def _validation(record: Record) -> float:
    return record.scores[SourceValidation.name].val_metrics[record.config["eval"]["metric"]] or 0
