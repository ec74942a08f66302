"""Chooses among runs: among swept values, among the draws of DomainBed's search, and the winner of a comparison.

Each held-out set gets a choice of its own, since the runs for any other one have validated on its images.
"""

import copy
import json
import math
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from dgbench.common.errors import UserError
from dgbench.common.text import as_names, command_line, words_without
from dgbench.reports.records import (
    CHOSEN,
    OWN_CODE,
    as_settings,
    code_settings,
    counted,
    edited_methods,
    flat,
    grouped,
    headline,
    lower_is_better,
    neutral_values,
    unit_of,
)
from dgbench.reports.rows import DOMAINBED_SPLIT, Row, by_setup, find_rows
from dgbench.runs.record import Epoch, Metrics, Record, Score
from dgbench.runs.selection_rules import (
    LEAVE_ONE_DOMAIN_OUT,
    TEST_DOMAIN,
    TRAINING_DOMAIN,
    Last,
    Merit,
    SourceValidation,
    merit,
)

#: Seed → score.
Scores = dict[int, float]

_HOW = {"source_val": "source validation", "source_holdout": "holding out each source in turn"}
_HELD_OUT = ("target", "holdout", "sources", "eval.oracle")
_LACKS = {
    TRAINING_DOMAIN: "none of its draws has finished",
    LEAVE_ONE_DOMAIN_OUT: "this rule needs the runs that also hold out each source: holdout=1,2 eval.oracle=true",
    TEST_DOMAIN: "none of its draws has finished with a score on the target's out split",
}


class Candidate(NamedTuple):
    #: What the rule maximises.
    merit: float
    score: Score


def as_chosen(record: Record, keys: Iterable[str], **changes: Any) -> Record:
    config = copy.deepcopy(record.config)
    for key in keys:
        section, _, name = key.partition(".")
        config[section] = config[section] | {name: CHOSEN} if name else CHOSEN
    return record.model_copy(update={"config": config, **changes})


def _families(records: Sequence[Record], varying: Callable[[Record], Iterable[str]]) -> list[list[Record]]:
    """The runs that differ only in what they hold out, and in the keys that `varying` names."""
    neutral = neutral_values(records)
    versions = {id(record): setup.data_version for setup, members in by_setup(records).items() for record in members}

    def family(record: Record) -> str:
        ignored = {*_HELD_OUT, *varying(record)}
        rest = {key: v for key, v in (neutral[record.method] | flat(record.config)).items() if key not in ignored}
        inputs = [record.provenance["code"], record.provenance["initial_weights_hash"], versions[id(record)]]
        return json.dumps([rest, inputs], sort_keys=True)

    return list(grouped(records, family).values())


def choose(records: Sequence[Record], keys: Sequence[str], by: str) -> list[Record]:
    """The records of the best values, which now read "chosen" and say in a note what they were."""
    neutral, edited = neutral_values(records), edited_methods(records)

    def trial(record: Record) -> str:
        settings = neutral[record.method] | flat(record.config)
        return json.dumps({key: settings[key] for key in keys if key in settings})

    kept = []
    for members in _families(records, lambda _: ["seed", *keys]):
        trials, most = grouped(members, trial), max(len(record.sources) for record in members)
        outer = [record for record in members if by == "source_val" or len(record.sources) == most]
        if len(trials) == 1:
            kept += outer
            continue
        method = members[0].method
        code = {OWN_CODE: code_settings(members[0]).get(OWN_CODE)} if method in edited else {}
        for runs in grouped(outer, lambda record: (tuple(record.sources), tuple(record.targets))).values():
            candidates = grouped(runs, trial)
            scores = {
                name: _by_validation(own) if by == "source_val" else _by_holdout(own[0], trials[name])
                for name, own in candidates.items()
                if all(record.status == "done" for record in own)
            }
            kept += _best(" ".join([method, *as_settings(code)]), candidates, scores, by, len(trials))
    return kept


def _by_validation(records: Sequence[Record]) -> Scores:
    return {record.seed: _validation(record) for record in records}


def _validation(record: Record) -> float:
    return _selecting_score(record.scores[SourceValidation.name].val_metrics, record)


def _selecting_score(metrics: Metrics, record: Record) -> float:
    """An undefined one counts as the worst."""
    metric = record.config["eval"]["metric"]
    worst = math.inf if lower_is_better(metric, record) else 0
    return worst if (value := metrics.get(metric)) is None else value


