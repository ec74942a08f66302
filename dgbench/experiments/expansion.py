"""From an experiment, and what the command changes in it, to the arguments of each `dgbench train`."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from dgbench.common.errors import UserError
from dgbench.config.keys import require_few_combinations
from dgbench.experiments.definition import Distribution, Experiment
from dgbench.reports.records import as_text

#: Key → its values, as the command line writes them.
Values = dict[str, list[str]]

_OF_A_DATASET = ("recipe", "backbone", "target", "sources")


@dataclass(frozen=True)
class Point:
    """One configuration, which is run under every seed and for each held-out set."""

    #: The place of its grid in the experiment.
    grid: int
    values: dict[str, str]
    #: The keys among whose values its grid chooses.
    searched: tuple[str, ...]

    @property
    def overrides(self) -> list[str]:
        return [f"{key}={value}" for key, value in self.values.items()]


def expand(experiment: Experiment, changes: Mapping[str, Sequence[str]]) -> list[Point]:
    """A change applies to all grids; that of a method's option to those that sweep it, or else to those that set it."""
    changes = dict(changes)
    require_few_combinations(experiment.draws)
    if experiment.draws > 1:
        changes.setdefault("draw", [str(draw) for draw in range(experiment.draws)])
    grids = dict(enumerate(_values(experiment.settings | (grid.model_extra or {})) for grid in experiment.runs))
    if datasets := changes.pop("dataset", None):
        grids = _on_datasets(grids, datasets)
    if methods := changes.pop("method", None):
        grids = _with_methods(grids, methods)
    for key, values in changes.items():
        sweeping = [
            grid
            for place, grid in grids.items()
            if (len(grid[key]) > 1 if key in grid else key in experiment.runs[place].search)
        ]
        having = (sweeping or [grid for grid in grids.values() if key in grid]) if key.startswith("method.") else []
        for grid in having or grids.values():
            grid[key] = list(values)
    points: list[Point] = []
    for place, grid in grids.items():
        search = {key: each for key, each in experiment.runs[place].search.items() if key not in grid}
        size = math.prod(map(len, grid.values())) * (experiment.trials if search else 1)
        require_few_combinations((len(points) + size) * len(experiment.seeds))
        chosen = product(product(*grid.values()), _trials(search, experiment.trials))
        distinct = dict.fromkeys((*zip(grid, values, strict=True), *trial.items()) for values, trial in chosen)
        points += [Point(place, dict(values), tuple(search)) for values in distinct]
    if experiment.runs and not points:
        raise UserError(f"{experiment.name} has no run with these methods and datasets. Name others.")
    return points


def _values(grid: Mapping[str, Any]) -> Values:
    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return f"{{{','.join(f'{key}:{text(each)}' for key, each in value.items())}}}"
        return "null" if value is None else as_text(value)

    return {
        key: [text(each) for each in (value if isinstance(value, list) else [value])] for key, value in grid.items()
    }


def _on_datasets(grids: dict[int, Values], wanted: Sequence[str]) -> dict[int, Values]:
    """Its own datasets are kept or dropped. Another takes the first one's place, under its own recipe."""
    own = [name for grid in grids.values() for name in grid.get("dataset", ["demo"])]
    others, result = [name for name in wanted if name not in own], {}
    for place, grid in grids.items():
        names = grid.get("dataset", ["demo"])
        if kept := [name for name in names if name in wanted]:
            result[place] = grid | {"dataset": kept}
        if others and own[0] in names:
            general = {key: values for key, values in grid.items() if key not in _OF_A_DATASET}
            result[place - len(grids)] = general | {"dataset": others}  # negative, so it names the same grid
    return result


def _with_methods(grids: dict[int, Values], wanted: Sequence[str]) -> dict[int, Values]:
    """A grid that compares methods takes the new list. A grid about one method stays only if that is named."""
    compared = any(len(grid.get("method", ())) > 1 for grid in grids.values())
    own = {name for grid in grids.values() for name in grid.get("method", ())}
    if not compared and (unknown := [name for name in wanted if name not in own]):
        raise UserError(
            f"This experiment has settings for each of its methods, and none for {unknown[0]}. "
            "Copy its file, and add a grid for that method."
        )
    return {
        place: grid | {"method": list(wanted)} if len(grid.get("method", ())) > 1 else grid
        for place, grid in grids.items()
        if len(grid.get("method", ())) > 1 or set(grid.get("method", ())) & set(wanted)
    }


def _trials(search: Mapping[str, Distribution], count: int) -> Iterator[dict[str, str]]:
    yield {}
    for trial in range(1, count if search else 1):
        yield {key: as_text(_draw(each, random.Random(f"{key} {trial}").random())) for key, each in search.items()}


def _draw(distribution: Distribution, share: float) -> Any:
    """`share` depends on the key and the trial alone, so methods that search one key try the same values."""
    if distribution.choice:
        return distribution.choice[int(share * len(distribution.choice))]
    if distribution.uniform:
        low, high = distribution.uniform
        return float(f"{low + share * (high - low):.3g}")
    low, high = map(math.log, distribution.log_uniform or ())
    return float(f"{math.exp(low + share * (high - low)):.3g}")
