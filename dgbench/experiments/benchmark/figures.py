"""What a benchmark found, as a table and as JSON."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel
from rich.table import Table
from rich.text import Text

from dgbench.experiments.benchmark.contest import Contest
from dgbench.runs.record import Stored


class Spread(BaseModel):
    """Over the rounds."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self | None:
        known = np.isfinite(values).all()
        return cls(median=np.median(values), low=values.min(), high=values.max()) if known else None


class Figure(BaseModel):
    case: str
    what: str
    unit: str
    value: Spread | None
    #: Taken round by round.
    ratio: Spread | None = None
    #: What the ratio says, such as "as fast as conventional".
    meaning: str = ""


class Benchmark(Stored):
    options: dict[str, Any]
    hardware: dict[str, Any]
    software: dict[str, Any]
    figures: list[Figure]
    contests: dict[str, Contest]


def as_table(figures: Sequence[Figure]) -> Table:
    table = Table("Case", "What", "Median", "Ratio (least to most)", box=None)
    for place, figure in enumerate(figures):
        value = f"{_number(figure.value.median)} {figure.unit}" if figure.value else "not measured"
        ratio = figure.ratio
        comparison = f"{ratio.median:.2f}× ({ratio.low:.2f}-{ratio.high:.2f}) {figure.meaning}" if ratio else ""
        case = "" if place and figures[place - 1].case == figure.case else figure.case
        table.add_row(*map(Text, (case, figure.what, value, comparison)))
    return table


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
