"""Takes a run to its record: skips it, resumes it or trains it, and notes how that ended."""

import logging
import traceback
from collections.abc import Sequence

from dgbench.common.errors import UserError, collecting
from dgbench.common.files import full_disk, remove_leftovers, require_writable, write_atomically
from dgbench.common.settings import Settings
from dgbench.runs.folder import RunFolder
from dgbench.runs.record import TO_RESUME, Record, TrainingRecord
from dgbench.training.plan import Run
from dgbench.training.tracking.base import Tracker, Trackers
from dgbench.training.tracking.progress import ConsoleTracker, ProgressFile
from dgbench.training.tracking.tensorboard import TensorBoardTracker, require_tensorboard
from dgbench.training.tracking.wandb import WandbTracker

log = logging.getLogger(__name__)

STOPPED = f"stopped by a signal; {TO_RESUME}"


def check(runs: Sequence[Run], started: float, here: bool = True) -> None:
    """Raise now whatever would stop one of `runs` later.

    `started` is when the command began. `here` is False if the runs may train on another machine.
    """
    if any(run.settings.logger.name == "tensorboard" for run in runs):
        require_tensorboard()
    kinds = {}
    for run in runs:
        if finished_record(run, started) is not None:
            continue
        if not run.settings.rerun and run.folder.has_only_records():
            raise UserError(
                f"{run} needs a new score, but {run.folder.path} holds only records, and no weights. "
                "Set runs_dir to another folder, or pass rerun=true, which trains again and replaces those records."
            )
        run.folder.read_training()  # refuses a newer format
        kinds[_kind(run)] = run
    for run in kinds.values():
        require_writable(run.settings.runs_dir, "runs_dir")
        run.data.decode(run.sources + run.targets)
        from dgbench.training.assembly import Assembly
        from dgbench.training.checks import raise_doubts
        from dgbench.training.device import available_device

        if here:
            available_device(run.settings.device)
        assembly = Assembly(run, device="cpu", on_images=True)
        assembly.check()
        raise_doubts(assembly)


def _kind(run: Run) -> tuple[str, ...]:
    """One run stands for all that differ only in values which cannot be wrong once they are within their range."""
    drawn = [key.partition(".")[2] for key in run.settings.searched] if run.settings.draw else []
    rates = {"lr", "momentum", "weight_decay", "label_smoothing", *drawn}
    varying = dict.fromkeys(["seed", "overrides", "changed", "swept", "draw"], True) | {
        "method": {"options", "parts"},
        "train": rates,
    }
    options = []
    for part in run.settings.method.members:
        harmless = ("p", "alpha", *drawn) if part.import_path.startswith("dgbench.") else ()
        options.append({name: value for name, value in part.arguments(training=True).items() if name not in harmless})
    return run.settings.model_dump_json(exclude=varying), repr(options), *run.targets  # type: ignore[arg-type]


def execute_together(
    runs: Sequence[Run], started: float, runs_left: int = 1, trackers: Sequence[Tracker] = ()
) -> list[Record]:
    """The records of runs that share a training, whether they end done, diverged or failed.

    `trackers` follow it beside the console and the logger. What they raise, like an interruption, stops the run,
    is noted in its record, and reaches the caller.
    """
    first, logger = runs[0], _logger(runs[0])
    finished = [record for run in runs if (record := finished_record(run, started))]
    if len(finished) == len(runs):
        log.info("%s: already %s. (rerun=true trains it again.)", first, finished[0].status)
        if not any(logger.lacks(record) for record in finished):
            return finished

    callers = Trackers(trackers)
    tracker = Trackers([ConsoleTracker(runs_left), ProgressFile(first.folder.progress), logger, callers])
    records = []
    training_error = None
    with first.folder.lock(), tracker:
        for run in runs:
            record = finished_record(run, started)  # perhaps by the process that held the lock
            if record is None:
                record = run.new_record()
                if training_error is None:
                    _attempt(run, record, started, tracker, callers)
                else:
                    note_failure(run.folder, record, training_error)
                if _finished_training(run, started) is None:  # it would fail for the other runs too
                    training_error = record.error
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


def _attempt(run: Run, record: Record, started: float, tracker: Tracker, callers: Trackers) -> None:
    try:
        with collecting(record.warnings):
            _train_and_score(run, record, started, tracker)
    except KeyboardInterrupt:
        note_failure(run.folder, record, STOPPED)
        raise
    except Exception as error:
        if error is callers.raised:
            note_failure(run.folder, record, f"stopped by a callback ({type(error).__name__}); {TO_RESUME}")
            raise
        note_failure(run.folder, record, cause_of(error), traceback.format_exc())
        log.error("%s failed: %s", run, record.error)


def _train_and_score(run: Run, record: Record, started: float, tracker: Tracker) -> None:
    folder, path = run.folder, run.folder.record(run.score_id)
    earlier = folder.read_record(run.score_id)
    if earlier and folder.resume.is_file() and not run.settings.rerun:
        record.history = earlier.history  # the checkpoint's lines, should this attempt add none

    from dgbench.training.assembly import Assembly
    from dgbench.training.checks import raise_doubts
    from dgbench.training.crowding import sharing_the_cores
    from dgbench.training.loop import train
    from dgbench.training.scoring import score

    def keep_history(training: TrainingRecord) -> None:
        record.history = list(training.history)  # a copy, so that a failed record has checkpointed lines only
        record.save(path)

    remove_leftovers(folder.path)
    folder.stop_mark.unlink(missing_ok=True)
    path.with_name("traceback.txt").unlink(missing_ok=True)
    assembly = Assembly(run)
    record.counts = assembly.counts() | raise_doubts(assembly)
    record.save(path)

    training = _finished_training(run, started)
    if training is None:
        _forget_earlier_training(run, started)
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
            score(assembly, training, record)
    # A table must never take part of a training for the whole of it.
    record.status = "failed" if training.status == "stopped" else training.status
    record.save(path)


def _forget_earlier_training(run: Run, started: float) -> None:
    folder = run.folder
    folder.training.unlink(missing_ok=True)
    if folder.resume.is_file() and not _is_recent_enough(run.settings, folder.resume.stat().st_mtime, started):
        folder.resume.unlink()
    if not folder.resume.is_file():  # new curves need a new wandb run
        folder.tracking.unlink(missing_ok=True)


def finished_record(run: Run, started: float) -> Record | None:
    record = run.folder.read_record(run.score_id)
    return record if stands(record, run.settings, started) else None


def stands(record: Record | None, settings: Settings, started: float) -> bool:
    """Whether a command that began at `started` takes the record as it is."""
    if record is None or record.status not in ("done", "diverged"):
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
