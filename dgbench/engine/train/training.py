"""Takes a training through its epochs: selects among them, checkpoints each, and resumes."""

import io
import logging
import time
from collections.abc import Callable

import numpy as np
import torch

from dgbench.engine.assembly import Assembly
from dgbench.engine.train.loop import Diverged, Trainer
from dgbench.files import write_atomically
from dgbench.hashing import hash_file, hash_value
from dgbench.methods import Method
from dgbench.models.winograd import used_winograd
from dgbench.runs.checkpoint import Tensors, load_tensors, save_tensors, snapshot, under_prefix, with_prefix
from dgbench.runs.provenance import software
from dgbench.runs.record import DamagedFile, TrainingRecord
from dgbench.tracking.base import Outline, Tracker

log = logging.getLogger(__name__)


def train(assembly: Assembly, tracker: Tracker, after_epoch: Callable[[TrainingRecord], None]) -> TrainingRecord:
    """Train to the end, or until it diverges, and store the weights that the rules select."""
    state = _State(assembly)
    training, trainer = state.training, state.trainer
    first, epochs = len(training.history), assembly.run.settings.train.epochs
    outline = state.outline()
    step = outline.first_step
    tracker.began(outline)
    if first == 0:
        trainer.prepare()
    saved = time.perf_counter()
    for epoch in range(first, epochs):
        started = time.perf_counter()
        try:
            training.history.append(trainer.run_epoch(epoch, step, tracker))
            candidate = state.candidate(epoch)
        except Diverged as cause:
            training.status, training.error = "diverged", f"{cause} in epoch {epoch + 1}"
            break
        state.select(epoch, candidate)
        trainer.end_epoch(epoch)
        training.history[-1]["seconds"] = time.perf_counter() - started
        if epoch == epochs - 1 or time.perf_counter() - saved >= assembly.runtime.speed.checkpoint_seconds:
            state.save_checkpoint()
            after_epoch(training)
            saved = time.perf_counter()
        step = int(training.history[-1]["step"] or 0)
        tracker.evaluated(training.history[-1])
    else:
        state.save_selected()
        training.status = "done"
    training.diagnostics = state.diagnostics()
    training.finished = time.time()
    training.provenance = {
        **software(),
        "hardware": assembly.runtime.hardware(),
        "precision": assembly.runtime.precision,
        "speed": state.speed_as_used(),
        "machines": training.provenance["machines"],
        "timings": {"train_seconds": sum(line.get("seconds") or 0 for line in training.history)},
    }
    return training


