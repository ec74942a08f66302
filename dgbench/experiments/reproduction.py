"""From the arguments of `reproduce` to its tables: plans the experiments, trains what they lack, and renders them."""

import logging
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import time
from typing import Annotated

import pandas as pd
from pydantic import BeforeValidator, Field

from dgbench.common.errors import UserError
from dgbench.common.files import require_writable
from dgbench.common.hashing import hash_value
from dgbench.common.settings import Count, Names, Section, Settings, Whole, as_list
from dgbench.common.text import quoted, show
from dgbench.common.validation import validated, validated_value
from dgbench.config.arguments import parsed, prepare_arguments
from dgbench.config.composer import Composer, Nodes
from dgbench.config.datasets import DatasetConfigs
from dgbench.config.foreign_keys import split_arguments, values_by_key
from dgbench.config.resolve import cache_dir_of, load_settings
from dgbench.data.loaded import LoadedDataset
from dgbench.data.manage.source import status_of
from dgbench.data.readers.tables import plain
from dgbench.experiments import manifest, verification
from dgbench.experiments.catalogue import listed_experiments
from dgbench.experiments.definition import Experiment, experiment_files, load_experiment
from dgbench.experiments.expansion import Point, expand
from dgbench.experiments.forecast import Forecast
from dgbench.experiments.planning import Plan, plan_experiment
from dgbench.experiments.rendering import experiment_report, save_report
from dgbench.launch.ending import stored_record
from dgbench.launch.launchers import check_launch, launch
from dgbench.reports.build import Report, check_view
from dgbench.reports.choice import final_commands
from dgbench.reports.domainbed import Arguments
from dgbench.reports.formats import tidy_frame
from dgbench.reports.names import display_names
from dgbench.reports.published import sources_named
from dgbench.reports.sheet import print_sheets
from dgbench.training.plan import Run, as_jobs
from dgbench.training.tracking.wandb import log_files

log = logging.getLogger(__name__)

#: A reader notices at once that a dataset is absent.
_SECONDS_PER_DATASET = 0.5

Seeds = Annotated[list[Whole], BeforeValidator(as_list), Field(min_length=1)]


class Request(Section):
    experiment: Names | None
    budget: str
    seeds: Seeds | None
    methods: Names | None
    datasets: Names | None
    trials: Count | None
    draws: Count | None
    dry_run: bool
    skip_missing: bool
    runs_dir: Path
    output: Path | None
    bare: bool
    verify: bool


