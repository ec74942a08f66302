"""Runs jobs side by side on this machine. Each has a process of its own, so that its crash ends no other."""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory

from joblib import cpu_count, effective_n_jobs

from dgbench.common.errors import UserError
from dgbench.runs.record import TO_RESUME
from dgbench.training.execute import STOPPED
from dgbench.training.job import Job

log = logging.getLogger(__name__)

_SECONDS_TO_STOP = 20
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
#: The statuses of a process that was asked to end. Windows has no SIGKILL, and no negative status.
_STOPPED, _KILLED = (128 + signal.SIGINT, -signal.SIGINT, -signal.SIGTERM), -9


def run_in_parallel(jobs: Sequence[Job], n_jobs: int) -> None:
    """`n_jobs` is as in joblib, but -1 means one per GPU where there are any."""
    if n_jobs == 0:
        raise UserError("hydra.launcher.n_jobs=0 would run nothing. Give a positive number, or leave it out.")
    gpus = _visible_gpus() if any(map(_picks_a_gpu, jobs)) else []
    at_once = min(len(jobs), len(gpus) if gpus and n_jobs == -1 else effective_n_jobs(n_jobs))
    log.info("Jobs to run: %d, of which %d at a time.", len(jobs), at_once)
    with TemporaryDirectory(prefix="dgbench-") as folder, ThreadPoolExecutor(at_once) as threads:
        workers = _Workers(Path(folder), gpus, at_once)
        try:
            list(threads.map(workers.run, range(len(jobs)), jobs))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            workers.stop()


class _Workers:
    def __init__(self, folder: Path, gpus: Sequence[str], at_once: int) -> None:
        self._folder, self._processes, self._is_stopping = folder, list[subprocess.Popen[str]](), False
        threads = os.environ.get("OMP_NUM_THREADS", str(max(1, cpu_count() // at_once)))
        self._environment = (
            dict.fromkeys(_THREAD_COUNTS, threads) | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        )
        #: One for each job that may run, so that two share a GPU only when every GPU has one.
        self._free_gpus: SimpleQueue[str | None] = SimpleQueue()
        for gpu in islice(cycle(gpus or [None]), at_once):
            self._free_gpus.put(gpu)

    def run(self, number: int, job: Job) -> None:
        file, gpu = self._folder / f"{number}.json", self._free_gpus.get()
        file.write_text(job.model_dump_json(), encoding="utf-8")
        try:
            status = self._relayed(file, {"CUDA_VISIBLE_DEVICES": gpu} if gpu and _picks_a_gpu(job) else {})
        finally:
            self._free_gpus.put(gpu)
        if status in _STOPPED or (status and self._is_stopping):
            job.note_end("stopped", STOPPED)
        elif status:
            crash = file.with_suffix(".crash")
            job.note_end("failed", _cause_of_death(status), (crash.is_file() and crash.read_text()) or None)

    def stop(self) -> None:
        self._is_stopping = True
        running = [process for process in self._processes if process.poll() is None]
        for process in running:
            process.terminate()
        for process in running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            process.kill()

    def _relayed(self, file: Path, environment: dict[str, str]) -> int:
        """The exit status of the job's process, whose lines are shown under its number."""
        with subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "dgbench.training.job", file],
            env=self._environment | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            self._processes.append(process)
            if self._is_stopping:
                process.kill()
            for line in process.stdout or ():
                print(f"[{file.stem}] {line}", end="", file=sys.stderr, flush=True)
            return process.wait()


def _picks_a_gpu(job: Job) -> bool:
    return job.variants[0].settings.device in ("auto", "cuda")


def _visible_gpus() -> list[str]:
    """Those that PyTorch can use, as CUDA_VISIBLE_DEVICES names them."""
    from dgbench.training.device import usable_indices

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [named.split(",")[index].strip() if named else str(index) for index in usable_indices()]


def _cause_of_death(status: int) -> str:
    if status == _KILLED:
        how = "was killed (SIGKILL), most often for lack of memory"
    elif status < 0:
        how = f"died of signal {-status} ({signal.strsignal(-status)})"
    else:
        how = f"ended with exit status {status}"
    return f"its process {how}; {TO_RESUME}"
