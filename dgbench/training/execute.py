"""Takes a run to its record: skips it, resumes it or trains it, and notes how that ended."""

import logging
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dgbench.common.errors import UserError, collecting
from dgbench.common.files import full_disk, remove_leftovers, write_atomically
from dgbench.common.settings import Settings
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import FINISHED, RECORD_NAME, TO_RESUME, Record, Status, TrainingRecord
from dgbench.training.plan import Run
from dgbench.training.tracking.base import Tracker, Trackers
from dgbench.training.tracking.progress import ConsoleTracker, ProgressFile, Queue
from dgbench.training.tracking.tensorboard import TensorBoardTracker
from dgbench.training.tracking.wandb import WandbTracker

if TYPE_CHECKING:
    from dgbench.training.assembly import Assembly

log = logging.getLogger(__name__)

STOPPED = f"stopped by a signal; {TO_RESUME}"


def execute_together(
    runs: Sequence[Run],
    started: float,
    queue: Queue | None = None,
    trackers: Sequence[Tracker] = (),
    ready: "Assembly | None" = None,
) -> list[Record]:
    """The records of runs that share a training, however they end. `started` is when the command began.

    `trackers` follow it beside the console and the logger. What they raise, like an interruption, stops the run,
    is noted in its record, and reaches the caller. `ready` holds the parts of one of the runs, if they are built.
    """
    first, logger = runs[0], _logger(runs[0])
    finished = [record for run in runs if (record := finished_record(run, started))]
    if len(finished) == len(runs) and not any(logger.lacks(record) for record in finished):
        return finished

    callers = Trackers(trackers)
    tracker = Trackers([ConsoleTracker(queue or Queue()), ProgressFile(first.folder.progress), logger, callers])
    records = []
    untrained: Record | None = None
    with first.folder.lock(), tracker:
        for run in runs:
            record = finished_record(run, started)  # perhaps by the process that held the lock
            if record is None:
                record = run.new_record()
                if untrained is None:
                    _attempt(run, record, started, tracker, callers, ready if ready and ready.run is run else None)
                else:
                    note_end(run.folder, record, untrained.status, untrained.error or "")
                if _finished_training(run, started) is None:  # it would fail for the other runs too
                    untrained = record
                tracker.ended(record)
            elif logger.lacks(record):
                logger.ended(record)
            records.append(record)
    return records


def _logger(run: Run) -> Tracker:
    if run.settings.logger.uses_wandb:
        return WandbTracker(run.settings, run.folder.tracking, str(run), run.new_record())
    if run.settings.logger.name == "tensorboard":
        return TensorBoardTracker(run.settings, run.folder)
    return Tracker()


def _attempt(
    run: Run, record: Record, started: float, tracker: Tracker, callers: Trackers, ready: "Assembly | None"
) -> None:
    try:
        with collecting(record.warnings):
            _train_and_score(run, record, started, tracker, ready)
    except KeyboardInterrupt:
        note_end(run.folder, record, "stopped", STOPPED)
        raise
    except Exception as error:
        if error is callers.raised:
            note_end(run.folder, record, "stopped", f"stopped by a callback ({type(error).__name__}); {TO_RESUME}")
            raise
        note_end(run.folder, record, "failed", cause_of(error), traceback.format_exc())
        log.error("%s failed: %s", run, record.error)


