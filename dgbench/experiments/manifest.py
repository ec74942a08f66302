"""Which records belong to an experiment. With it, the tables need neither the data nor torch."""

import re
from pathlib import Path

from pydantic import BaseModel

from dgbench.experiments.definition import Experiment
from dgbench.runs.record import Stored

NAME = "experiment.json"


class Group(BaseModel):
    #: The keys among whose values the report chooses.
    searched: list[str]
    #: Relative to `runs_dir`.
    records: list[str]


class Manifest(Stored):
    experiment: Experiment
    budget: str
    methods: list[str]
    groups: list[Group]
    #: What trains the missing runs.
    command: str
    notes: list[str] = []


def experiment_folder(runs_dir: Path, name: str) -> Path:
    """It has a folder for each budget."""
    return runs_dir / "experiments" / re.sub(r"[^\w-]+", "_", name)