class _State:
    """All that a training needs to go on after an epoch, kept in one file so that it is never half-updated."""

    def __init__(self, assembly: Assembly) -> None:
        settings = assembly.run.settings
        self.assembly = assembly
        self.folder = assembly.run.folder
        self.method = assembly.method(training=True)
        self.trainer = Trainer(self.method, assembly.sources, assembly.task, settings.seed, settings.eval.metric)
        self.averaged = assembly.method(training=True) if self.trainer.average else None
        self.training = TrainingRecord()
        #: Rule → the weights that it selects so far; for the oracle, their outputs on the target.
        self.kept: dict[str, Tensors] = {}
        if self.folder.resume.is_file():
            self._restore()
        self._note_machine()

    def outline(self) -> Outline:
        run, runtime, history = self.assembly.run, self.assembly.runtime, self.training.history
        steps_per_epoch = len(self.assembly.sources.epoch_order(self.method, np.random.default_rng(0)))
        return Outline(
            title=f"{run} (run {run.id})",
            settings=run.settings,
            counts=self.assembly.counts(),
            steps=run.settings.train.epochs * steps_per_epoch,
            evaluations=run.settings.train.epochs,
            steps_per_epoch=steps_per_epoch,
            first_step=int(history[-1].get("step") or len(history) * steps_per_epoch) if history else 0,
            history=tuple(history),
            device=str(runtime.device),
            fast_bf16=runtime.has_fast_bf16(),
        )

    def candidate(self, epoch: int) -> Method | None:
        """The model that this epoch offers for selection. If it is an average, the history shows its validation."""
        if epoch < self.method.warmup_epochs:
            return None
        if self.trainer.average is None or self.averaged is None:
            return self.method
        line = self.training.history[-1]
        line["unaveraged_loss"], line["unaveraged_accuracy"] = line["val_loss"], line["val_accuracy"]
        weights = self.trainer.average.after_epoch(self._unaveraged_losses(), final=self._is_last(epoch))
        if weights is None:
            return None
        self.trainer.refresh(self.averaged, weights)
        line |= self.trainer.validate(self.averaged)
        return self.averaged

    def select(self, epoch: int, candidate: Method | None) -> None:
        settings, task = self.assembly.run.settings, self.assembly.task
        metric, model = settings.eval.metric, candidate or self.method
        if candidate and self._improves("source_val", f"val_{metric}"):
            self._keep("source_val", snapshot(model))
        if self._is_last(epoch):
            self._keep("last", snapshot(model))
        if settings.eval.oracle:
            target = self.assembly.target
            outputs, counted = task.predict(model, target), target.counted()
            scores = task.metrics(np.nan_to_num(outputs[counted]), target.take(counted), ["accuracy", metric])
            self.training.history[-1] |= {f"target_{name}": value for name, value in scores.items()}
            if candidate and self._improves("oracle", f"target_{metric}"):
                self._keep("oracle", {"outputs": torch.from_numpy(outputs)})

    def diagnostics(self) -> dict[str, float]:
        figures = {name: value for part in self.method.parts for name, value in part.diagnostics().items()}
        if self.trainer.average and self.training.status == "done":
            figures |= self.trainer.average.diagnostics(self._unaveraged_losses(), self.method.warmup_epochs + 1)
        return figures

    def speed_as_used(self) -> dict[str, object]:
        speed = self.assembly.runtime.speed.model_dump() | {"winograd": used_winograd(self.method)}
        return speed if self.trainer.compiled else speed | {"compile": "none"}

    def save_checkpoint(self) -> None:
        parts = {"method": snapshot(self.method), "optimisers": self.trainer.optimisers.state(), **self.kept}
        if self.trainer.average:
            parts["average"] = self.trainer.average.state()
        tensors = {name: t for part, each in parts.items() for name, t in with_prefix(part, each).items()}
        save_tensors(self.folder.resume, tensors, training=self.training.model_dump_json())

    def save_selected(self) -> None:
        for rule in ("source_val", "last"):
            save_tensors(self.folder.weights(rule), self.kept[rule])
        if "oracle" in self.kept:
            buffer = io.BytesIO()
            np.save(buffer, self.kept["oracle"]["outputs"].numpy())
            write_atomically(self.folder.oracle_outputs, buffer.getvalue())
        hashes = [hash_file(self.folder.weights(rule)) for rule in ("source_val", "last")]
        self.training.weights_hash = hash_value(hashes)[:16]

    def _note_machine(self) -> None:
        """A resumed run may have trained on several."""
        machines, here = self.training.provenance.setdefault("machines", []), self.assembly.runtime.hardware()
        if here not in machines:
            machines.append(here)

    def _is_last(self, epoch: int) -> bool:
        return epoch == self.assembly.run.settings.train.epochs - 1

    def _unaveraged_losses(self) -> list[float]:
        return [line["unaveraged_loss"] or 0 for line in self.training.history[self.method.warmup_epochs :]]

    def _improves(self, rule: str, column: str) -> bool:
        """Ties go to the earlier epoch."""
        history, best = self.training.history, self.training.selected.get(rule)
        return best is None or (history[-1][column] or 0) > (history[best - 1][column] or 0)

    def _keep(self, rule: str, tensors: Tensors) -> None:
        self.training.selected[rule] = len(self.training.history)
        self.kept[rule] = tensors

    def _restore(self) -> None:
        try:
            tensors, metadata = load_tensors(self.folder.resume)
        except DamagedFile as reason:
            log.warning("%s. Training starts over.", reason)
            return
        self.training = TrainingRecord.model_validate_json(metadata["training"])
        self.method.load_state_dict(under_prefix("method", tensors))
        self.trainer.optimisers.load_state(under_prefix("optimisers", tensors))
        if self.trainer.average:
            self.trainer.average.load_state(under_prefix("average", tensors))
        self.kept = {rule: under_prefix(rule, tensors) for rule in self.training.selected}
