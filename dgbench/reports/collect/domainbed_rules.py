"""DomainBed's three selection rules. Each picks one draw and one checkpoint for every method, target and trial."""

import json
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from dgbench.common.errors import UserError
from dgbench.reports.collect.choice import as_chosen
from dgbench.reports.collect.settings import flat, grouped, neutral_values
from dgbench.reports.collect.setups import DOMAINBED_SPLIT, by_setup
from dgbench.runs.record import Epoch, Record, Score
from dgbench.runs.rules import LEAVE_ONE_DOMAIN_OUT, TEST_DOMAIN, TRAINING_DOMAIN, Last, SourceValidation

_NOT_OF_THE_FAMILY = ("draw", "target", "holdout", "sources", "eval.oracle")
_LACKS = {
    TRAINING_DOMAIN: "none of its draws has finished",
    LEAVE_ONE_DOMAIN_OUT: "this rule needs the runs that also hold out each source: holdout=1,2 eval.oracle=true",
    TEST_DOMAIN: "none of its draws has finished with a score on the target's out split",
}


class Candidate(NamedTuple):
    #: What the rule maximises.
    merit: float
    score: Score


def select(records: Sequence[Record], rule: str, choose: Sequence[str] = ()) -> list[Record]:
    """The chosen runs, each with its score under `rule`. What was searched now reads "chosen".

    Runs that differ in a key of `choose` compete, as those of different draws do.
    """
    records = [record for record in records if record.provenance["split"] == DOMAINBED_SPLIT]
    if not any(len(record.targets) == 1 for record in records):
        raise UserError(
            f"rule={rule} is for runs of recipe=domainbed that hold one domain out, and there are none. "
            f"Train some, or set another rule."
        )
    chosen = []
    for members in _families(records, choose):
        single = [record for record in members if len(record.targets) == 1]
        for draws in grouped(single, lambda record: (*record.targets, *record.sources)).values():
            chosen.append(_best(draws, members, rule, choose))
    return chosen


def _families(records: Sequence[Record], choose: Sequence[str]) -> list[list[Record]]:
    """The runs of one method and trial that differ only in their draw and in what they hold out."""
    neutral = neutral_values(records)
    versions = {id(record): setup.data_version for setup, members in by_setup(records).items() for record in members}

    def family(record: Record) -> str:
        varying = (*_NOT_OF_THE_FAMILY, *_drawn_keys(record), *choose)
        rest = {key: v for key, v in (neutral[record.method] | flat(record.config)).items() if key not in varying}
        inputs = [record.provenance["code"], record.provenance["initial_weights_hash"], versions[id(record)]]
        return json.dumps([rest, inputs], sort_keys=True)

    return list(grouped(records, family).values())


def _drawn_keys(record: Record) -> list[str]:
    """A key that the command set is no longer drawn, and so tells rows apart."""
    given = {word.lstrip("+").partition("=")[0] for word in record.provenance["overrides"]}
    return [key for key in record.provenance.get("searched", []) if key not in given]


def _best(draws: Sequence[Record], family: Sequence[Record], rule: str, choose: Sequence[str]) -> Record:
    def values(record: Record) -> str:
        return json.dumps([flat(record.config).get(key) for key in choose]) if choose else ""

    alike = grouped(family, values)
    finished = [record for record in draws if record.status == "done"]
    candidates = [(found, record) for record in finished if (found := _RULES[rule](record, alike[values(record)]))]
    keys = ["draw", *_drawn_keys(draws[0]), *(key for key in choose if any(key in flat(each.config) for each in draws))]
    if not candidates:
        return as_chosen(draws[0], keys, status="failed", error=_LACKS[rule])
    best, record = max(candidates, key=lambda each: (each[0].merit, _draw(each[1])))  # a tie goes to the highest draw
    count = len({(_draw(record), values(record)) for _, record in candidates})
    return as_chosen(record, keys, scores={rule: best.score}, provenance=record.provenance | {"draws": count})


def _by_training_domains(record: Record, family: Sequence[Record]) -> Candidate | None:
    score = record.scores[SourceValidation.name]
    return Candidate(score.val_accuracy, score)


def _by_test_domain(record: Record, family: Sequence[Record]) -> Candidate | None:
    merit = record.target_out_accuracy
    return None if merit is None else Candidate(merit, record.scores[Last.name])


def _by_leaving_one_out(record: Record, family: Sequence[Record]) -> Candidate | None:
    """Each source is scored by the run of the same draw that holds it out as well, at the same step."""
    if "adapt" in record.config:
        raise UserError("leave_one_domain_out reads scores from training, which are not adapted. Add adapt=none.")
    curves: dict[str, dict[object, float]] = {}
    for other in family:
        left_out = set(other.targets) - set(record.targets)
        is_inner = len(other.targets) == 2 and len(left_out) == 1 and left_out < set(record.sources)
        if is_inner and _draw(other) == _draw(record):
            (source,) = left_out
            scored = ((line["step"], line.get(f"target_accuracy/{source}")) for line in other.history)
            curves.setdefault(source, {}).update({step: value for step, value in scored if value is not None})
    candidates = [
        Candidate(fmean(curves[source][line["step"]] for source in record.sources), score_at(line))
        for line in record.history
        if "target_accuracy" in line and all(line["step"] in curves.get(source, ()) for source in record.sources)
    ]
    return max(candidates, key=lambda candidate: candidate.merit, default=None)  # a tie goes to the earliest


def score_at(line: Epoch) -> Score:
    """From the history alone, which has no other metric than accuracy."""
    accuracy, validation = line["target_accuracy"], line["val_accuracy"] or 0
    return Score(
        epoch=int(line["epoch"] or 0),
        step=int(line["step"] or 0),
        accuracy=accuracy,
        val_accuracy=validation,
        metrics={"accuracy": accuracy},
        val_metrics={"accuracy": validation},
        parts={},
    )


def _draw(record: Record) -> int:
    return record.config.get("draw", 0)


_RULES: dict[str, Callable[[Record, Sequence[Record]], Candidate | None]] = {
    TRAINING_DOMAIN: _by_training_domains,
    LEAVE_ONE_DOMAIN_OUT: _by_leaving_one_out,
    TEST_DOMAIN: _by_test_domain,
}
