"""What a sheet says of its cells: its title and caption, and the same as a paper would word them."""

from collections.abc import Callable, Iterable, Mapping

import pandas as pd

from dgbench.reports.costs import COSTS
from dgbench.reports.names import METRIC_NAMES, pretraining_data, renamer
from dgbench.reports.records import VAL_ACCURACY, as_settings, span, unit_of
from dgbench.reports.rows import AVERAGE, Setup
from dgbench.runs.record import POOLED
from dgbench.runs.selection_rules import (
    LEAVE_ONE_DOMAIN_OUT,
    TEST_DOMAIN,
    TRAINING_DOMAIN,
    WORDINGS,
    Last,
    Oracle,
    SourceValidation,
)

_ERRORS = {"deviation": "standard deviation", "domainbed": "DomainBed's standard error"}
_METRICS = {
    **{VAL_ACCURACY: "validation accuracy on the sources", "macro_f1": "macro F1", "pearson_r": "Pearson's r"},
    **METRIC_NAMES,
    **{name: cost.wording for name, cost in COSTS.items()},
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


def metric_name(metric: str) -> str:
    kind, _, label = metric.partition("/")
    return _METRICS.get(kind, kind.replace("_", " ")) + (f" of {label}" if label else "")


def unit(cells: pd.DataFrame, form: str = ", {}") -> str:
    """That of their first metric in this form, or nothing if it has none."""
    name = unit_of(cells.metric.iloc[0], cells.row.iloc[0].records[0])
    return name and form.format(name)


def title(cells: pd.DataFrame, is_an_ablation: bool = False) -> str:
    subjects, metrics = ", ".join(cells.subject.unique()), list(cells.metric.unique())
    if metrics == [VAL_ACCURACY]:
        return f"{subjects}: validation accuracy on the sources, by the domain held out, %"
    measures = ", ".join(metrics).replace("_", " ")
    if COSTS.keys() & set(metrics):
        return f"{subjects}: {'costs' if metrics[1:] else measures}"
    if is_an_ablation:
        return f"{subjects}: ablation, by {measures}{unit(cells)}"
    held_out = "domains" if cells.setup.iloc[0].holdout > 1 else "domain"
    return f"{subjects}: {measures} on the held-out {held_out}{unit(cells)}"


def caption(cells: pd.DataFrame, by_target: bool) -> str:
    """The setups and rules behind these cells; and unless the held-out domains are on an axis, what a value is of."""
    summaries = {AVERAGE: "mean over the held-out domains", POOLED: "held-out domains pooled"}
    setups, parts = cells.groupby("setup", sort=False)[["subject", "target"]].last(), []
    for setup, subject, target in setups.itertuples():
        text = f"{subject}: {setup}" if len(setups) > 1 else str(setup)
        if changes := _shared_changes(cells[cells.setup == setup]):
            text += f", changed by {' '.join(changes)}"
        parts.append(f"{text}." if by_target else f"{text}; {summaries.get(target, f'{target} held out')}.")
    parts += [f"Rule {rule}: {WORDINGS[rule]}." for rule in _rules_of(cells)]
    if cells.error.iloc[0] == "domainbed":
        parts.append(f"± is {_ERRORS['domainbed']}.")
    return " ".join(parts)


def _shared_changes(cells: pd.DataFrame) -> list[str]:
    """What the commands of all these runs set otherwise than their recipe, as when they cut it short."""
    rows = cells.row.unique()
    changed = [
        {key: row.settings.get(key) for key in row.records[0].provenance.get("changed", ()) if key.startswith("train.")}
        for row in rows
    ]
    return as_settings({key: v for key, v in changed[0].items() if all(each.get(key) == v for each in changed)})


def sentences(cells: pd.DataFrame, by_target: bool, names: Mapping[str, str]) -> str:
    parts, seeds, rules = [_what(cells, by_target, names)], span(cells.n[cells.n > 0]), _rules_of(cells)
    if seeds == "1":
        parts.append("Each value is from one seed.")
    elif seeds != "0":
        parts.append(f"Each value is the mean ± {_ERRORS[cells.error.iloc[0]]} over {seeds} seeds.")
    if cells.lower_is_better.all() and not cells.metric.isin(COSTS).all():
        parts.append("Lower is better.")
    parts += [f"The rule {rule} scores {_RULES[rule]}." if rules[1:] else f"We score {_RULES[rule]}." for rule in rules]
    if any(setup.teacher for setup in cells.setup):
        parts.append("Distillation from CLIP brings in web data at second hand.")
    if any(setup.adapted for setup in cells.setup):
        parts.append("Test-time adaptation uses the held-out images, without their labels.")
    return " ".join(parts)


def _rules_of(cells: pd.DataFrame) -> list[str]:
    return list(cells.rule[~cells.metric.isin(COSTS)].unique())


def _what(cells: pd.DataFrame, by_target: bool, names: Mapping[str, str]) -> str:
    rename = renamer(names)
    metrics = _and(
        metric_name(name) + unit(own, " ({})") for name, own in cells.groupby(cells.metric.map(str), sort=False)
    )
    datasets = _and(rename(subject.removeprefix("folder ")) for subject in cells.subject.unique())
    held_out = _held_out(cells, rename) + (", and averaged" if not by_target and AVERAGE in set(cells.target) else "")
    networks = _and(f"{names.get(setup.backbone, setup.backbone)} {_start(setup)}" for setup in cells.setup.unique())
    opening = metrics if metrics.startswith("mAP") else metrics[0].upper() + metrics[1:]
    return f"{opening} on {datasets} with {held_out}, using {networks}."


def _held_out(cells: pd.DataFrame, rename: Callable[[str], str]) -> str:
    """Of the runs that have a score, or else of all."""
    scored = cells[cells.n > 0] if cells.n.any() else cells
    runs = [run for own in scored.records for run in own]
    if runs and all(len(run.sources) == 1 == len(run.targets) < len(run.domains) - 1 for run in runs):
        sources = list(dict.fromkeys(rename(run.sources[0]) for run in runs))
        return f"{sources[0] if len(sources) == 1 else 'one domain at a time'} as the only source"
    phrases = []
    for _, own in scored.groupby("setup", sort=False):
        setup = own.setup.iloc[0]
        sets = setup.in_order({tuple(run.targets) for records in own.records for run in records})
        names, domains = [rename("+".join(each)) for each in sets], len(setup.domains)
        if not sets or len(sets[0]) > 1:
            phrases.append(
                f"{_and(map(rename, sets[0]))} held out together"
                if len(sets) == 1 and len(sets[0]) < 5
                else "several domains held out together"
            )
        elif len(sets) == domains > 1:
            phrases.append("each domain held out in turn")
        else:
            phrases.append(f"{_and(names)} held out" + " in turn" * (len(sets) > 1))
    return _and(phrases)


def _start(setup: Setup) -> str:
    if setup.weights == "none":
        return "trained from scratch"
    data = pretraining_data(setup.weights)
    return f"pretrained on {data}" if data else "with pretrained weights"


def _and(words: Iterable[str]) -> str:
    *others, last = dict.fromkeys(words)
    return f"{', '.join(others)} and {last}" if others else last
