"""Each domain's distance from the reference style beside its accuracy, as CSV and for the terminal."""

import csv
import io
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from dgbench.analysis.measures import Distances
from dgbench.analysis.scores import DomainScore
from dgbench.files import never_a_formula

_COLUMNS = ("domain", "role", "position", "reference", "state", "d_mu", "d_sigma", "distance", "accuracy", "images")


def reference_name(distances: Distances) -> str:
    return "unified style" if distances.from_unified else "sources' mean style"


def as_csv(found: Sequence[Distances], scores: Sequence[DomainScore]) -> str:
    """A row per domain, position and state. `scores` is in the order of the distances' rows."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for place, score in enumerate(scores):
        for each in found:
            for state, values in each.states.items():
                d_mu, d_sigma = values[place].tolist()
                row: list[object] = [score.name, _role(score), each.position, reference_name(each), state]
                row += [d_mu, d_sigma, d_mu + d_sigma, score.accuracy, score.images]
                writer.writerow(map(never_a_formula, row))
    return text.getvalue()


def print_distances(found: Sequence[Distances], scores: Sequence[DomainScore], metric: str) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Domain", "Role"):
        table.add_column(heading, overflow="fold")
    for heading in (*(f"Position {each.position}" for each in found), f"{metric}, %"):
        table.add_column(heading, justify="right", overflow="fold")
    for place, score in enumerate(scores):
        cells = [" → ".join(f"{values[place].sum():.2f}" for values in each.states.values()) for each in found]
        table.add_row(score.name, _role(score), *cells, "none" if score.accuracy is None else f"{score.accuracy:.1f}")

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 1000  # a file has no edge to wrap at
    arrows = " (before → after alignment)" if any(each.after is not None for each in found) else ""
    references = [f"the {reference_name(each)} at position {each.position}" for each in found]
    if len({each.from_unified for each in found}) == 1:
        references = [f"the {reference_name(found[0])}"]
    console.print(f"Dμ + Dσ from {', '.join(references)}{arrows}")
    console.print(table)


def _role(score: DomainScore) -> str:
    return "held out" if score.held_out else "source"