def _by_holdout(outer: Record, same_trial: Sequence[Record]) -> Scores:
    """The mean over the sources, each scored by a run that trained on the other sources alone."""
    found: dict[int, dict[str, float]] = defaultdict(dict)
    for record in same_trial:
        left_out = set(outer.sources) - set(record.sources)
        if record.status == "done" and set(record.sources) < set(outer.sources) and len(left_out) == 1:
            (domain,) = left_out
            if part := record.scores[SourceValidation.name].parts.get(domain):
                found[record.seed][domain] = _selecting_score(part.metrics, record)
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
        return _merit_of_runs(fmean(eligible[name][seed] for seed in seeds), records)

    best = max(eligible, key=merit_of_trial)
    first, values, unfit = candidates[best][0], json.loads(best), len(candidates) - len(eligible)
    trials = f"only {len(candidates)} of the {swept}" if len(candidates) < swept else str(swept)
    trials += f" trials ({unfit} without a score)" if unfit else " trials"
    note = (
        f"{label}, {'+'.join(first.targets)}: chose {' '.join(as_settings(values))} by {_HOW[by]}, "
        f"from {trials} on {counted(len(seeds), 'seed')}."
    )
    return [as_chosen(record, values, notes=[*record.notes, note]) for record in candidates[best]]


def _merit_of_runs(score: float, records: Sequence[Record]) -> Merit:
    """With the mean validation loss of their selected weights, where their recipe breaks ties by that."""
    losses = [
        line.get("val_loss") or 0
        for record in records
        for line in record.history
        if line.get("step") == record.scores[SourceValidation.name].step
    ]
    by_loss = bool(losses) and all(record.config["train"].get("tie_break") == "loss" for record in records)
    is_error = lower_is_better(records[0].config["eval"]["metric"], records[0])
    return merit(score, fmean(losses), "loss", is_error) if by_loss else merit(score, None, "earliest", is_error)


def _inner_targets(record: Record) -> str:
    return shlex.quote("target=" + ",".join(as_names([*record.targets, name]) for name in record.sources))


def select_draws(records: Sequence[Record], rule: str, choose: Sequence[str] = ()) -> list[Record]:
    """One draw and one checkpoint for every method, target and seed, by one of DomainBed's rules.

    What was searched now reads "chosen". Runs that differ in a key of `choose` compete, as draws do.
    """
    records = [record for record in records if record.provenance["split"] == DOMAINBED_SPLIT]
    if not any(len(record.targets) == 1 for record in records):
        raise UserError(
            f"rule={rule} is for runs of recipe=domainbed that hold one domain out, and there are none. "
            f"Train some, or set another rule."
        )
    chosen = []
    for members in _families(records, lambda record: ["draw", *_drawn_keys(record), *choose]):
        single = [record for record in members if len(record.targets) == 1]
        for draws in grouped(single, lambda record: (*record.targets, *record.sources)).values():
            chosen.append(_best_draw(draws, members, rule, choose))
    return chosen


def _drawn_keys(record: Record) -> list[str]:
    """A key that the command set is no longer drawn, and so tells rows apart."""
    return [key for key in record.provenance.get("searched", []) if key not in record.provenance["given"]]


def _best_draw(draws: Sequence[Record], family: Sequence[Record], rule: str, choose: Sequence[str]) -> Record:
    def values(record: Record) -> str:
        return json.dumps([flat(record.config).get(key) for key in choose]) if choose else ""

    alike = grouped(family, values)
    finished = [record for record in draws if record.status == "done"]
    candidates = [(found, record) for record in finished if (found := _candidate(rule, record, alike[values(record)]))]
    keys = ["draw", *_drawn_keys(draws[0]), *(key for key in choose if any(key in flat(each.config) for each in draws))]
    if not candidates:
        return as_chosen(draws[0], keys, status="failed", error=_LACKS[rule])
    best, record = max(candidates, key=lambda each: (each[0].merit, _draw(each[1])))  # a tie goes to the highest draw
    count = len({(_draw(record), values(record)) for _, record in candidates})
    return as_chosen(record, keys, scores={rule: best.score}, provenance=record.provenance | {"draws": count})


