"""What a report is asked to show."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from dgbench.reports.costs import COSTS
from dgbench.runs.selection_rules import WORDINGS, SourceValidation

Keys = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
#: A domain may be called 2019, which the command line reads as a number.
Name = Annotated[str, Field(coerce_numbers_to_str=True)]
#: As a metric: the one that selected the runs' epochs, or their task's first if they differ in that.
AUTO = "auto"
#: The axes that divide a held-out set's cell.
SPLITS = ("part", "severity", "seed")


class View(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    rule: Literal[*WORDINGS, "all"] = SourceValidation.name  # type: ignore[valid-type]
    metric: Annotated[Keys, Field(min_length=1)] = (AUTO,)
    rows: Keys = ("method",)
    #: Default: the rules or the metrics, where there are several, and else the held-out domains.
    columns: Keys | None = None
    #: Key → the values to keep.
    where: dict[str, list[Any]] = {}
    #: What follows ±: the sample deviation over seeds, or DomainBed's standard error, from the biased one.
    error: Literal["deviation", "domainbed"] = "deviation"
    worst: bool = False
    #: Whether a line is told by a tick for each part that is on, and not by its name.
    ablation: bool = False
    baseline: str | None = "erm"
    #: Keys whose value is chosen on source data, for each method and target.
    choose: Keys = ()
    choose_by: Literal["source_val", "source_holdout"] = "source_val"
    #: Whether to show published values, or from which tables.
    published: bool | tuple[str, ...] = True
    published_as: Literal["line", "column"] = "line"
    plot: Literal["lines", "bars", "distribution", "timing", "curves"] | None = None
    #: The key along its x-axis. Default: the first of the columns.
    plot_along: str | None = None
    #: A method, domain or heading → what the tables call it, in place of its display name. "raw" keeps all ids.
    names: dict[Name, Name] | Literal["raw"] = {}

    @property
    def column_keys(self) -> tuple[str, ...]:
        if self.columns is not None:
            return self.columns
        keys = ["rule" if self.rule == "all" else "target"]
        if len(self.metric) > 1:
            keys = ["metric"] if COSTS.keys() & set(self.metric) else [*keys, "metric"]
        return tuple(key for key in keys if key not in self.rows)

    @property
    def axes(self) -> tuple[str, ...]:
        return (*self.rows, *self.column_keys)

    @property
    def splits(self) -> list[str]:
        return [key for key in SPLITS if key in self.axes]

    @property
    def by_part(self) -> bool:
        return "part" in self.axes or "severity" in self.axes

    @property
    def has_published_column(self) -> bool:
        """A line has one published value only if nothing but the rule varies along it."""
        return bool(self.published) and self.published_as == "column" and set(self.column_keys) <= {"rule"}

    @property
    def rules_share_published(self) -> bool:
        """Then one published value stands beside several of ours, and each of those has its difference in brackets."""
        return self.has_published_column or self.rows[-1:] == ("rule",)
