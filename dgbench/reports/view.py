"""What a report is asked to show."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Rule = Literal["source_val", "last", "oracle"]
Keys = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
#: A domain may be called 2019, which the command line reads as a number.
Name = Annotated[str, Field(coerce_numbers_to_str=True)]


class View(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    rule: Rule | Literal["all"] = "source_val"
    metric: Annotated[Keys, Field(min_length=1)] = ("accuracy",)
    rows: Keys = ("method",)
    #: Default: the rules or the metrics, where there are several, and else the held-out domains.
    columns: Keys | None = None
    #: Key → the values to keep.
    where: dict[str, list[Any]] = {}
    worst: bool = False
    baseline: str | None = "erm"
    #: Keys whose value is chosen on source data, for each method and target.
    choose: Keys = ()
    choose_by: Literal["source_val", "source_holdout"] = "source_val"
    #: Whether to show published values, or from which tables.
    published: bool | tuple[str, ...] = True
    plot: Literal["lines", "bars", "distribution", "timing"] | None = None
    #: The key along its x-axis. Default: the first of the columns.
    plot_along: str | None = None
    #: A method, domain or heading → what the tables call it.
    names: dict[Name, Name] = {}

    @property
    def column_keys(self) -> tuple[str, ...]:
        if self.columns is not None:
            return self.columns
        keys = ["rule" if self.rule == "all" else "target", *["metric"] * (len(self.metric) > 1)]
        return tuple(key for key in keys if key not in self.rows)

    @property
    def axes(self) -> tuple[str, ...]:
        return (*self.rows, *self.column_keys)