def _train_and_score(run: Run, record: Record, started: float, tracker: Tracker, ready: "Assembly | None") -> None:
    folder, path = run.folder, run.folder.record(run.score_id)
    earlier = folder.read_record(run.score_id)
    if earlier and folder.resume.is_file() and not run.settings.rerun:
        record.history = earlier.history  # the checkpoint's lines, should this attempt add none

    from dgbench.training.assembly import Assembly
    from dgbench.training.checks import give_cautions
    from dgbench.training.cpu import sharing_the_cores
    from dgbench.training.loop import train
    from dgbench.training.recording import record_scores

    def keep_history(training: TrainingRecord) -> None:
        record.history = list(training.history)  # a copy, so that a failed record has checkpointed lines only
        record.save(path)

    remove_leftovers(folder.path)
    path.with_name("traceback.txt").unlink(missing_ok=True)
    assembly = ready or Assembly(run)
    record.counts = give_cautions(assembly)
    record.save(path)

    training = _finished_training(run, started)
    if training is None:
        _forget_earlier_training(run, started)
        _tell_of_an_earlier_swad(run)
        with sharing_the_cores():
            training = train(assembly, tracker, keep_history)
        folder.drop_scores_of_other_weights(training.weights_hash)
        if training.weights_hash is None:
            folder.drop_model()  # an earlier training's
        training.save(folder.training)
    if training.status != "stopped":
        folder.resume.unlink(missing_ok=True)

    record.history, record.diagnostics, record.error = training.history, training.diagnostics, training.error
    record.provenance |= training.provenance | {"weights_hash": training.weights_hash, "finished": training.finished}
    if training.status == "diverged":
        log.error("%s diverged: %s. Try a lower train.lr.", run, training.error)
    elif training.weights_hash is not None:
        with sharing_the_cores():
            record_scores(assembly, training, record)
    record.status = training.status
    record.save(path)


def _forget_earlier_training(run: Run, started: float) -> None:
    folder = run.folder
    folder.training.unlink(missing_ok=True)
    if folder.resume.is_file() and not _is_recent_enough(run.settings, folder.resume.stat().st_mtime, started):
        folder.resume.unlink()
    if not folder.resume.is_file():  # new curves need a new wandb run
        folder.tracking.unlink(missing_ok=True)


def _tell_of_an_earlier_swad(run: Run) -> None:
    """Its checkpoint lies under another id, and is of no use."""
    if run.settings.train.average != "swad" or run.folder.resume.is_file():
        return
    own = run.settings.method.name, run.settings.seed, run.sources
    for path in run.folder.path.parent.glob(f"*/scores/*/{RECORD_NAME}"):
        other = RunFolder(path.parents[2]).read_record(path.parent.name)
        if other is None or (other.method, other.seed, other.sources) != own:
            continue
        if other.status == "stopped" and other.config["train"].get("average") == "swad_epochs":
            log.warning("The run %s cannot be resumed: %s.", other.run_id, other.error)


def finished_record(run: Run, started: float) -> Record | None:
    record = run.folder.read_record(run.score_id)
    return record if stands(record, run.settings, started) else None


def stands(record: Record | None, settings: Settings, started: float) -> bool:
    """Whether a command that began at `started` takes the record as it is."""
    if record is None or record.status not in FINISHED:
        return False
    return _is_recent_enough(settings, record.provenance.get("finished", 0), started)


def _finished_training(run: Run, started: float) -> TrainingRecord | None:
    """One that a callback stopped counts only for the command that stopped it. The next one resumes it."""
    training = run.folder.read_training()
    if training is None or (training.status == "stopped" and training.finished < started):
        return None
    return training if _is_recent_enough(run.settings, training.finished, started) else None


def _is_recent_enough(settings: Settings, finished: float, started: float) -> bool:
    """`rerun` sets aside what is older than the command, so that a sweep over α still trains once."""
    return not settings.rerun or finished >= started


def cause_of(error: Exception) -> str:
    if full := full_disk(error):
        return f"{full}. Free some space and {TO_RESUME}"
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def note_end(folder: RunFolder, record: Record, status: Status, cause: str, trace: str | None = None) -> None:
    record.status, record.error = status, cause
    path = folder.record(record.score_id)
    try:
        record.save(path)
        if trace is not None:
            write_atomically(path.with_name("traceback.txt"), trace)
            log.info("The traceback is in %s", path.with_name("traceback.txt"))
    except (OSError, ValueError) as error:
        log.warning("Could not note that in %s: %s.", path, error)
