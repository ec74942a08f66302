"""The job of `dgbench reproduce`."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from pydantic import BeforeValidator, Field

from dgbench.cli.app import command_started, mistakes_end_the_command, plain
from dgbench.cli.arguments import own_config_dirs, prepare_arguments, quoted
from dgbench.cli.ending import end_if_unscored, stored_records
from dgbench.cli.foreign_arguments import parsed, values_by_key
from dgbench.config.resolve import resolve
from dgbench.config.validation import validated, validated_value
from dgbench.data.loaded import LoadedDataset
from dgbench.engine.execute import check
from dgbench.engine.plan import Run, as_jobs
from dgbench.errors import UserError
from dgbench.experiments import manifest
from dgbench.experiments.definition import Experiment, experiment_files, load_experiment
from dgbench.experiments.expansion import expand
from dgbench.experiments.forecast import forecast
from dgbench.experiments.planning import Plan, plan_experiment
from dgbench.files import require_writable
from dgbench.launch.launchers import launch, trains_here
from dgbench.reports.formats.text import print_sheets
from dgbench.settings import Count, Names, Section, Settings, Whole, as_list
from dgbench.tracking.wandb import log_files

log = logging.getLogger(__name__)

Seeds = Annotated[list[Whole], BeforeValidator(as_list), Field(min_length=1)]


class Request(Section):
    experiment: Names | None
    budget: str
    seeds: Seeds | None
    methods: Names | None
    datasets: Names | None
    trials: Count | None
    dry_run: bool
    skip_missing: bool
    runs_dir: Path
    output: Path | None


def reproduce_job(config: DictConfig, foreign: Sequence[str], given: Sequence[str]) -> None:
    """`foreign` are the overrides for `train`, and `given` the whole command line."""
    changes, own_dirs = values_by_key("reproduce", foreign, given), own_config_dirs(given)
    names = [name for text in changes.pop("experiment", []) for name in as_list(parsed(text))]
    budget, *more = changes.pop("budget", ["paper"])
    if more:
        raise UserError("An experiment is run at one budget at a time. Name only one.")
    request = validated(Request, plain(config) | {"experiment": names or None, "budget": budget})
    if request.experiment is None:
        for name in experiment_files(own_dirs):
            print(f"{name:<22}{load_experiment(name, own_dirs).title}")
        log.info("\nRun one with: dgbench reproduce experiment=NAME. dry_run=true shows what it costs.")
        return
    plans = _plans(request, changes, own_dirs)
    if request.dry_run:
        counted: set[str] = set()
        for plan in plans:
            print_sheets([forecast(plan, {"budget", "runs_dir", *_single(changes)}, counted)])
        return

    plans = _with_data(plans, request.skip_missing)
    own_hydra = cast(DictConfig, HydraConfig.get())
    runs = [run for plan in plans if plan.experiment.trains for run in plan.all_runs]
    jobs = as_jobs(sorted(runs, key=lambda run: run.settings.seed))  # so that a whole table comes early
    runs_dir = request.runs_dir.expanduser()
    require_writable(runs_dir, "runs_dir")
    require_writable((request.output or runs_dir).expanduser(), "output")
    _check(plans, jobs, trains_here(own_hydra.launcher))
    command = shlex.join(["dgbench", "reproduce", *(each for each in given if not each.startswith("rerun="))])
    manifests = [plan.manifest(runs_dir, request.budget, command) for plan in plans]
    for each in manifests:
        each.replace_stored(runs_dir)
    if jobs:
        launch(jobs, [each for each in own_hydra.overrides.hydra if "launcher" in each])
    for plan, each in zip(plans, manifests, strict=True):
        _render(plan, each, request)
    end_if_unscored(stored_records(runs), runs_dir)


def _single(changes: dict[str, list[str]]) -> list[str]:
    return [key for key, values in changes.items() if len(values) == 1 and key not in ("method", "dataset")]


def _plans(request: Request, changes: dict[str, list[str]], own_dirs: Sequence[Path]) -> list[Plan]:
    for key in (key for key in ("method", "dataset", "seed") if key in changes and getattr(request, f"{key}s")):
        raise UserError(f"{key} and {key}s say the same thing. Give one of them.")
    changes = changes | {"budget": [request.budget]}
    changes |= {
        key: list(names) for key, names in (("method", request.methods), ("dataset", request.datasets)) if names
    }
    seeds = request.seeds
    if texts := changes.pop("seed", None):
        seeds = validated_value(Seeds, [int(each) if each.isdigit() else each for each in texts], "seed")
    updates = {key: value for key, value in (("seeds", seeds), ("trials", request.trials)) if value}
    names = list(experiment_files(own_dirs)) if request.experiment == ("all",) else request.experiment or ()
    datasets: dict[str, LoadedDataset] = {}
    plans = []
    for name in names:
        experiment = load_experiment(name, own_dirs).model_copy(update=updates)
        tracked = changes.get("logger", ["none"]) != ["none"]
        group = {"logger.group": [quoted(experiment.name)]} if tracked else {}
        log.info("Planning %s.", experiment.name)
        points = expand(experiment, group | changes)
        plans.append(plan_experiment(experiment, points, lambda each: _settings(each, request, own_dirs), datasets))
    return plans


def _settings(overrides: list[str], request: Request, own_dirs: Sequence[Path]) -> Settings:
    with mistakes_end_the_command("train"):
        arguments = prepare_arguments(overrides, own_dirs)
        config = plain(hydra.compose("train", arguments)) | {"runs_dir": request.runs_dir}
    given_runs_dir = [each for each in HydraConfig.get().overrides.task if each.startswith("runs_dir=")]
    recorded = [*arguments, *given_runs_dir, *(f"--config-dir={folder}" for folder in own_dirs)]
    return resolve(config, recorded, papers_weights=not request.dry_run)


def _with_data(plans: Sequence[Plan], skip_missing: bool) -> list[Plan]:
    for name, error in {name: error for plan in plans for name, error in plan.lacking.items()}.items():
        if not skip_missing:
            raise UserError(f"{error}\nOr leave {name} out, with skip_missing=true or 'datasets=[...]'.")
        log.warning("%s is left out: %s", name, str(error).partition(" Expected")[0])
    kept = [plan for plan in plans if plan.runs or not plan.lacking]
    if not kept:
        raise UserError("None of the datasets is here. `dgbench data list` says how to get them.")
    return kept


def _check(plans: Sequence[Plan], jobs: Sequence[Sequence[Run]], here: bool) -> None:
    from dgbench.reports.build import check_view
    from dgbench.reports.statistics.published import sources_named

    for plan in plans:
        experiment: Experiment = plan.experiment
        sources_named(experiment.published)
        if experiment.trains and plan.runs:
            records = [run.new_record() for run in plan.all_runs]
            for view in experiment.tables:
                check_view(records, view)
    log.info("Checking %d training runs.", len(jobs))
    check([run for job in jobs for run in job], command_started(), here)


def _render(plan: Plan, stored: manifest.Manifest, request: Request) -> None:
    from dgbench.experiments.rendering import experiment_report, save_report

    experiment, runs, runs_dir = plan.experiment, plan.all_runs, request.runs_dir.expanduser()
    report = experiment_report(stored, runs_dir)
    if experiment.analysis and (not experiment.trains or all(each.status == "done" for each in stored_records(runs))):
        from dgbench.analysis.figures import FIGURES

        report.figures |= FIGURES[experiment.analysis](runs)
    folder = manifest.experiment_folder(runs_dir, experiment.name) / request.budget
    if request.output:
        folder = request.output.expanduser() / folder.parent.name / request.budget
    files = save_report(report, folder)
    print_sheets(report.sheets)
    log.info("%s: wrote %s to %s", experiment.name, ", ".join(file.name for file in files), folder)
    if runs:
        log_files(runs[0].settings, experiment.name, files)
