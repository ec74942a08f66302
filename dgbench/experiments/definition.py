"""An experiment's file. docs/reproducing.md describes it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import ConfigDict, Field, model_validator

from dgbench.common.errors import UserError, suggest
from dgbench.common.settings import Count, Positive, Section, Whole
from dgbench.common.validation import validated
from dgbench.config.search_order import weakest_first
from dgbench.reports.view import View

_SET_ELSEWHERE = {
    "seed": "List them at the top of the file, as `seeds`.",
    "budget": "Give it on the command line.",
    "runs_dir": "Give it on the command line.",
}

Analysis = Literal["style_draws", "style_correlation", "domain_examples", "tsne", "seen_and_unseen_styles", "tour"]


class _Loader(yaml.SafeLoader):
    """Reads 1e-4 as a number, as Hydra does."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789"))


class Distribution(Section):
    choice: Annotated[list[Any], Field(min_length=1)] | None = None
    uniform: tuple[float, float] | None = None
    log_uniform: tuple[Positive, Positive] | None = None

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if sum(each is not None for each in (self.choice, self.uniform, self.log_uniform)) != 1:
            raise ValueError("give one of choice, uniform and log_uniform")
        return self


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


def experiment_files(own_dirs: Sequence[Path]) -> dict[str, Path]:
    files = {file.stem: file for folder in weakest_first(own_dirs) for file in folder.glob("experiment/*.yaml")}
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
    keys = {*experiment.settings, *(key for grid in experiment.runs for key in grid.model_extra or ())}
    if misplaced := [key for key in _SET_ELSEWHERE if key in keys]:
        raise UserError(f"In {file}: a run cannot set {misplaced[0]}. {_SET_ELSEWHERE[misplaced[0]]}")
    return experiment
