"""Chooses among swept values on source data. Each held-out set gets a choice of its own, since the runs for
any other one have validated on its images.
"""

import copy
import json
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from dgbench.common.text import as_names
from dgbench.reports.collect.settings import (
    CHOSEN,
    OWN_CODE,
    code_settings,
    edited_methods,
    flat,
    grouped,
    neutral_values,
)
from dgbench.reports.collect.setups import by_setup
from dgbench.reports.labels import as_settings, counted
from dgbench.runs.record import Record
from dgbench.runs.rules import Merit, SourceValidation, merit

#: Seed → score.
Scores = dict[int, float]

_HOW = {"source_val": "source validation", "source_holdout": "holding out each source in turn"}
_NOT_OF_THE_FAMILY = ("seed", "target", "holdout", "sources", "eval.oracle")


def choose(records: Sequence[Record], keys: Sequence[str], by: str) -> list[Record]:
    """The records of the best values, which now read "chosen" and say in a note what they were."""
    neutral = neutral_values(records)
    settings = {id(record): neutral[record.method] | flat(record.config) for record in records}
    versions = {id(record): setup.data_version for setup, members in by_setup(records).items() for record in members}

    def family(record: Record) -> str:
        rest = {key: v for key, v in settings[id(record)].items() if key not in (*keys, *_NOT_OF_THE_FAMILY)}
        inputs = [record.provenance["code"], record.provenance["initial_weights_hash"], versions[id(record)]]
        return json.dumps([rest, inputs], sort_keys=True)

    def trial(record: Record) -> str:
        return json.dumps({key: settings[id(record)][key] for key in keys if key in settings[id(record)]})

    edited = edited_methods(records)

    def label(record: Record) -> str:
        code = {OWN_CODE: code_settings(record).get(OWN_CODE)} if record.method in edited else {}
        return " ".join([record.method, *as_settings(code)])

    kept = []
    for members in grouped(records, family).values():
        trials, most = grouped(members, trial), max(len(record.sources) for record in members)
        outer = [record for record in members if by == "source_val" or len(record.sources) == most]
        if len(trials) == 1:
            kept += outer
            continue
        for runs in grouped(outer, lambda record: (tuple(record.sources), tuple(record.targets))).values():
            candidates = grouped(runs, trial)
            scores = {
                name: _by_validation(own) if by == "source_val" else _by_holdout(own[0], trials[name])
                for name, own in candidates.items()
                if all(record.status == "done" for record in own)
            }
            kept += _best(label(members[0]), candidates, scores, by, len(trials))
    return kept


def _by_validation(records: Sequence[Record]) -> Scores:
    metric = records[0].config["eval"]["metric"]
    return {record.seed: record.scores[SourceValidation.name].val_metrics.get(metric) or 0 for record in records}


def _by_holdout(outer: Record, same_trial: Sequence[Record]) -> Scores:
    """The mean over the sources, each scored by a run that trained on the other sources alone."""
    metric, found = outer.config["eval"]["metric"], defaultdict[int, dict[str, float]](dict)
    for record in same_trial:
        left_out = set(outer.sources) - set(record.sources)
        if record.status == "done" and set(record.sources) < set(outer.sources) and len(left_out) == 1:
            (domain,) = left_out
            if part := record.scores[SourceValidation.name].parts.get(domain):
                found[record.seed][domain] = part.metrics.get(metric) or 0
    return {seed: fmean(each.values()) for seed, each in found.items() if len(each) == len(outer.sources)}


def _best(
    label: str, candidates: dict[str, list[Record]], scores: dict[str, Scores], by: str, swept: int
) -> list[Record]:
    eligible = {name: each for name, each in sorted(scores.items()) if each}
    seeds = set.intersection(*map(set, eligible.values())) if eligible else set()
    if not seeds:
        name, records = next(iter(candidates.items()))
        error = "nothing to choose by: " + (
            f"every trial needs runs that also hold out each source, as {_inner_targets(records[0])} gives"
            if by == "source_holdout"
            else "the trials share no finished seed"
        )
        return [as_chosen(each, json.loads(name), status="failed", error=error) for each in records]

    def merit_of_trial(name: str) -> Merit:
        records = [record for record in candidates[name] if record.seed in seeds]
        return merit_of_runs(fmean(eligible[name][seed] for seed in seeds), records)

    best = max(eligible, key=merit_of_trial)
    first, values, unfit = candidates[best][0], json.loads(best), len(candidates) - len(eligible)
    trials = f"only {len(candidates)} of the {swept}" if len(candidates) < swept else str(swept)
    trials += f" trials ({unfit} without a score)" if unfit else " trials"
    note = (
        f"{label}, {'+'.join(first.targets)}: chose {' '.join(as_settings(values))} by {_HOW[by]}, "
        f"from {trials} on {counted(len(seeds), 'seed')}."
    )
    return [as_chosen(record, values, notes=[*record.notes, note]) for record in candidates[best]]


def merit_of_runs(score: float, records: Sequence[Record]) -> Merit:
    """With the mean validation loss of their selected weights, where their recipe breaks ties by that."""
    losses = [
        line.get("val_loss") or 0
        for record in records
        for line in record.history
        if line.get("step") == record.scores[SourceValidation.name].step
    ]
    by_loss = bool(losses) and all(record.config["train"].get("tie_break") == "loss" for record in records)
    return merit(score, fmean(losses), "loss") if by_loss else merit(score, None, "earliest")


def _inner_targets(record: Record) -> str:
    return shlex.quote("target=" + ",".join(as_names([*record.targets, name]) for name in record.sources))


def as_chosen(record: Record, keys: Iterable[str], **changes: Any) -> Record:
    config = copy.deepcopy(record.config)
    for key in keys:
        section, _, name = key.partition(".")
        config[section] = config[section] | {name: CHOSEN} if name else CHOSEN
    return record.model_copy(update={"config": config, **changes})
