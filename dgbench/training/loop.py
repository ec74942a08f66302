"""The training loop. It knows no method by name."""

import logging
from collections.abc import Callable

from dgbench.runs.record import Status, TrainingRecord
from dgbench.training.assembly import Assembly
from dgbench.training.checkpoints import Checkpoints
from dgbench.training.device import if_memory_runs_out
from dgbench.training.state import TrainingState
from dgbench.training.tracking.base import Tracker
from dgbench.training.trainer import Diverged

log = logging.getLogger(__name__)


def train(assembly: Assembly, tracker: Tracker, after_checkpoint: Callable[[TrainingRecord], None]) -> TrainingRecord:
    """Train from the last checkpoint, if there is one, and store the weights that the rules select."""
    settings = assembly.run.settings.train
    size = "train.batch_per_domain" if settings.batch_per_domain else "train.batch_size"
    with if_memory_runs_out("training", f"Lower {size} or dataset.image_size, or set precision=bf16"):
        state = TrainingState(assembly)
        checkpoints = Checkpoints(state, after_checkpoint)
        checkpoints.restore()
        tracker.began(state.outline())
        try:
            status = _take_steps(state, checkpoints, tracker)
        except Diverged as fault:
            return state.finish("diverged", f"{fault} in epoch {state.clock.epoch_of(state.step - 1) + 1}")
    if status == "stopped":
        return state.finish(status, f"stopped by a callback after {state.step:,} of {state.clock.steps:,} steps")
    if state.step < state.clock.steps:
        cause = "train.patience" if settings.patience else "train.average"
        log.info("  ended early by %s, after step %d of %d", cause, state.step, state.clock.steps)
    return state.finish(status)


def _take_steps(state: TrainingState, checkpoints: Checkpoints, tracker: Tracker) -> Status:
    trainer, clock, meter = state.trainer, state.clock, state.meter
    if state.step == 0:
        trainer.prepare()

    while state.step < clock.steps:
        epoch = clock.epoch_of(state.step)
        for batch in state.enter_epoch(epoch):
            rate = clock.learning_rate(batch.step)
            trainer.optimisers.set_learning_rate(rate)
            with state.noting_memory(epoch):
                loss = trainer.step(batch)
            if trainer.average and trainer.method.is_at_work(epoch, batch.step):
                trainer.average.after_step()
            state.step += 1
            meter.add(loss, trainer.take_logged(), len(batch.labels), rate)
            tracker.stepped(state.step, len(batch.labels), meter.mean_loss)

            line = state.validate_and_select(epoch) if clock.validates(state.step) else None
            if clock.ends_an_epoch(state.step):
                trainer.end_epoch(epoch)
            if line and (state.step == clock.steps or state.ends_early()):
                tracker.evaluated(line)
                return "done"

            if checkpoints.is_due(after_validation=line is not None):
                checkpoints.save()
            if line and tracker.evaluated(line):
                checkpoints.save()
                return "stopped"
    return "done"
