"""An experiment's file, and the configurations that it stands for. docs/reproducing.md describes it."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import ConfigDict, Field

from dgbench.common.errors import UserError, suggest
from dgbench.common.places import CONFIG_DIR
from dgbench.common.settings import Count, Section, Whole, as_list
from dgbench.common.validation import validated
from dgbench.config.keys import Keys, each_of, require_few_combinations, require_single_values, value_of
from dgbench.config.search import Distribution
from dgbench.reports.view import View

_SET_ELSEWHERE = {
    "seed": "List them at the top of the file, as `seeds`.",
    "budget": "Give it on the command line.",
    "runs_dir": "Give it on the command line.",
}

Analysis = Literal["style_draws", "style_correlation", "domain_examples", "tsne", "seen_and_unseen_styles", "tour"]

#: Key → the values that it takes in turn.
Choices = dict[str, list[Any]]

_OF_A_DATASET = ("recipe", "backbone", "target", "sources")


class _Loader(yaml.SafeLoader):
    """Reads 1e-4 as a number and 2019-01-01 as text, as Hydra does."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


class Grid(Section):
    """Its other keys are those of `dgbench train`, each with a value or a list of values."""

    model_config = ConfigDict(extra="allow")

    search: dict[str, Distribution] = {}


class Experiment(Section):
    name: str
    title: str = ""
    #: It opens the page. Each line is a paragraph.
    description: str = ""
    #: What all its runs share.
    settings: dict[str, Any] = {}
    runs: list[Grid] = []
    seeds: Annotated[list[Whole], Field(min_length=1)] = [0]
    #: For each grid that has a search. The first trial is the recipe's own values.
    trials: Count = 1
    #: Of the recipe's own random search, as DomainBed's.
    draws: Count = 1
    choose_by: Literal["source_val", "source_holdout"] = "source_val"
    #: False if its runs only name the data and the backbone that a figure needs.
    trains: bool = True
    tables: list[View] = [View()]
    published: tuple[str, ...] = ()
    analysis: Analysis | None = None

    def grids(self) -> list[dict[str, Any]]:
        """Each with the settings that all share."""
        return [self.settings | (grid.model_extra or {}) for grid in self.runs]

    def values_of(self, key: str) -> list[Any]:
        return [value for grid in self.grids() for value in _choices(grid).get(key, ())]


def experiment_files(own_dirs: Sequence[Path]) -> dict[str, Path]:
    """A user's wins over one of dgbench's of the same name."""
    files = {file.stem: file for folder in (CONFIG_DIR, *own_dirs) for file in folder.glob("experiment/*.yaml")}
    return dict(sorted(files.items(), key=lambda pair: re.sub(r"\d+", lambda number: number[0].zfill(4), pair[0])))


def load_experiment(name: str, own_dirs: Sequence[Path]) -> Experiment:
    """`name` may also be a file's path."""
    files = experiment_files(own_dirs)
    if name not in files and not name.lower().endswith((".yaml", ".yml")):
        raise UserError(f"Unknown experiment {name}. {suggest(name, files)} Or name a .yaml file of your own.")
    file = files.get(name, Path(name).expanduser())
    try:
        values = yaml.load(file.read_bytes(), _Loader)
    except OSError as error:
        raise UserError(f"Cannot read the experiment {file}: {error.strerror}. Check its path.") from None
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise UserError(f"{file} holds no keys. An experiment needs at least `runs`.")
    try:
        experiment = validated(Experiment, {"name": file.stem, **values})
    except UserError as error:
        raise UserError(f"In {file}: {error}") from None
    if not (experiment.runs or experiment.analysis):
        raise UserError(f"{file} has no `runs`. List some, each with keys of `dgbench train`.")
    if misplaced := [key for key in _SET_ELSEWHERE if any(key in grid for grid in experiment.grids())]:
        raise UserError(f"In {file}: a run cannot set {misplaced[0]}. {_SET_ELSEWHERE[misplaced[0]]}")
    return experiment


@dataclass(frozen=True)
class Point:
    """One configuration, which is run under every seed and for each held-out set."""

    #: The place of its grid in the experiment.
    grid: int
    keys: Keys
    #: The keys among whose values its grid chooses.
    searched: tuple[str, ...]


def expand(experiment: Experiment, changes: Choices) -> list[Point]:
    """A change applies to all grids; that of a method's option to those that sweep it, or else to those that set it."""
    changes = dict(changes)
    require_few_combinations(experiment.draws)
    if experiment.draws > 1:
        changes.setdefault("draw", list(range(experiment.draws)))
    grids = dict(enumerate(map(_choices, experiment.grids())))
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
        combined = [dict(zip(grid, values, strict=True)) | trial for values, trial in chosen]
        points += [Point(place, keys, tuple(search)) for keys in {repr(each): each for each in combined}.values()]
    for point in points:
        require_single_values(point.keys, "List them")
    if experiment.runs and not points:
        raise UserError(f"{experiment.name} has no run with these methods and datasets. Name others.")
    return points


def _choices(grid: Mapping[str, Any]) -> Choices:
    return {key: [one for each in as_list(value) for one in each_of(_read(key, each))] for key, value in grid.items()}


def _read(key: str, value: Any) -> Any:
    """Text means what it does on the command line."""
    return value_of(key, value) if isinstance(value, str) else value


def _on_datasets(grids: dict[int, Choices], wanted: Sequence[Any]) -> dict[int, Choices]:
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


def _with_methods(grids: dict[int, Choices], wanted: Sequence[Any]) -> dict[int, Choices]:
    """A grid that compares methods takes the new list. A grid about one method stays only if that is named."""
    compared = any(len(grid.get("method", ())) > 1 for grid in grids.values())
    own = [name for grid in grids.values() for name in grid.get("method", ())]
    if not compared and (unknown := [name for name in wanted if name not in own]):
        raise UserError(
            f"This experiment has settings for each of its methods, and none for {unknown[0]}. "
            "Copy its file, and add a grid for that method."
        )
    return {
        place: grid | {"method": list(wanted)} if len(grid.get("method", ())) > 1 else grid
        for place, grid in grids.items()
        if len(grid.get("method", ())) > 1 or any(name in wanted for name in grid.get("method", ()))
    }


def _trials(search: Mapping[str, Distribution], count: int) -> Iterator[Keys]:
    yield {}
    for trial in range(1, count if search else 1):
        yield {key: _read(key, each.draw(key, trial)) for key, each in search.items()}
