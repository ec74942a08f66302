"""The process that trains one job of a parallel launcher. `supervisor` starts it."""

import faulthandler
import logging
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

from dgbench.common.console import show_messages
from dgbench.common.errors import leave_the_console_to_the_command
from dgbench.launch import slurm
from dgbench.launch.job import Job
from dgbench.training.execute import cause_of, execute_together

log = logging.getLogger("dgbench.launch.worker")


def main(job_file: Path, crash_file: Path) -> None:
    show_messages()
    leave_the_console_to_the_command()
    job = Job.load(job_file)
    with crash_file.open("w") as crash:
        faulthandler.enable(crash)
        try:
            _handle_signals(job)
            threading.Thread(target=_stop_with_the_supervisor, daemon=True).start()
            execute_together(job.runs(), job.command_started)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except Exception as error:
            job.note_failure(cause_of(error), traceback.format_exc())
            log.error("%s failed: %s", job.name, cause_of(error))
        finally:
            faulthandler.disable()


def _handle_signals(job: Job) -> None:
    def leave_a_mark(*_: object) -> None:
        with suppress(OSError):  # the run has no folder yet
            job.folder.stop_mark.touch()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Slurm signals every process of a job, but it is for submitit's handlers in the supervisor to act.
    signal.signal(signal.SIGTERM, leave_a_mark if slurm.in_a_job() else signal.default_int_handler)


def _stop_with_the_supervisor() -> None:
    """Standard input closes when the supervisor wants an end, and also when it is killed."""
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGINT)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