class Reproduction:
    """`adopt` sees every configuration before it is planned."""

    def __init__(self, arguments: Arguments, nodes: Nodes, adopt: Callable[[Settings], Settings]) -> None:
        self._arguments, self._adopt, self._started = arguments, adopt, time()
        self._dirs = arguments.config_dirs
        self._composer = Composer("train", self._dirs, nodes)
        self._own, foreign = split_arguments("reproduce", arguments.overrides)
        config = Composer("reproduce", self._dirs).compose(self._own)
        self._hydra = config.hydra
        #: The keys of `train` that are given, each with its values.
        self._changes = values_by_key("reproduce", foreign)
        names = [name for text in self._changes.pop("experiment", []) for name in as_list(parsed(text))]
        budget, *more = self._changes.pop("budget", ["paper"])
        if more:
            raise UserError("An experiment is run at one budget at a time. Name only one.")
        self._request = validated(Request, plain(config) | {"experiment": names or None, "budget": budget})
        self.runs_dir = self._request.runs_dir.expanduser()
        #: Where runs are trained. Those of a verification are apart, and are kept only until it has ended.
        self._training_dir = self._request.runs_dir
        if self._request.verify:
            command = hash_value([str(self.runs_dir.absolute()), arguments.overrides])[:12]
            self._training_dir = self._cache_dir() / "verifying" / command

    def run(self) -> tuple[list[Run], pd.DataFrame]:
        """The runs, and the tables' cells. Both are empty if it only lists the experiments, or their cost."""
        request = self._request
        if request.experiment is None:
            self._list_experiments()
            return [], tidy_frame(Report())
        if request.dry_run:
            self._print_forecasts()
            return [], tidy_frame(Report())

        datasets: dict[str, LoadedDataset] = {}
        plans = [plan_experiment(*each, self._settings, datasets) for each in self._experiments()]
        plans = _with_data(plans, request.skip_missing)
        runs = [run for plan in plans if plan.experiment.trains for run in plan.all_runs]
        jobs = as_jobs(sorted(runs, key=lambda run: run.settings.seed))  # so that a whole table comes early
        self._check(plans, jobs)
        if request.verify:
            return [], self._verify(plans, jobs)
        words = [each for each in self._arguments.words if not each.startswith("rerun=")]
        command = shlex.join(["dgbench", "reproduce", *words])
        manifests = [plan.manifest(self.runs_dir, request.budget, command) for plan in plans]
        for each in manifests:
            each.replace_stored(self.runs_dir)
        launch(jobs, self._hydra, self._dirs, self._started)

        import matplotlib

        with matplotlib.rc_context():  # a program's own figures keep their look
            tables = [tidy_frame(self._render(plan, each)) for plan, each in zip(plans, manifests, strict=True)]
        table = pd.concat([each for each in tables if len(each)] or tables, ignore_index=True)
        return [run for job in jobs for run in job], table

    def _verify(self, plans: Sequence[Plan], jobs: Sequence[Sequence[Run]]) -> pd.DataFrame:
        fresh = [plan.manifest(self._training_dir, self._request.budget, "") for plan in plans if plan.runs_to_train]
        stored = [verification.stored_twin(each, self.runs_dir, self._settings) for each in fresh]
        if not stored:
            raise UserError("This experiment trains nothing, so there is nothing to verify. Leave out verify=true.")
        launch(jobs, self._hydra, self._dirs, self._started)
        tables = []
        for old, new in zip(stored, fresh, strict=True):
            reports = experiment_report(old, self.runs_dir), experiment_report(new, self._training_dir)
            tables.append(verification.compared(*reports))
            print_sheets([verification.as_sheet(tables[-1], old.experiment.name)])
        shutil.rmtree(self._training_dir)
        return pd.concat(tables, ignore_index=True)

    def _cache_dir(self) -> Path:
        given = [f"cache_dir={value}" for value in self._changes.get("cache_dir", [])[:1]]
        return cache_dir_of(plain(self._composer.compose(prepare_arguments(given)))).absolute()

    def _list_experiments(self) -> None:
        configs = DatasetConfigs(self._dirs)
        places = [f"{key}={self._changes[key][0]}" for key in ("data_root", "cache_dir") if key in self._changes]

        def is_here(dataset: str) -> bool:
            source = configs.source(dataset, places)
            return not source.published or status_of(source, _SECONDS_PER_DATASET).state in ("found", "present")

        show(listed_experiments(self._dirs, self.runs_dir, is_here))
        log.info(
            "\nThe cost is at budget=paper: at 1,000 images a second, 3.6 M take an hour. `reproduced` counts the "
            "trainings whose records come with dgbench, and `done` the scores in %s.\n"
            "Run one with: dgbench reproduce experiment=NAME. dry_run=true shows its time on this machine, and "
            "`dgbench data list` how to get the data.",
            self.runs_dir,
        )

    def _print_forecasts(self) -> None:
        forecast = Forecast(self._settings)
        for experiment, points in self._experiments():
            print_sheets([forecast.sheet(experiment, points)])

    def _experiments(self) -> Iterator[tuple[Experiment, list[Point]]]:
        """Each as the command changes it."""
        request, changes = self._request, dict(self._changes)
        for key in ("method", "dataset", "seed"):
            if key in changes and getattr(request, f"{key}s"):
                raise UserError(f"{key} and {key}s say the same thing. Give one of them.")
        changes["budget"] = [request.budget]
        if request.methods:
            changes["method"] = list(request.methods)
        if request.datasets:
            changes["dataset"] = list(request.datasets)
        seeds = request.seeds
        if texts := changes.pop("seed", None):
            seeds = validated_value(Seeds, [int(each) if each.isdigit() else each for each in texts], "seed")
        updates = {
            key: value
            for key, value in (("seeds", seeds), ("trials", request.trials), ("draws", request.draws))
            if value
        }
        names = list(experiment_files(self._dirs)) if request.experiment == ("all",) else request.experiment or ()
        for name in names:
            experiment = load_experiment(name, self._dirs).model_copy(update=updates)
            tracked = changes.get("logger", ["none"]) != ["none"]
            group = {"logger.group": [quoted(experiment.name)]} if tracked else {}
            log.info("Planning %s.", experiment.name)
            yield experiment, expand(experiment, group | changes)

    def _settings(self, overrides: list[str]) -> Settings:
        overrides = prepare_arguments(overrides)
        values = self._composer.values(overrides) | {"runs_dir": self._training_dir}
        given_runs_dir = [each for each in self._own if each.startswith("runs_dir=")]
        recorded = [*overrides, *given_runs_dir, *(f"--config-dir={folder}" for folder in self._dirs)]
        return self._adopt(load_settings(values, recorded))

    def _check(self, plans: Sequence[Plan], jobs: Sequence[Sequence[Run]]) -> None:
        require_writable(self._training_dir.expanduser(), "runs_dir")
        require_writable((self._request.output or self._training_dir).expanduser(), "output")
        for plan in plans:
            sources_named(plan.experiment.published)
            if plan.experiment.trains and plan.runs:
                records = [run.new_record() for run in plan.all_runs]
                for view in plan.experiment.tables:
                    check_view(records, view)
        log.info("Checking %d training runs.", len(jobs))
        check_launch([run for job in jobs for run in job], self._hydra.launcher, self._started)

    def _render(self, plan: Plan, stored: manifest.Manifest) -> Report:
        experiment, runs, request = plan.experiment, plan.all_runs, self._request
        report = experiment_report(stored, self.runs_dir)
        if experiment.analysis and (not experiment.trains or all(stored_record(run).status == "done" for run in runs)):
            from dgbench.experiments.analysis.figures import FIGURES
            from dgbench.reports.figure import rename_in

            names = report.names or display_names(run.new_record() for run in runs)
            report.figures |= {
                name: rename_in(each, names) for name, each in FIGURES[experiment.analysis](runs).items()
            }
        folder = manifest.experiment_folder(self.runs_dir, experiment.name) / request.budget
        if request.output:
            folder = request.output.expanduser() / folder.parent.name / request.budget
        files = save_report(report, folder, request.bare)
        stored.save_with_records(self.runs_dir, folder)
        print_sheets(report.sheets)
        for command in final_commands([stored_record(run) for run in runs]):
            log.info("%s", command)
        log.info("%s: wrote %s to %s", experiment.name, ", ".join(file.name for file in files), folder)
        log.info("Open this page in a browser: %s", folder / "index.html")
        if runs:
            log_files(runs[0].settings, experiment.name, files)
        return report


def _with_data(plans: Sequence[Plan], skip_missing: bool) -> list[Plan]:
    lacking = {name: error for plan in plans for name, error in plan.lacking.items()}
    if lacking and not skip_missing:
        name = next(iter(lacking))
        raise UserError(f"{lacking[name]}\nOr leave {name} out, with skip_missing=true or 'datasets=[...]'.")
    for name, error in lacking.items():
        log.warning("%s is left out: %s", name, str(error).partition(" Expected")[0])
    kept = [plan for plan in plans if plan.runs or not plan.lacking]
    if not kept:
        raise UserError("None of the datasets is here. `dgbench data list` says how to get them.")
    return kept
