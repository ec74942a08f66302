"""From the keys of `reproduce` to its tables: plans the experiments, trains what they lack, and renders them."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from time import time
from typing import Annotated

import pandas as pd
from pydantic import BeforeValidator, Field

from dgbench.common.errors import UserError
from dgbench.common.files import require_writable, write_atomically
from dgbench.common.hashing import hash_value
from dgbench.common.places import default_runs_dir
from dgbench.common.settings import Count, Names, Section, Settings, Whole, as_list
from dgbench.common.text import as_word, command_line, show
from dgbench.common.validation import validated_value
from dgbench.config.command import Command
from dgbench.config.composer import Composer
from dgbench.config.keys import Keys, each_of, under
from dgbench.config.resolve import folders_of
from dgbench.experiments import supplement, verification
from dgbench.experiments.definition import Experiment, Point, expand, experiment_files, load_experiment
from dgbench.experiments.forecast import Forecast, listed_experiments
from dgbench.experiments.manifest import Manifest, experiment_folder
from dgbench.experiments.planning import Plan, plan_experiment
from dgbench.experiments.results import awaited_names, experiment_report, save_report
from dgbench.reports.build import Report, check_view
from dgbench.reports.choice import final_commands
from dgbench.reports.formats import tidy_frame
from dgbench.reports.names import display_names
from dgbench.reports.published import sources_named
from dgbench.reports.sheet import print_sheets
from dgbench.training.launch import Launch, Launcher
from dgbench.training.plan import Planner, Run, as_jobs
from dgbench.training.tracking.wandb import log_files

log = logging.getLogger(__name__)

_OF_TRAIN = [*Settings.model_fields, "preset", "hydra"]

Seeds = Annotated[list[Whole], BeforeValidator(as_list), Field(min_length=1)]


class Options(Section):
    experiment: Names | None = None
    budget: str = "paper"
    seeds: Seeds | None = None
    methods: Names | None = None
    datasets: Names | None = None
    trials: Count | None = None
    draws: Count | None = None
    dry_run: bool = False
    skip_missing: bool = False
    runs_dir: Path = Field(default_factory=default_runs_dir)
    output: Path | None = None
    bare: bool = False
    verify: bool = False
    own_code: Path | None = None


class Reproduction:
    def __init__(self, composer: Composer, command: Command) -> None:
        self._composer, self._command, self._started = composer, command, time()
        keys = dict(command.keys)
        if len(each_of(keys.get("budget"))) > 1:
            raise UserError("An experiment is run at one budget at a time. Name only one.")
        if keys.get("experiment") is not None:
            keys["experiment"] = [name for each in each_of(keys["experiment"]) for name in as_list(each)]
        self._options = replace(command, keys=keys).options(Options, also=_OF_TRAIN)
        if folder := self._options.own_code:
            if not folder.expanduser().is_dir():
                raise UserError(f"own_code={folder} is not a folder. Name the one that holds the experiment's code.")
            self._composer = composer.with_folder(folder.expanduser())
        own = under(keys, *Options.model_fields, "hydra")
        #: The keys of `train` that are given, each with its values.
        self._changes = {key: each_of(value) for key, value in keys.items() if key not in own}
        if stored := supplement.manifest_beside(self._options.experiment or (), bool(self._composer.config_dirs)):
            self._changes = supplement.changes_of(stored) | self._changes
            self._options = self._options.model_copy(update={"budget": keys.get("budget") or stored.budget})
        self._places = {key: values[0] for key, values in under(self._changes, "data_root", "cache_dir").items()}
        self.runs_dir = self._options.runs_dir.expanduser()
        #: Where runs are trained. Those of a verification are apart, and are kept only until it has ended.
        self._training_dir = self.runs_dir
        if self._options.verify:
            cache_dir = folders_of(composer.values(self._places))["cache_dir"].absolute()
            self._training_dir = cache_dir / "verifying" / hash_value([str(self.runs_dir.absolute()), repr(keys)])[:12]

    def run(self) -> tuple[list[Run], pd.DataFrame]:
        """The runs, and the tables' cells. Both are empty if it only lists the experiments, or their cost."""
        with supplement.importing(self._options.own_code):
            return self._run()

    def _run(self) -> tuple[list[Run], pd.DataFrame]:
        options = self._options
        if options.experiment is None:
            self._list_experiments()
            return [], tidy_frame(Report())
        if options.dry_run:
            self._print_forecasts()
            return [], tidy_frame(Report())

        planner = Planner()
        plans = [plan_experiment(*each, self._settings, planner) for each in self._experiments()]
        plans = _with_data(plans, options.skip_missing)
        runs = [run for plan in plans if plan.experiment.trains for run in plan.all_runs]
        jobs = as_jobs(sorted(runs, key=lambda run: run.settings.seed))  # so that a whole table comes early
        self._check(plans)
        log.info("Checking %d training runs.", len(jobs))
        runs = [run for job in jobs for run in job]
        launcher = Launcher.of(self._composer, under(self._command.keys, "hydra"))
        if options.verify:
            return [], self._verify(plans, launcher)
        launch = Launch(runs, launcher, self._started)
        manifests = [Manifest.of(plan, self.runs_dir, options.budget, _repeated(self._command)) for plan in plans]
        self._own_files = supplement.own_files(runs, self._composer)
        for each in manifests:
            each.changes, each.own_files = supplement.written(self._changes), list(self._own_files)
            each.replace_stored(self.runs_dir)
        launch.run()

        import matplotlib

        with matplotlib.rc_context():  # a program's own figures keep their look
            tables = [tidy_frame(self._render(plan, each)) for plan, each in zip(plans, manifests, strict=True)]
        table = pd.concat([each for each in tables if len(each)] or tables, ignore_index=True)
        return runs, table

    def _verify(self, plans: Sequence[Plan], launcher: Launcher) -> pd.DataFrame:
        def manifest_of(plan: Plan) -> Manifest:
            return Manifest.of(plan, self._training_dir, self._options.budget, "")

        trained = [plan for plan in plans if plan.experiment.trains and plan.runs]
        if not trained:
            raise UserError("This experiment trains nothing, so there is nothing to verify. Leave out verify=true.")
        twins = [verification.stored_twin(plan, manifest_of(plan), self.runs_dir, self._settings) for plan in trained]
        runs = [run for stored, plan in twins for run in verification.finished_runs(stored, plan, self.runs_dir)]
        Launch([run for job in as_jobs(runs) for run in job], launcher, self._started).run()
        tables, verified = [], {(run.id, run.score_id) for run in runs}
        for stored, plan in twins:
            again = manifest_of(plan).model_copy(update={"is_matched": stored.is_matched})
            reports = experiment_report(stored, self.runs_dir), experiment_report(again, self._training_dir)
            tables.append(verification.compared(*reports))
            left_out = [run for run in plan.all_runs if (run.id, run.score_id) not in verified]
            print_sheets([verification.as_sheet(tables[-1], stored.experiment.name, left_out)])
        shutil.rmtree(self._training_dir)
        return pd.concat(tables, ignore_index=True)

    def _list_experiments(self) -> None:
        show(listed_experiments(self._composer.config_dirs, self.runs_dir, self._places))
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
        options, changes = self._options, dict(self._changes)
        for key in ("method", "dataset", "seed"):
            if key in changes and getattr(options, f"{key}s"):
                raise UserError(f"{key} and {key}s say the same thing. Give one of them.")
        changes["budget"] = [options.budget]
        if options.methods:
            changes["method"] = list(options.methods)
        if options.datasets:
            changes["dataset"] = list(options.datasets)
        seeds = options.seeds
        if given := changes.pop("seed", None):
            seeds = validated_value(Seeds, given, "seed")
        counts = {"seeds": seeds, "trials": options.trials, "draws": options.draws}
        updates, own_dirs = {key: value for key, value in counts.items() if value}, self._composer.config_dirs
        names = list(experiment_files(own_dirs)) if options.experiment == ("all",) else options.experiment or ()
        for name in names:
            experiment = load_experiment(name, own_dirs).model_copy(update=updates)
            tracked = changes.get("logger", ["none"]) != ["none"]
            group = {"logger.group": [experiment.name]} if tracked else {}
            log.info("Planning %s.", experiment.name)
            yield experiment, expand(experiment, group | changes)

    def _settings(self, keys: Keys, swept: Sequence[str]) -> Settings:
        settings = self._composer.settings(keys | under(self._command.keys, "runs_dir"), swept)
        return settings.model_copy(update={"runs_dir": self._training_dir})

    def _check(self, plans: Sequence[Plan]) -> None:
        require_writable(self._training_dir, "runs_dir")
        require_writable((self._options.output or self._training_dir).expanduser(), "output")
        for plan in plans:
            sources_named(plan.experiment.published)
            if plan.experiment.trains and plan.runs:
                records = [run.new_record() for run in plan.all_runs]
                for view in plan.experiment.tables:
                    check_view(records, view, awaited_names(plan.experiment, view, records))

    def _render(self, plan: Plan, stored: Manifest) -> Report:
        experiment, runs, options = plan.experiment, plan.all_runs, self._options
        report = experiment_report(stored, self.runs_dir)
        if experiment.analysis and (not experiment.trains or all(run.stored_record().status == "done" for run in runs)):
            from dgbench.experiments.analysis.papers import FIGURES
            from dgbench.reports.figure import rename_in

            names = report.names or display_names(run.new_record() for run in runs)
            report.figures |= {
                name: rename_in(each, names) for name, each in FIGURES[experiment.analysis](runs).items()
            }
        folder = experiment_folder(self.runs_dir, experiment.name) / options.budget
        if options.output:
            folder = options.output.expanduser() / folder.parent.name / options.budget
        files = save_report(report, folder, options.bare)
        stored.save_with_records(self.runs_dir, folder)
        for name, content in self._own_files.items():
            write_atomically(folder / name, content)
        print_sheets(report.sheets)
        for command in final_commands([run.stored_record() for run in runs]):
            log.info("%s", command)
        log.info("%s: wrote %s to %s", experiment.name, ", ".join(file.name for file in files), folder)
        log.info("Open this page in a browser: %s", folder / "index.html")
        if runs:
            log_files(runs[0].settings, experiment.name, files)
        return report


def _repeated(command: Command) -> str:
    """What trains the runs that it leaves unfinished."""
    keys = {key: value for key, value in command.keys.items() if key != "rerun"}
    words = [f"{key}={','.join(map(as_word, each_of(value)))}" for key, value in keys.items()]
    return command_line(["dgbench", "reproduce", *words, *(f"--config-dir={each}" for each in command.config_dirs)])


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
