"""Spreads the jobs that run at once on this machine over its GPUs."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dgbench.common.files import locked_if_free


@dataclass(frozen=True)
class Slots:
    """Slot n is on GPU n modulo their number, and a job takes the first free one. A dead job's lock frees itself."""

    folder: Path
    #: As CUDA_VISIBLE_DEVICES names them. Empty where there is none, or a scheduler assigns them.
    gpus: tuple[str, ...] = ()

    @contextmanager
    def take(self, wanted: bool = True) -> Iterator[dict[str, str]]:
        """Yields the environment variables that confine a process to its GPU."""
        if not (wanted and self.gpus):
            yield {}
            return
        for slot, gpu in enumerate(itertools.cycle(self.gpus)):
            with locked_if_free(self.folder / f"slot-{slot}.lock") as held:
                if held:
                    yield {"CUDA_VISIBLE_DEVICES": gpu}
                    return


def visible_gpus() -> tuple[str, ...]:
    """Those that PyTorch can use."""
    from dgbench.training.device import usable_indices

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return tuple(named.split(",")[index].strip() if named else str(index) for index in usable_indices())


def jobs_at_once(n_jobs: int, jobs: int, gpus: int) -> int:
    """joblib's `n_jobs`, whose default of -1 would put a job per core on the GPUs.

    It is never more than there are jobs, because joblib divides the cores' threads by it.
    """
    from joblib import effective_n_jobs

    return min(jobs, gpus if gpus and n_jobs == -1 else effective_n_jobs(n_jobs))