def _candidate(rule: str, record: Record, family: Sequence[Record]) -> Candidate | None:
    if rule == LEAVE_ONE_DOMAIN_OUT:
        return _by_leaving_one_out(record, family)
    if rule == TRAINING_DOMAIN:
        score = record.scores[SourceValidation.name]
        value = score.val_metrics.get(headline(record))
    else:
        score, value = record.scores[Last.name], record.target_out_accuracy
    return None if value is None else Candidate(_signed(value, record), score)


def _signed(value: float, record: Record) -> float:
    return -value if lower_is_better(headline(record), record) else value


def _by_leaving_one_out(record: Record, family: Sequence[Record]) -> Candidate | None:
    """Each source is scored by the run of the same draw that holds it out as well, at the same step."""
    if "adapt" in record.config:
        raise UserError("leave_one_domain_out reads scores from training, which are not adapted. Add adapt=none.")
    metric = headline(record)
    curves: dict[str, dict[object, float]] = {}
    for other in family:
        left_out = set(other.targets) - set(record.targets)
        is_inner = len(other.targets) == 2 and len(left_out) == 1 and left_out < set(record.sources)
        if is_inner and _draw(other) == _draw(record):
            (source,) = left_out
            scored = ((line["step"], line.get(f"target_{metric}/{source}")) for line in other.history)
            curves.setdefault(source, {}).update({step: value for step, value in scored if value is not None})
    candidates = [
        Candidate(_signed(fmean(curves[name][line["step"]] for name in record.sources), record), score_at(line, metric))
        for line in record.history
        if f"target_{metric}" in line and all(line["step"] in curves.get(source, ()) for source in record.sources)
    ]
    return max(candidates, key=lambda candidate: candidate.merit, default=None)  # a tie goes to the earliest


def score_at(line: Epoch, metric: str) -> Score:
    """From the history alone, which has only this metric."""
    metrics, val_metrics = {metric: line[f"target_{metric}"]}, {metric: line[f"val_{metric}"] or 0}
    return Score(
        epoch=int(line["epoch"] or 0),
        step=int(line["step"] or 0),
        accuracy=metrics.get("accuracy"),
        val_accuracy=val_metrics.get("accuracy"),
        metrics=metrics,
        val_metrics=val_metrics,
        parts={},
    )


def _draw(record: Record) -> int:
    return record.config.get("draw", 0)


def final_commands(records: Sequence[Record]) -> Iterator[str]:
    """One for each dataset. Source validation chooses, over the held-out sets and seeds that all rows have."""
    plain = [
        each
        for each in records
        if each.status == "done" and each.targets and {"adapt", "merge"}.isdisjoint(each.config)
    ]
    rows = [row for own in find_rows(by_setup(plain), list_gaps=False).values() for row in own]
    for rivals in grouped(rows, lambda row: (row.subject, row.settings["eval.metric"])).values():
        fewest = min(row.setup.holdout for row in rivals)  # those runs are the most like one on all domains
        rivals = [row for row in rivals if row.setup.holdout == fewest]
        if not _shared(rivals):  # DomainBed's search draws other settings for each seed
            rivals = [row for row in rivals if rivals[0].seeds[0] in row.seeds]
        if len(rivals) < 2 or not (shared := _shared(rivals)):
            continue
        compared = {row: [each for each in row.records if _place(each) in shared] for row in rivals}
        scores = {row: fmean(map(_validation, own)) for row, own in compared.items()}
        merits = {row: _merit_of_runs(scores[row], own) for row, own in compared.items()}
        best = max(rivals, key=merits.__getitem__)
        record = best.records[0]
        words = words_without(record.provenance["overrides"], (*_HELD_OUT, "seed", "rerun", "adapt"))
        if record.seed:
            words.append(f"seed={record.seed}")
        score = f"{scores[best]:.1f}%" if unit_of(best.settings["eval.metric"], record) else f"{scores[best]:.4g}"
        yield (
            f"Of {len(rivals)} settings on {best.subject}, {best.label} is best on source validation ({score}), "
            "though it need not be on a new domain. "
            f"To train it on all domains:\n  {command_line(['dgbench', 'train', *words, 'target=none'])}"
        )


def _shared(rows: Sequence[Row]) -> set[tuple[object, ...]]:
    return set.intersection(*({_place(record) for record in row.records} for row in rows))


def _place(record: Record) -> tuple[object, ...]:
    return record.seed, *record.targets, None, *record.sources
