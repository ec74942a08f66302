"""What Hydra's Slurm launcher lacks: requeueing by default, waiting for every job, and cancelling them."""

import getpass
import logging
import os
import re
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from time import sleep

from omegaconf import DictConfig, open_dict

from dgbench.common.errors import UserError

log = logging.getLogger(__name__)

#: Bounded, since a job that reaches no checkpoint within the time limit would begin again for ever.
REQUEUES_AFTER_TIMEOUT = 50
_LONGEST_PAUSE_SECONDS = 60.0
_DEFAULT_MAX_ARRAY_SIZE = 1001


def prepare(launcher: DictConfig, overrides: Sequence[str]) -> None:
    if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel", "scontrol"))):
        raise UserError("Slurm's commands are not on PATH. Run this on the cluster, or use hydra/launcher=joblib.")
    if launcher.nodes != 1 or launcher.tasks_per_node != 1:
        raise UserError("A run is one process. Leave hydra.launcher.nodes and hydra.launcher.tasks_per_node at 1.")
    if not any("hydra.launcher.max_num_timeout=" in each for each in overrides):
        launcher.max_num_timeout = launcher.max_num_timeout or REQUEUES_AFTER_TIMEOUT
    with open_dict(launcher.additional_parameters):
        launcher.additional_parameters.setdefault("requeue", True)  # some clusters' default is not to


def arrays(jobs: int) -> list[range]:
    """The jobs' numbers, in arrays that this cluster accepts."""
    config = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True, check=False).stdout
    limits = map(int, re.findall(r"(?:MaxArraySize *= *|max_array_tasks=)(\d+)", config))
    size = max(1, min(limits, default=_DEFAULT_MAX_ARRAY_SIZE))  # 0 allows only single jobs
    return [range(jobs)[start : start + size] for start in range(0, jobs, size)]


def submit_and_wait(submit: Callable[[], object], logs: Path) -> None:
    """Return once no job is left in the queue. `logs` is submitit's folder.

    Hydra's own wait, in `submit`, ends at the first job that Slurm kills, or never on a cluster without accounting.
    """
    outcome: Future[object] = Future()
    earlier = _job_ids(logs)
    # Without accounting, submitit warns at every poll that it cannot see the jobs' state. Here squeue is asked.
    logging.getLogger("submitit").addFilter(lambda record: "Bypassing sacct error" not in record.getMessage())

    def submitted() -> list[str]:
        return sorted(_job_ids(logs) - earlier)

    def in_background() -> None:
        try:
            outcome.set_result(submit())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=in_background, daemon=True).start()
    try:
        while not wait([outcome], timeout=0.2).done and not submitted():
            pass
        if not submitted():
            reason = str(outcome.exception()).strip()
            raise UserError(f"Slurm refused the jobs. Check the hydra.launcher keys. It said: {reason}")
        log.info("Submitted as Slurm job %s. The logs are in %s", ", ".join(submitted()), logs)
        pause = 1.0
        while not (outcome.done() and outcome.exception() is None) and _any_queued(submitted()):
            if outcome.done():
                sleep(pause)
            wait([outcome], timeout=pause)
            pause = min(pause * 1.2, _LONGEST_PAUSE_SECONDS)
    except KeyboardInterrupt:
        ids = submitted()
        if ids:
            log.info("Cancelling Slurm job %s.", ", ".join(ids))
            subprocess.run(["scancel", *ids], check=False)
        raise


def in_a_job() -> bool:
    return "SUBMITIT_EXECUTOR" in os.environ


@contextmanager
def warning_blocked() -> Iterator[None]:
    """A process started meanwhile never gets Slurm's warning of a timeout, which would end it. This one still does."""
    if not in_a_job():
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGUSR2})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _job_ids(logs: Path) -> set[str]:
    """An array's stands for its tasks."""
    return {file.name.partition("_")[0] for file in logs.glob("*/*_submitted.pkl")}


def _any_queued(ids: Sequence[str]) -> bool:
    """Also true if the controller does not answer, which says nothing of the jobs."""
    command = ["squeue", "--noheader", "--all", "--format=%F", f"--user={getpass.getuser()}"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return answer.returncode != 0 or not set(answer.stdout.split()).isdisjoint(ids)
