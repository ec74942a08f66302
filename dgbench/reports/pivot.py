"""Arranges facts in rows and columns. Whatever else tells two apart splits the sheet or lengthens a label, so
nothing is ever pooled.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from dgbench.errors import listing
from dgbench.reports.cells import LOWER_IS_BETTER, SECONDS_PER_EPOCH, VAL_ACCURACY, Cell
from dgbench.reports.facts import GROUPS, Fact
from dgbench.reports.grouping import AVERAGE, Setup, differing_settings
from dgbench.reports.labels import as_settings, as_text
from dgbench.reports.sheet import Entry, Line, Sheet
from dgbench.reports.view import View
from dgbench.runs.record import POOLED

_RULES = {
    "source_val": "epoch selected on source validation",
    "last": "last epoch",
    "oracle": "epoch selected on test data, so not a fair score",
}
#: Keys that put runs in different tables, unless they are on an axis.
_OF_THE_SETUP = ("dataset", "backbone", "backbone.weights", "recipe", "budget", "holdout", "dataset.limit")
#: Scores compete among methods and settings, and not along these.
_NO_CONTEST = ("dataset", "target", "rule", "metric", "part", "severity", "seed", "holdout")
_WITHIN_A_RUN = ("target", "rule", "metric", "part", "severity")

_ABSENT = "-"
_AFTER_NUMBERS = 2**64

Position = tuple[str, ...]


def pivot(facts: Sequence[Fact], view: View) -> list[Sheet]:
    by_part = not {"part", "severity"}.isdisjoint(view.axes)
    if by_part and "target" not in view.axes and not all(fact.is_summary for fact in facts):
        view = view.model_copy(update={"rows": (*view.rows, "target")})
    spanning = [key for key in _OF_THE_SETUP if key in view.axes]
    sheets = defaultdict(list)
    for fact in facts:
        if "target" in view.axes or fact.is_summary:
            apart = [fact[key] for key in ("dataset", "holdout", "rule", "metric") if key not in view.axes]
            sheets[None if spanning else fact.table.setup, *apart].append(fact)
    return [_sheet(members, view, spanning) for members in sheets.values()]


def cell_text(cell: Cell | None) -> str:
    if cell is None:
        return "-"
    kinds = ", ".join(dict.fromkeys(problem.kind for problem in cell.problems.values()))
    if cell.mean is None:
        return kinds
    spread = "" if cell.std is None else f" ± {cell.std:.1f}"
    return f"{cell.mean:.1f}{spread}" + (f" ({len(cell.problems)} {kinds})" if kinds else "")


def describe(facts: Sequence[Fact], with_targets: bool) -> str:
    """The setups and rules behind these facts, and unless `with_targets`, what a value summarises."""
    setups = {fact.table.setup: fact for fact in facts}
    parts = []
    for setup, fact in setups.items():
        subject = f"{fact.table.subject}: " if len(setups) > 1 else ""
        target = "mean over the held-out domains" if fact["target"] == AVERAGE else f"{fact['target']} held out"
        target = "held-out domains pooled" if fact["target"] == POOLED else target
        parts.append(f"{subject}{setup}{'' if with_targets else f'; {target}'}.")
    rules = dict.fromkeys(fact["rule"] for fact in facts if fact["metric"] != SECONDS_PER_EPOCH)
    return " ".join([*parts, *(f"Rule {rule}: {_RULES[rule]}." for rule in rules)])


def _sheet(facts: list[Fact], view: View, spanning: Sequence[str]) -> Sheet:
    if not any(fact.cell for fact in facts if fact["target"] == AVERAGE) and "target" in view.axes:
        facts = [fact for fact in facts if fact["target"] != AVERAGE]
    rest = _setup_differences(facts, spanning)
    shown = {*view.axes, *(f"{key}.name" for key in view.axes if key in GROUPS)}
    names_methods = "method" not in view.axes and len({fact.row.method for fact in facts}) > 1
    grid: dict[Position, dict[Position, Fact]] = defaultdict(dict)
    for fact in _ordered(facts, view.rows):
        own = {key: value for key, value in (fact.row.varied | rest[fact.table.setup]).items() if key not in shown}
        method = [fact.row.method] * names_methods
        grid[*method, *_position(fact, view.rows), *as_settings(own)][_position(fact, view.column_keys)] = fact
    columns = list(dict.fromkeys(_position(fact, view.column_keys) for fact in _ordered(facts, view.column_keys)))
    remarks = {label: _remarks(row, view) for label, row in grid.items()}
    remarked = sorted(dict.fromkeys(name for each in remarks.values() for name in each), key=lambda n: "vs " not in n)

    lines, measured = [], []
    for label, row in grid.items():
        members = [row.get(column) for column in columns]
        measured.append([_entry(fact) for fact in members])
        tail = [*(Entry(remarks[label].get(name, "")) for name in remarked), Entry(_seeds(list(row.values())))]
        lines += [
            Line(" ".join(each for each in label if each != _ABSENT) or _ABSENT, measured[-1] + tail),
            *_published_lines(members, len(tail)),
        ]
    _mark_places(measured, [next(row[each] for row in grid.values() if each in row) for each in columns], view)

    tables = {id(fact.table): fact.table for fact in facts}.values()
    notes = list(dict.fromkeys(note for table in tables for note in table.notes))
    notes = [note for note in notes if remarked or not note.startswith(f"vs {view.baseline}:")]
    commands = list(dict.fromkeys(command for table in tables for command in table.commands))
    if spanning:
        notes += dict.fromkeys(filter(None, (_other_differences(list(row.values()), shown) for row in grid.values())))
    names = [" ".join(column) or facts[0]["metric"] for column in columns]
    heading = ", ".join(view.rows)
    if named := [key for key in view.column_keys if key not in (*_WITHIN_A_RUN[:4], "dataset")]:
        heading += f" / {', '.join(named)}"
    header = [heading, *names, *remarked, "seeds"]
    return Sheet(_title(facts), describe(facts, "target" in view.axes), header, lines, notes, commands)


def _title(facts: Sequence[Fact]) -> str:
    subjects = ", ".join(dict.fromkeys(fact.table.subject for fact in facts))
    metrics = ", ".join(dict.fromkeys(fact["metric"].replace("_", " ") for fact in facts))
    if facts[0]["metric"] == SECONDS_PER_EPOCH:
        return f"{subjects}: {metrics}"
    if {fact["metric"] for fact in facts} == {VAL_ACCURACY}:
        return f"{subjects}: validation accuracy on the sources, by the domain held out, %"
    return f"{subjects}: {metrics} on the held-out domain{'s' * (facts[0]['holdout'] > 1)}, %"


def _position(fact: Fact, keys: Sequence[str]) -> Position:
    return tuple(_ABSENT if fact[key] is None else as_text(fact[key]) for key in keys)


def _ordered(facts: Sequence[Fact], keys: Sequence[str]) -> list[Fact]:
    """Numbers and lists in their own order, and names as they first come."""
    firsts: dict[tuple[str, str], int] = {}

    def order(fact: Fact, key: str) -> tuple[float, list[str]]:
        value = fact[key]
        if value is None or isinstance(value, int | float):
            return (-float("inf") if value is None else value), []
        if isinstance(value, list):
            return len(value), list(map(str, value))
        return _AFTER_NUMBERS + firsts.setdefault((key, value), len(firsts)), []

    return sorted(facts, key=lambda fact: [order(fact, key) for key in keys])


def _setup_differences(facts: Sequence[Fact], spanning: Sequence[str]) -> dict[Setup, dict[str, Any]]:
    """What tells apart the setups that the axes do not."""
    groups: dict[Position, set[Setup]] = defaultdict(set)
    for fact in facts:
        groups[_position(fact, spanning)].add(fact.table.setup)
    return {
        setup: {
            key: value for key, value in asdict(setup).items() if any(getattr(each, key) != value for each in group)
        }
        for group in groups.values()
        for setup in group
    }


def _other_differences(line: Sequence[Fact], shown: set[str]) -> str | None:
    """A line that spans tables may join runs that differ in more than its columns and the caption say."""
    settings = differing_settings([fact.row.settings for fact in line])
    said = (*shown, "recipe", "budget", "backbone.name", "backbone.weights", "dataset.name", "dataset.path")
    keys = [key for key in dict.fromkeys(key for each in settings for key in each) if key not in said]
    differences = [f"{key} ({', '.join(dict.fromkeys(as_text(each.get(key)) for each in settings))})" for key in keys]
    return f"{line[0].row.method}: the columns also differ in {listing(differences, 12)}." if keys else None


def _entry(fact: Fact | None) -> Entry:
    cell = fact.cell if fact else None
    return Entry(cell_text(cell), cell.mean if cell else None, records=cell.records if cell else [])


def _remarks(row: dict[Position, Fact], view: View) -> dict[str, str]:
    """Only where a line is one configuration do they fit beside it."""
    if not set(view.column_keys) <= set(_WITHIN_A_RUN):
        return {}
    remarks = {}
    for fact in row.values():
        for name, text in fact.remarks.items():
            qualifiers = [fact[key] for key in ("rule", "metric") if key in view.column_keys]
            qualifiers = qualifiers if name.startswith("vs ") else [each for each in qualifiers if each != "oracle"]
            remarks[" ".join([*qualifiers, name])] = text
    return remarks


def _seeds(facts: Sequence[Fact]) -> str:
    counts = [len(fact.cell.values) for fact in facts if fact.cell] or [0]
    return str(max(counts)) if min(counts) == max(counts) else f"{min(counts)}-{max(counts)}"


def _published_lines(facts: Sequence[Fact | None], blanks: int) -> Iterator[Line]:
    values, differences = [""] * (len(facts) + blanks), [""] * (len(facts) + blanks)
    for place, fact in enumerate(facts):
        if fact and fact.printed:
            values[place] = str(fact.printed.value)
            if fact.mean is not None and not fact.printed.departures:
                differences[place] = f"{fact.mean - fact.printed.value:+.1f}"
    for label, texts in (("published", values), ("ours − published", differences)):
        if any(texts):
            yield Line(label, list(map(Entry, texts)), is_aside=True)


def _mark_places(entries: Sequence[Sequence[Entry]], examples: Sequence[Fact], view: View) -> None:
    """The best and the second of each column, or of each line if the contestants are the columns."""
    signs = [1 if fact["metric"] in LOWER_IS_BETTER else -1 for fact in examples]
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
