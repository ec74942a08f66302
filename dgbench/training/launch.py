"""Takes a command's runs to their records. All are checked first, and then run here, side by side or on Slurm."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from omegaconf import OmegaConf

from dgbench.common.errors import RunFailed, UserError
from dgbench.common.files import require_writable
from dgbench.common.plugins import is_in_memory
from dgbench.common.registry import is_built_in
from dgbench.config.composer import Composer, as_user_errors
from dgbench.config.keys import Keys
from dgbench.reports.records import grouped
from dgbench.runs.record import Record
from dgbench.training.execute import execute_together, finished_record
from dgbench.training.plan import Run, as_jobs
from dgbench.training.tracking.base import Tracker
from dgbench.training.tracking.progress import Queue
from dgbench.training.tracking.tensorboard import require_tensorboard
from dgbench.training.tracking.wandb import require_wandb

if TYPE_CHECKING:
    from dgbench.training.assembly import Assembly

log = logging.getLogger(__name__)

_ROOM_FOR_A_RECORD = 100_000
#: Bounded, since a job that reaches no checkpoint within the time limit would begin again for ever.
_REQUEUES_AFTER_TIMEOUT = 50
_built_backbones: set[str] = set()
_KINDS = {"BasicLauncher": "here", "JoblibLauncher": "joblib", "SlurmLauncher": "slurm"}


@dataclass(frozen=True)
class Launcher:
    kind: Literal["here", "joblib", "slurm"] = "here"
    keys: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, composer: Composer, given: Keys) -> Self:
        """The one that a command's keys, or the files that they choose, name."""
        with as_user_errors():
            keys = cast(dict[str, Any], OmegaConf.to_container(composer.hydra(given).launcher, resolve=True))
        if keys.get("max_num_timeout") == 0 and "hydra.launcher.max_num_timeout" not in given:
            keys["max_num_timeout"] = _REQUEUES_AFTER_TIMEOUT
        if (kind := _KINDS.get(keys["_target_"].rpartition(".")[2])) is None:
            raise UserError("dgbench does not know this launcher. Set hydra/launcher to joblib or submitit_slurm.")
        return cls(kind, keys)  # type: ignore[arg-type]


