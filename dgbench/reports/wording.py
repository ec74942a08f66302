"""What a sheet says: its title, its caption and its cells."""

from collections.abc import Iterable, Mapping, Sequence

from dgbench.reports.cells import SECONDS_PER_EPOCH, VAL_ACCURACY, Cell
from dgbench.reports.comparison import CONFIDENCE, LEAST_SEEDS, stand_ins
from dgbench.reports.names import pretraining_data, renamer
from dgbench.reports.records import span
from dgbench.reports.rows import AVERAGE
from dgbench.reports.sheet import Entry
from dgbench.runs.record import POOLED
from dgbench.runs.rules import (
    LEAVE_ONE_DOMAIN_OUT,
    TEST_DOMAIN,
    TRAINING_DOMAIN,
    WORDINGS,
    Last,
    Oracle,
    SourceValidation,
)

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


_METRICS = {
    **{VAL_ACCURACY: "validation accuracy on the sources", "macro_f1": "macro F1", "auroc": "AUROC"},
    **{"R1": "rank 1", "R5": "rank 5", "R10": "rank 10"},
}
_RULES = {
    SourceValidation.name: "the checkpoint that is best on source validation",
    Last.name: "the last checkpoint",
    Oracle.name: "the checkpoint that is best on the test data, which is not a fair score",
    TRAINING_DOMAIN: "the settings and the checkpoint that DomainBed's training-domain validation selects",
    LEAVE_ONE_DOMAIN_OUT: "the settings and the checkpoint that DomainBed's leave-one-domain-out validation selects",
    TEST_DOMAIN: "the last checkpoint of the settings that are best on test data, which is not a fair score",
}


def sentences(cells: Sequence[Cell], by_target: bool, names: Mapping[str, str]) -> str:
    """`by_target` says whether the held-out domains are on an axis."""
    parts = [_what(cells, by_target, names), _seeds(cells), _selection(cells)]
    if any(cell["row"].setup.adapted for cell in cells):
        parts.append("Test-time adaptation uses the held-out images, without their labels.")
    return " ".join(filter(None, parts))


def _what(cells: Sequence[Cell], by_target: bool, names: Mapping[str, str]) -> str:
    rename, first = renamer(names), cells[0]
    metrics = _and(_METRICS.get(cell["metric"], cell["metric"].replace("_", " ")) for cell in cells)
    unit = "" if first["metric"] == SECONDS_PER_EPOCH else " (%)"
    datasets = _and(rename(cell["row"].subject.removeprefix("folder ")) for cell in cells)
    if by_target:
        held_out = "each domain held out in turn" if first["row"].setup.holdout == 1 else "several domains held out"
    else:
        summaries = {AVERAGE: "each domain held out in turn, and averaged", POOLED: "the held-out domains pooled"}
        held_out = _and(summaries.get(cell["target"], f"{rename(cell['target'])} held out") for cell in cells)
    networks = _and(_network(cell, names) for cell in cells)
    opening = metrics if metrics.startswith("mAP") else metrics[0].upper() + metrics[1:]
    return f"{opening}{unit} on {datasets} with {held_out}, using {networks}."


def _network(cell: Cell, names: Mapping[str, str]) -> str:
    setup = cell["row"].setup
    data = pretraining_data(setup.weights)
    start = (
        "trained from scratch"
        if setup.weights == "none"
        else f"pretrained on {data}"
        if data
        else "with pretrained weights"
    )
    return f"{names.get(setup.backbone, setup.backbone)} {start}"


def _seeds(cells: Sequence[Cell]) -> str:
    seeds = span([cell["n"] for cell in cells if cell["n"]] or [0])
    return {"0": "", "1": "Each value is from one seed."}.get(
        seeds, f"Each value is the mean ± {ERRORS[cells[0]['error']]} over {seeds} seeds."
    )


def _selection(cells: Sequence[Cell]) -> str:
    rules = list(dict.fromkeys(cell["rule"] for cell in cells if cell["metric"] != SECONDS_PER_EPOCH))
    if len(rules) == 1:
        return f"We score {_RULES[rules[0]]}."
    return " ".join(f"The rule {rule} scores {_RULES[rule]}." for rule in rules)


def _and(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last
