"""Selection rules: which of a training's evaluations is the one that counts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

from dgbench.common.settings import Settings

#: One line of a run's history.
Line = Mapping[str, int | float | None]
Merit = tuple[float, float]


def merit(score: float | None, loss: float | None, tie_break: str, lower_is_better: bool = False) -> Merit:
    """What every choice on validation takes the highest of. An undefined score is the worst."""
    score = (-math.inf if score is None else -score) if lower_is_better else score or 0
    if tie_break == "loss":  # rounded, since equal means over classes or domains can differ in their last bit
        return float(f"{score:.11g}"), -(loss or 0)
    return score, 0


def merit_under(settings: Settings, score: float | None, loss: float | None) -> Merit:
    """`score` is of the metric that these settings select by."""
    return merit(score, loss, settings.train.tie_break, settings.lower_is_better)


class Rule(ABC):
    name: str
    #: How a table describes it.
    wording: str
    uses_test_data = False

    @abstractmethod
    def merit(self, line: Line, settings: Settings) -> Merit:
        """It selects the first line of the history that has the highest."""


class SourceValidation(Rule):
    name = "source_val"
    wording = "epoch selected on source validation"

    def merit(self, line: Line, settings: Settings) -> Merit:
        return merit_under(settings, line[f"val_{settings.eval.metric}"], line.get("val_loss"))


class Last(Rule):
    name = "last"
    wording = "last epoch"

    def merit(self, line: Line, settings: Settings) -> Merit:
        return line["step"] or 0, 0


class Oracle(Rule):
    name = "oracle"
    wording = "epoch selected on test data, so not a fair score"
    uses_test_data = True

    def merit(self, line: Line, settings: Settings) -> Merit:
        return merit(line[f"target_{settings.eval.metric}"], None, "earliest", settings.lower_is_better)


RULES: dict[str, Rule] = {rule.name: rule for rule in (SourceValidation(), Last(), Oracle())}
#: The rules that never see the held-out domain. A run keeps the weights that these select.
FAIR_RULES = tuple(name for name, rule in RULES.items() if not rule.uses_test_data)


#: DomainBed's rules choose among the runs of a random search too, so a report applies them, and no training.
TRAINING_DOMAIN, LEAVE_ONE_DOMAIN_OUT, TEST_DOMAIN = "training_domain", "leave_one_domain_out", "test_domain"
DOMAINBED_RULES = {
    TRAINING_DOMAIN: "settings and checkpoint selected by DomainBed's training-domain validation",
    LEAVE_ONE_DOMAIN_OUT: "settings and checkpoint selected by DomainBed's leave-one-domain-out validation",
    TEST_DOMAIN: "the last checkpoint, with settings selected on test data (DomainBed's oracle), so not a fair score",
}
#: How a table describes each rule.
WORDINGS = {name: rule.wording for name, rule in RULES.items()} | DOMAINBED_RULES
