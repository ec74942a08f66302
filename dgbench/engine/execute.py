"""Takes a run to its record: skips it, resumes it or trains it, and notes how that ended."""

import errno
import logging
import traceback
from collections.abc import Sequence

from dgbench.engine.plan import Run
from dgbench.errors import UserError
from dgbench.files import remove_leftovers, require_writable, write_atomically
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import Record, Training

log = logging.getLogger(__name__)

STOPPED = "stopped by a signal; repeat the command to resume"


def check(runs: Sequence[Run], started: float, here: bool = True) -> None:
    """Raise now whatever would stop one of `runs` later.

    `started` is when the command began. `here` is False if the runs may train on another machine.
    """
    for run in runs:
        if finished_record(run, started) is None:
            require_writable(run.settings.runs_dir, "runs_dir")
            run.data.decode(run.sources + run.targets)
            from dgbench.engine.assembly import Assembly
            from dgbench.engine.device import available_device

            if here:
                available_device(run.settings.device)
            Assembly(run, device="cpu").check()


def execute_together(runs: Sequence[Run], started: float, runs_left: int = 1) -> list[Record]:
    """`execute` for runs that share a training."""
    return [execute(run, started, runs_left) for run in runs]


def execute(run: Run, started: float, runs_left: int = 1) -> Record:
    """The run's record, whether it ends done, diverged or failed. An interruption is noted and raised."""
    if finished := finished_record(run, started):
        log.info("%s: already %s. (rerun=true trains it again.)", run, finished.status)
        return finished
    record = run.new_record()
    with run.folder.lock():
        if finished := finished_record(run, started):  # by the process that held the lock
            return finished
        try:
            _train_and_score(run, record, started, runs_left)
        except KeyboardInterrupt:
            note_failure(run.folder, record, STOPPED)
            raise
        except Exception as error:
            note_failure(run.folder, record, cause_of(error), traceback.format_exc())
            log.error("%s failed: %s", run, record.error)
    return record


def _train_and_score(run: Run, record: Record, started: float, runs_left: int) -> None:
    from dgbench.engine.assembly import Assembly
    from dgbench.engine.scoring import score
    from dgbench.engine.training import train

    folder, path = run.folder, run.folder.record(run.score_id)
    remove_leftovers(folder.path)
    path.with_name("traceback.txt").unlink(missing_ok=True)
    assembly = Assembly(run)
    record.counts = assembly.counts()
    record.save(path)

    def keep_history(training: Training) -> None:
        record.history = training.history
        record.save(path)

    training = _finished_training(run, started)
    if training is None:
        folder.training.unlink(missing_ok=True)
        if run.settings.rerun and folder.resume.is_file() and folder.resume.stat().st_mtime < started:
            folder.resume.unlink()
        training = train(assembly, runs_left, keep_history)
        folder.drop_scores_of_other_weights(training.weights_hash)
        training.save(folder.training)
    folder.resume.unlink(missing_ok=True)

    record.history, record.diagnostics, record.error = training.history, training.diagnostics, training.error
    record.provenance |= training.provenance | {
        "weights_hash": training.weights_hash,
        "finished": training.finished,
    }
    if training.status == "done":
        score(assembly, training, record)
    else:
        log.error("%s diverged: %s. Try a lower train.lr.", run, training.error)
    record.status = training.status
    record.save(path)


def finished_record(run: Run, started: float) -> Record | None:
    record = run.folder.read_record(run.score_id)
    if record is None or record.status not in ("done", "diverged"):
        return None
    return record if _stands(run, record.provenance.get("finished", 0), started) else None


def _finished_training(run: Run, started: float) -> Training | None:
    training = run.folder.read_training()
    return training if training is not None and _stands(run, training.finished, started) else None


def _stands(run: Run, finished: float, started: float) -> bool:
    """`rerun` sets aside what is older than the command, so that a sweep over α still trains once."""
    return not run.settings.rerun or finished >= started


def cause_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is full ({error.strerror}). Free some space and repeat the command to resume"
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def note_failure(folder: RunFolder, record: Record, cause: str, trace: str | None = None) -> None:
    record.status, record.error = "failed", cause
    path = folder.record(record.score_id)
    try:
        record.save(path)
        if trace is not None:
            write_atomically(path.with_name("traceback.txt"), trace)
            log.info("The traceback is in %s", path.with_name("traceback.txt"))
    except (OSError, ValueError) as error:
        log.warning("Could not note the failure in %s: %s.", path, error)
