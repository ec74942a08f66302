"""Selection rules: which of a training's evaluations is the one that counts."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

#: One line of a run's history.
Line = Mapping[str, int | float | None]
Merit = tuple[float, float]


def merit(score: float | None, loss: float | None, tie_break: str) -> Merit:
    """What every choice on validation takes the highest of. An undefined score counts as zero."""
    if tie_break == "loss":  # rounded, since equal means over classes or domains can differ in their last bit
        return round(score or 0, 9), -(loss or 0)
    return score or 0, 0


class Rule(ABC):
    name: str
    #: How a table describes it.
    wording: str
    uses_test_data = False

    def needs(self, oracle: bool) -> bool:
        """Whether a run with this value of `eval.oracle` needs the rule applied."""
        return oracle or not self.uses_test_data

    @abstractmethod
    def prefers(self, line: Line, best_line: Line | None, metric: str, tie_break: str = "earliest") -> bool:
        """Whether `line` replaces the earlier `best_line`, which is None while nothing is selected."""


class SourceValidation(Rule):
    name = "source_val"
    wording = "epoch selected on source validation"

    def prefers(self, line: Line, best_line: Line | None, metric: str, tie_break: str = "earliest") -> bool:
        def merit_of(each: Line) -> Merit:
            return merit(each[f"val_{metric}"], each.get("val_loss"), tie_break)

        return best_line is None or merit_of(line) > merit_of(best_line)


class Last(Rule):
    name = "last"
    wording = "last epoch"

    def prefers(self, line: Line, best_line: Line | None, metric: str, tie_break: str = "earliest") -> bool:
        return True


class Oracle(Rule):
    name = "oracle"
    wording = "epoch selected on test data, so not a fair score"
    uses_test_data = True

    def prefers(self, line: Line, best_line: Line | None, metric: str, tie_break: str = "earliest") -> bool:
        column = f"target_{metric}"
        return best_line is None or (line[column] or 0) > (best_line[column] or 0)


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
