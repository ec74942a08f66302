"""Runs jobs here, or elsewhere through Hydra's launchers. A job is one training with its test-time variants."""

import logging
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from time import monotonic, sleep

from hydra._internal.callbacks import Callbacks
from hydra.core.config_loader import ConfigLoader
from hydra.core.plugins import Plugins
from hydra.core.singleton import Singleton
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from dgbench.common.errors import UserError
from dgbench.common.plugins import is_in_memory
from dgbench.common.settings import BackboneSettings, DatasetSettings, MethodSettings
from dgbench.config.composer import Composer
from dgbench.launch import slurm
from dgbench.launch.job import Job
from dgbench.launch.slots import Slots, jobs_at_once, visible_gpus
from dgbench.launch.supervisor import job_file, marked_alive, supervise
from dgbench.runs.record import TO_RESUME
from dgbench.training.execute import STOPPED, check, execute_together, finished_record
from dgbench.training.plan import Run
from dgbench.training.tracking.base import Tracker

log = logging.getLogger(__name__)

_SECONDS_TO_DIE = 10


def in_this_process(launcher: DictConfig) -> bool:
    return _kind(launcher) == "BasicLauncher"


def check_launch(runs: Sequence[Run], launcher: DictConfig, started: float) -> None:
    """Raise now whatever would stop one of the runs under this launcher."""
    if not in_this_process(launcher):
        _refuse_python_objects(runs)
    check(runs, started, here=_kind(launcher) in ("BasicLauncher", "JoblibLauncher", "LocalLauncher"))


def launch(
    jobs: Sequence[Sequence[Run]],
    hydra: DictConfig,
    config_dirs: Sequence[Path],
    started: float,
    tracker_of: Callable[[Run], Tracker] | None = None,
) -> None:
    """Take every run to a record, also if its job fails or dies. An interruption is noted and raised.

    `hydra` is that node of the command's config.
    """
    if in_this_process(hydra.launcher):
        for done, job in enumerate(jobs):
            trackers = [tracker_of(job[0])] if tracker_of else []
            execute_together(job, started, len(jobs) - done, trackers)
    else:
        _launch_elsewhere(jobs, hydra, config_dirs, started)


def _refuse_python_objects(runs: Sequence[Run]) -> None:
    for run in runs:
        parts: list[DatasetSettings | BackboneSettings | MethodSettings]
        parts = [run.settings.dataset, run.settings.backbone, *run.settings.method.members]
        if objects := [part.name for part in parts if is_in_memory(part.import_path)]:
            raise UserError(
                f"{objects[0]} is a Python object, which the jobs of other processes do not have. Leave out "
                "hydra/launcher; or put code in a file under config_dir, and list images in a DataFrame."
            )


def _launch_elsewhere(
    runs: Sequence[Sequence[Run]], hydra: DictConfig, config_dirs: Sequence[Path], started: float
) -> None:
    jobs = []
    for variants in runs:
        if all(finished_record(run, started) for run in variants):
            execute_together(variants, started)  # which says so, and logs what wandb lacks
        else:
            jobs.append(Job.of(variants, started))
    if not jobs:
        return
    composer = Composer("job", config_dirs)
    config = composer.compose(OmegaConf.to_container(hydra.overrides.hydra), RunMode.MULTIRUN)  # type: ignore[arg-type]
    # The command's config files may have set it.
    OmegaConf.update(config, "hydra.launcher", hydra.launcher, merge=False, force_add=True)
    with _sweep_dir(runs[0][0].settings.runs_dir) as folder, _hydras_state_kept():
        for number, job in enumerate(jobs):
            job.save(job_file(folder, number))
        try:
            cause = _run_launcher(jobs, config, composer.loader, folder)
        except KeyboardInterrupt:
            for job in jobs:
                job.note_failure(STOPPED, only_begun=True)
            raise
        for job in jobs:
            if job.note_failure(cause):
                log.error("%s failed: %s.", job.name, cause)


def _run_launcher(jobs: Sequence[Job], config: DictConfig, loader: ConfigLoader, folder: Path) -> str:
    """Returns the cause of failure for any job that left no record of its end."""
    options = config.hydra.launcher
    gpus: tuple[str, ...] = ()
    config.hydra.sweep.dir = str(folder)
    # Each job composes its config again, from the overrides.
    escaped = str(folder).replace("'", r"\'")
    config.hydra.overrides.hydra.append(f"hydra.sweep.dir='{escaped}'")
    if _kind(options) == "JoblibLauncher":
        if options.n_jobs == 0:
            raise UserError("hydra.launcher.n_jobs=0 would run nothing. Give a positive number, or leave it out.")
        if any(job.picks_a_gpu for job in jobs):
            gpus = visible_gpus()
        options.n_jobs = jobs_at_once(options.n_jobs, len(jobs), len(gpus))
        log.info("Jobs to run: %d, of which %d at a time.", len(jobs), options.n_jobs)
    elif _kind(options) == "SlurmLauncher":
        slurm.prepare(options, config.hydra.overrides.hydra)
        options.submitit_folder = str(folder / "slurm" / "%j")

    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=HydraContext(loader, Callbacks()),
        task_function=partial(supervise, folder, Slots(folder / "jobs", gpus)),
        config=config,
    )

    def run(numbers: range) -> list[object]:
        return [each.return_value for each in launcher.launch([[f"job={n}"] for n in numbers], numbers.start)]

    if _kind(options) == "SlurmLauncher":
        arrays = slurm.arrays(len(jobs))
        if len(arrays) > 1:
            log.info("Slurm takes %d jobs in an array, so %d arrays run in turn.", len(arrays[0]), len(arrays))
        for numbers in arrays:
            slurm.submit_and_wait(partial(run, numbers), folder / "slurm")
        return f"Slurm ended its job early (the logs are in {folder / 'slurm'}); {TO_RESUME}"
    try:
        with marked_alive(folder):
            run(range(len(jobs)))
    except KeyboardInterrupt:
        _let_killed_workers_go(jobs)
        raise
    except Exception as error:
        _let_killed_workers_go(jobs)
        reason = f"{type(error).__name__}: {error}".partition("\n")[0]
        return f"the launcher broke down ({reason}); {TO_RESUME}"
    return f"its job ended without a result; {TO_RESUME}"


def _let_killed_workers_go(jobs: Sequence[Job]) -> None:
    """joblib kills them without waiting, and their records can only be written once their locks are free."""
    deadline = monotonic() + _SECONDS_TO_DIE
    while any(job.folder.in_use() for job in jobs) and monotonic() < deadline:
        sleep(0.1)


def _kind(launcher: DictConfig) -> str:
    return str(launcher._target_).rpartition(".")[2]


@contextmanager
def _hydras_state_kept() -> Iterator[None]:
    """With one job at a time, joblib's launcher runs it here, and replaces Hydra's singletons with the job's."""
    before = Singleton._instances
    try:
        yield
    finally:
        Singleton._instances = before


@contextmanager
def _sweep_dir(runs_dir: Path) -> Iterator[Path]:
    """Afterwards, only a launcher's logs stay."""
    parent = runs_dir.absolute() / ".sweeps"
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:6]}"
    try:
        yield folder
    finally:
        shutil.rmtree(folder / "jobs", ignore_errors=True)
        for each in [*folder.glob("*"), folder]:
            with suppress(OSError):  # not an empty folder
                each.rmdir()
