"""Each domain's distance from the reference style beside its accuracy, as CSV and for the terminal."""

from collections.abc import Sequence

from dgbench.common.text import csv_text, show, table
from dgbench.experiments.analysis.measures import Distances
from dgbench.experiments.analysis.scores import DomainScore

_COLUMNS = ("domain", "role", "position", "reference", "state", "d_mu", "d_sigma", "distance", "accuracy", "images")


def reference_name(distances: Distances) -> str:
    return "unified style" if distances.from_unified else "sources' mean style"


def as_csv(found: Sequence[Distances], scores: Sequence[DomainScore]) -> str:
    """A row per domain, position and state. `scores` is in the order of the distances' rows."""
    rows: list[Sequence[object]] = [_COLUMNS]
    for place, score in enumerate(scores):
        for each in found:
            for state, values in each.states.items():
                d_mu, d_sigma = values[place].tolist()
                which = score.name, _role(score), each.position, reference_name(each), state
                rows.append([*which, d_mu, d_sigma, d_mu + d_sigma, score.accuracy, score.images])
    return csv_text(rows)


def print_distances(found: Sequence[Distances], scores: Sequence[DomainScore], metric: str) -> None:
    rows = [["Domain", "Role", *(f"Position {each.position}" for each in found), f"{metric}, %"]]
    for place, score in enumerate(scores):
        cells = [" → ".join(f"{values[place].sum():.2f}" for values in each.states.values()) for each in found]
        rows.append([score.name, _role(score), *cells, "none" if score.accuracy is None else f"{score.accuracy:.1f}"])
    arrows = " (before → after alignment)" if any(each.after is not None for each in found) else ""
    references = [f"the {reference_name(each)} at position {each.position}" for each in found]
    if len({each.from_unified for each in found}) == 1:
        references = [f"the {reference_name(found[0])}"]
    show(f"Dμ + Dσ from {', '.join(references)}{arrows}\n\n{table(rows, numbers=True)}")


def _role(score: DomainScore) -> str:
    return "held out" if score.held_out else "source"