class Launch:
    """Making one raises whatever would stop one of the runs later. `started` is when the command began."""

    def __init__(self, runs: Sequence[Run], launcher: Launcher | None = None, started: float | None = None) -> None:
        self._jobs, self._launcher, self._started = as_jobs(runs), launcher or Launcher(), started or time()
        #: The parts of the first run to train, which are not built twice.
        self._ready: Assembly | None = None
        self._check([run for job in self._jobs for run in job])

    def run(self, tracker_of: Callable[[Run], Tracker] | None = None) -> None:
        """Every run gets a record, also if its job fails or dies. An interruption is noted and raised."""
        if tracker_of and self._launcher.kind != "here":
            raise UserError("on_evaluation cannot follow the jobs of other processes. Leave out hydra/launcher.")
        jobs = grouped(self._jobs, lambda job: all(finished_record(run, self._started) for run in job))
        finished, waiting = jobs.get(True, []), jobs.get(False, [])
        self._tell_of(finished)
        for job in finished:  # a logger may still lack it
            execute_together(job, self._started)
        if waiting and self._launcher.kind != "here":
            self._run_elsewhere(waiting)
            return
        began = time()
        for done, job in enumerate(waiting):
            queue = Queue(len(waiting) - done, (time() - began) / done if done else 0)
            trackers = [tracker_of(job[0])] if tracker_of else []
            execute_together(job, self._started, queue, trackers, self._take_ready(job))

    def _tell_of(self, finished: Sequence[Sequence[Run]]) -> None:
        for status, own in grouped(finished, lambda job: job[0].stored_record().status).items():
            if len(own) == 1:
                log.info("%s: already %s. (rerun=true trains it again.)", own[0][0], status)
            else:
                log.info(
                    "%d of %d runs: already %s. (rerun=true trains them again.)", len(own), len(self._jobs), status
                )

    def _take_ready(self, job: Sequence[Run]) -> "Assembly | None":
        if self._ready is None or self._ready.run.id != job[0].id:
            return None
        ready, self._ready = self._ready, None  # so that its memory is freed with the job
        return ready

    def _run_elsewhere(self, runs: Sequence[Sequence[Run]]) -> None:
        from dgbench.training.job import Job

        jobs = [Job.of(variants, self._started) for variants in runs]
        if self._launcher.kind == "joblib":
            from dgbench.training.parallel import run_in_parallel

            run_in_parallel(jobs, self._launcher.keys["n_jobs"])
        else:
            from dgbench.training.slurm import run_on_slurm

            run_on_slurm(jobs, self._launcher.keys, runs[0][0].settings.runs_dir)

    def _check(self, runs: Sequence[Run]) -> None:
        kinds: dict[tuple[str, ...], Run] = {}
        for run in runs:
            self._check_settings(run)
            if finished_record(run, self._started) is None:
                _require_weights_to_score(run)
                kinds.setdefault(_kind(run), run)
        # The first to train is built last, so that nothing has drawn a random number since.
        for run in list(kinds.values())[1:]:
            self._check_parts(run, keeps=False)
        if first := next(iter(kinds.values()), None):
            self._check_parts(first, keeps=self._launcher.kind == "here" and not first.settings.is_probe)

    def _check_settings(self, run: Run) -> None:
        settings = run.settings
        if settings.logger.name == "tensorboard":
            require_tensorboard()
        if settings.logger.uses_wandb:
            require_wandb()
        parts: list[Any] = [settings.dataset, settings.backbone, *settings.method.members]
        if self._launcher.kind != "here" and (
            objects := [part.name for part in parts if is_in_memory(part.import_path)]
        ):
            raise UserError(
                f"{objects[0]} is a Python object, which the jobs of other processes do not have. Leave out "
                "hydra/launcher; or put code in a file under config_dir, and list images in a DataFrame."
            )

    def _check_parts(self, run: Run, keeps: bool) -> None:
        require_writable(run.settings.runs_dir, "runs_dir")
        run.data.decode(run.sources + run.targets)  # an unreadable image is told before torch is imported
        from dgbench.training.assembly import Assembly
        from dgbench.training.checks import check_run, give_cautions
        from dgbench.training.device import available_device

        if self._launcher.kind != "slurm":
            available_device(run.settings.device)
        # A frozen backbone takes seconds to build, and what was right for one run is right for the next.
        backbone = repr((run.settings.backbone, run.settings.dataset.size, run.weights))
        is_known = run.settings.is_probe and not run.settings.adapt and backbone in _built_backbones
        assembly = Assembly(run) if keeps else Assembly(run, "cpu", on_images=True, without_backbone=is_known)
        check_run(assembly)
        give_cautions(assembly)
        _built_backbones.add(backbone)
        self._ready = assembly if keeps else None


def _require_weights_to_score(run: Run) -> None:
    if not run.settings.rerun and run.folder.has_only_records():
        raise UserError(
            f"{run} needs a new score, but {run.folder.path} holds only records, and no weights. "
            "Set runs_dir to another folder, or pass rerun=true, which trains again and replaces those records."
        )
    run.folder.read_training()  # refuses a newer format


def _kind(run: Run) -> tuple[str, ...]:
    """One run stands for all that differ only in values which cannot be wrong once they are within their range."""
    drawn = [key.partition(".")[2] for key in run.settings.searched] if run.settings.draw else []
    rates = {"lr", "momentum", "weight_decay", "label_smoothing", *drawn}
    varying = dict.fromkeys(["seed", "given", "changed", "swept", "draw"], True) | {
        "method": {"options", "parts"},
        "train": rates,
    }
    options = []
    for part in run.settings.method.members:
        harmless = ("p", "alpha", *drawn) if is_built_in(part.import_path) else ()
        options.append({name: value for name, value in part.arguments(training=True).items() if name not in harmless})
    return run.settings.model_dump_json(exclude=varying), repr(options), *run.targets  # type: ignore[arg-type]


def require_scores(records: Sequence[Record], runs_dir: Path) -> None:
    """For the end of a command, whose exit status says whether every run has a score."""
    if unscored := sum(record.status != "done" for record in records):
        # A full disk has no room for the record that would say so.
        full = shutil.disk_usage(runs_dir).free < _ROOM_FOR_A_RECORD
        why = f"the disk of {runs_dir} is full. Free some space" if full else "the notes under the table say why"
        raise RunFailed(f"{unscored} of {len(records)} runs failed or diverged; {why}.")
