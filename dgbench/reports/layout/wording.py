"""What a sheet says: its title, its caption and its cells."""

from collections.abc import Sequence

from dgbench.reports.collect.scores import SECONDS_PER_EPOCH, VAL_ACCURACY
from dgbench.reports.collect.setups import AVERAGE
from dgbench.reports.frame import Cell
from dgbench.reports.layout.sheet import Entry
from dgbench.reports.statistics.comparison import CONFIDENCE, LEAST_SEEDS, stand_ins
from dgbench.runs.record import POOLED
from dgbench.runs.rules import WORDINGS, Oracle

ABSENT = "-"
ERRORS = {"deviation": "standard deviation", "domainbed": "DomainBed's standard error"}


def title(cells: Sequence[Cell]) -> str:
    subjects = ", ".join(dict.fromkeys(cell["row"].subject for cell in cells))
    metrics = list(dict.fromkeys(cell["metric"] for cell in cells))
    if metrics == [VAL_ACCURACY]:
        return f"{subjects}: validation accuracy on the sources, by the domain held out, %"
    text = f"{subjects}: {', '.join(metrics).replace('_', ' ')}"
    if metrics[0] == SECONDS_PER_EPOCH:
        return text
    return f"{text} on the held-out {'domains' if cells[0]['row'].setup.holdout > 1 else 'domain'}, %"


def caption(cells: Sequence[Cell], with_targets: bool) -> str:
    """The setups and rules behind these cells, and unless `with_targets`, what a value summarises."""
    summaries = {AVERAGE: "mean over the held-out domains", POOLED: "held-out domains pooled"}
    setups = {cell["row"].setup: cell for cell in cells}
    parts = []
    for setup, cell in setups.items():
        subject = f"{cell['row'].subject}: " if len(setups) > 1 else ""
        summary = summaries.get(cell["target"], f"{cell['target']} held out")
        parts.append(f"{subject}{setup}." if with_targets else f"{subject}{setup}; {summary}.")
    error = [f"± is {ERRORS['domainbed']}."] if cells[0]["error"] == "domainbed" else []
    rules = dict.fromkeys(cell["rule"] for cell in cells if cell["metric"] != SECONDS_PER_EPOCH)
    return " ".join([*parts, *(f"Rule {rule}: {WORDINGS[rule]}." for rule in rules), *error])


def cell_text(cell: Cell) -> str:
    kinds = ", ".join(dict.fromkeys(problem.kind for problem in cell["problems"].values()))
    if cell["mean"] is None:
        return kinds or ABSENT
    spread = "" if cell["std"] is None else f" ± {cell['std']:.1f}"
    return f"{cell['mean']:.1f}{spread}" + (f" ({len(cell['problems'])} {kinds})" if kinds else "")


def remarks(cell: Cell, column_keys: Sequence[str]) -> dict[str, Entry]:
    """The comparisons of a cell, by the heading of the column that each stands in."""
    qualifiers = [cell[key] for key in ("rule", "metric") if key in column_keys]
    found = {}
    if cell.get("baseline"):
        if cell.get("q") is not None:
            verdict = f"[{cell['ci_low']:+.1f}, {cell['ci_high']:+.1f}] q={cell['q']:.2g}"
        else:
            verdict = "(too few seeds to tell)" if cell["pairs"] < LEAST_SEEDS else "(the same for every seed)"
        difference, is_clear = f"{cell['difference']:+.1f}", cell.get("q") is not None and cell["q"] < 1 - CONFIDENCE
        heading = " ".join([*qualifiers, f"vs {cell['baseline']}"])
        found[heading] = Entry(f"{difference} {verdict}", brief=difference + ("*" if is_clear else ""))
    if cell.get("gain_from_test_data") is not None:
        heading = " ".join([*(each for each in qualifiers if each != Oracle.name), "gain from test data"])
        gain = f"{cell['gain_from_test_data']:+.1f}"
        found[heading] = Entry(f"{gain} (see the notes)" if stand_ins(cell["row"]) else gain, brief=gain)
    return found
