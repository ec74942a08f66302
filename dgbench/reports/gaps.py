"""What a row of a table lacks, and the command that fills it."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from dgbench.errors import listing
from dgbench.reports.cells import DUPLICATED, Cell
from dgbench.reports.grouping import CHOSEN, RowGroup, Setup
from dgbench.reports.labels import as_text

#: Hydra's quotes around a path, which dgbench adds itself.
_NEEDLESS_QUOTES = re.compile(r"^(\w+_(?:dir|root)=|dataset\.path=)'([\w./-]+)'$")

Targets = tuple[str, ...]


@dataclass(frozen=True)
class Gaps:
    #: Why runs have no score, and which have no record.
    problems: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    #: The held-out sets and seeds that training would fill.
    to_run: list[tuple[Targets, int]] = field(default_factory=list)

    def notes(self, label: str) -> Iterator[str]:
        yield from (f"{label}, {problem}." for problem in self.problems)
        if self.absent:
            yield f"{label}: no readable record for {listing(self.absent)}."


def find_gaps(cells: Mapping[Targets, Cell], columns: Sequence[Targets], group: RowGroup, setup: Setup) -> Gaps:
    seeds = sorted({record.seed for record in group.records})
    gaps = Gaps()
    for targets in columns:
        cell, column = cells.get(targets, Cell()), setup.column_name(targets)
        for seed in seeds:
            if problem := cell.problems.get(seed):
                gaps.problems.append(f"{column}, seed {seed}: {problem.reason}")
                if problem.kind not in ("diverged", "undefined", DUPLICATED):
                    gaps.to_run.append((targets, seed))
            elif seed not in cell.values:
                gaps.absent.append(f"{column} seed {seed}" if len(seeds) > 1 else column)
                gaps.to_run.append((targets, seed))
    return gaps


def fill_command(label: str, group: RowGroup, to_run: Sequence[tuple[Targets, int]], rule: str) -> str:
    """A sweep over the gaps' targets and seeds. Runs that it repeats are skipped."""
    if CHOSEN in group.settings.values():
        # Another held-out set's choice has validated on this one's images.
        return f"To fill the row {label}, repeat its whole sweep for the missing held-out sets and seeds."
    record = group.records[0]
    targets = dict.fromkeys(
        "all" if list(each) == record.domains else as_text(each if len(each) > 1 else each[0]) for each, _ in to_run
    )
    seeds = dict.fromkeys(str(seed) for _, seed in to_run)
    replaced = ("target=", "holdout=", "seed=", "rerun=", "eval.oracle=")
    kept = [each for each in record.provenance.get("overrides", []) if not each.startswith(replaced)]
    kept = [_NEEDLESS_QUOTES.sub(r"\1\2", each) for each in kept]
    sweep = ["-m"] if len(targets) * len(seeds) > 1 else []
    oracle = ["eval.oracle=true"] if rule == "oracle" or record.config["eval"]["oracle"] else []
    command = ["dgbench", "train", *sweep, *kept, *oracle, f"target={','.join(targets)}", f"seed={','.join(seeds)}"]
    return f"To fill the row {label}: {shlex.join(command)}"
