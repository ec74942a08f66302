"""A table's caption, as a paper would word it."""

from collections.abc import Iterable, Mapping, Sequence

from dgbench.reports.collect.scores import SECONDS_PER_EPOCH, VAL_ACCURACY
from dgbench.reports.collect.setups import AVERAGE
from dgbench.reports.display_names import renamer
from dgbench.reports.frame import Cell
from dgbench.reports.labels import span
from dgbench.reports.layout.wording import ERRORS
from dgbench.reports.pretraining import pretraining_data
from dgbench.runs.record import POOLED
from dgbench.runs.rules import LEAVE_ONE_DOMAIN_OUT, TEST_DOMAIN, TRAINING_DOMAIN, Last, Oracle, SourceValidation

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
