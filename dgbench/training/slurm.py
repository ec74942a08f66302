"""Runs jobs on Slurm, through submitit, with the keys of Hydra's launcher for it."""

import faulthandler
import getpass
import logging
import re
import shutil
import signal
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from time import sleep
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, FailedSubmissionError

from dgbench.common.errors import UserError
from dgbench.runs.record import TO_RESUME
from dgbench.training.execute import STOPPED
from dgbench.training.job import Job, stop_at_signals

log = logging.getLogger(__name__)

_LONGEST_PAUSE_SECONDS = 60.0
_DEFAULT_MAX_ARRAY_SIZE = 1001
#: What submitit exits with once it has requeued its job.
_REQUEUED = -1
#: submitit takes these as they are, and the others with slurm_ in front.
_OF_ANY_CLUSTER = (
    "timeout_min",
    "cpus_per_task",
    "gpus_per_node",
    "tasks_per_node",
    "mem_gb",
    "nodes",
    "name",
    "stderr_to_stdout",
)


class _OnANode(submitit.helpers.Checkpointable):
    """submitit requeues it at Slurm's warning signal, and the run then resumes from its checkpoint."""

    def __call__(self, as_json: str) -> None:
        job = Job.model_validate_json(as_json)
        faulthandler.enable()
        try:
            stop_at_signals()
            _run_until_requeued(job)
        except KeyboardInterrupt:  # which may also come just after a requeuing
            job.note_end("stopped", STOPPED)
            while True:  # for the warning that may follow a pre-emption's SIGTERM, or else the kill
                signal.pause()


def _run_until_requeued(job: Job) -> None:
    try:
        job.run()
    except SystemExit as end:
        if end.code == _REQUEUED:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Slurm sends one at once, and the job is ending anyway
            job.note_end("stopped", "Slurm has requeued its job, which will resume it")
        raise


def run_on_slurm(jobs: Sequence[Job], keys: Mapping[str, Any], runs_dir: Path) -> None:
    """Return once no job is left in the queue."""
    if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel", "scontrol"))):
        raise UserError("Slurm's commands are not on PATH. Run this on the cluster, or use hydra/launcher=joblib.")
    if keys["nodes"] != 1 or keys["tasks_per_node"] != 1:
        raise UserError("A run is one process. Leave hydra.launcher.nodes and hydra.launcher.tasks_per_node at 1.")
    logs = runs_dir.absolute() / ".sweeps" / f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{uuid.uuid4().hex[:6]}"
    executor, size = _executor(keys, logs), _largest_array()
    if len(jobs) > size:
        log.info("Slurm takes %d jobs in an array, so several arrays run in turn.", size)
    for start in range(0, len(jobs), size):
        array = jobs[start : start + size]
        try:
            submitted = executor.map_array(_OnANode(), [job.model_dump_json() for job in array])
        except (FailedJobError, FailedSubmissionError) as reason:
            raise UserError(
                f"Slurm refused the jobs. Check the hydra.launcher keys. It said: {str(reason).strip()}"
            ) from None
        number = submitted[0].job_id.partition("_")[0]
        log.info("Submitted as Slurm job %s. The logs are in %s", number, logs)
        _wait_for(number)
        for job, on_slurm in zip(array, submitted, strict=True):
            if on_slurm.paths.stdout.exists():
                job.note_end("failed", f"Slurm ended its job early (the logs are in {logs}); {TO_RESUME}")
            else:
                job.note_end("stopped", f"its job left Slurm's queue before it began; {TO_RESUME}")


def _executor(keys: Mapping[str, Any], logs: Path) -> submitit.AutoExecutor:
    keys = {key: value for key, value in keys.items() if key not in ("_target_", "submitit_folder")}
    executor = submitit.AutoExecutor(logs / "%j", cluster="slurm", slurm_max_num_timeout=keys.pop("max_num_timeout"))
    # Some clusters' default is not to requeue.
    keys["additional_parameters"] = {"requeue": True, **keys["additional_parameters"]}
    executor.update_parameters(
        **{key if key in _OF_ANY_CLUSTER else f"slurm_{key}": each for key, each in keys.items()}
    )
    return executor


def _largest_array() -> int:
    config = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True, check=False).stdout
    limits = map(int, re.findall(r"(?:MaxArraySize *= *|max_array_tasks=)(\d+)", config))
    return max(1, min(limits, default=_DEFAULT_MAX_ARRAY_SIZE))  # 0 allows only single jobs


def _wait_for(number: str) -> None:
    """submitit's own wait never ends for a killed job on a cluster without accounting, so squeue is asked."""
    command = ["squeue", "--noheader", "--all", "--format=%F", f"--user={getpass.getuser()}"]
    pause = 1.0
    try:
        while True:
            answer = subprocess.run(command, capture_output=True, text=True, check=False)
            if answer.returncode == 0 and number not in answer.stdout.split():  # no answer says nothing of the jobs
                return
            sleep(pause)
            pause = min(pause * 1.2, _LONGEST_PAUSE_SECONDS)
    except KeyboardInterrupt:
        log.info("Cancelling Slurm job %s.", number)
        subprocess.run(["scancel", number], check=False)
        raise
