"""All that a training needs to go on after a step, kept in one file so that it is never half-updated."""

import logging
from collections.abc import Callable
from time import perf_counter

from dgbench.common.errors import listing
from dgbench.runs import migration
from dgbench.runs.record import DamagedFile, TrainingRecord
from dgbench.runs.tensors import copied, load_checked, save_checked, snapshot, under_prefix, with_prefix
from dgbench.style import ConstStyle
from dgbench.training.plain_attributes import fingerprint_attributes
from dgbench.training.seeds import random_states
from dgbench.training.state import TrainingState

log = logging.getLogger(__name__)


class Checkpoints:
    def __init__(self, state: TrainingState, after_saving: Callable[[TrainingRecord], None]) -> None:
        self.state = state
        self.after_saving = after_saving
        self.path = state.assembly.run.folder.resume
        self.speed = state.assembly.runtime.speed
        self.saved_at = perf_counter()
        self.has_warned = False

    def is_due(self, after_validation: bool) -> bool:
        if after_validation and self.speed.checkpoint_at_validation:
            return True
        return perf_counter() - self.saved_at >= self.speed.checkpoint_seconds

    def save(self) -> None:
        state, trainer = self.state, self.state.trainer
        if not (state.clock.ends_an_epoch(state.step) or self._can_resume_within_the_epoch()):
            return
        with state.meter.paused():
            parts = {
                "method": snapshot(state.method),
                "epoch_start": state.weights_at_epoch_start,
                "optimisers": trainer.optimisers.state(),
                "average": trainer.average.state() if trainer.average else {},
                "meter": state.meter.state(),
                "random": random_states(state.random, trainer.runtime.device),
                **{f"styles/{name}": copied(layer.collected()) for name, layer in self._collecting_layers().items()},
                # The next validation replaces the last weights anyway.
                **{rule: kept for rule, kept in state.selection.kept.items() if rule != "last"},
            }
            tensors = {name: t for part, each in parts.items() for name, t in with_prefix(part, each).items()}
            save_checked(self.path, tensors, training=state.training.model_dump_json(), step=str(state.step))
            self.after_saving(state.training)
        self.saved_at = perf_counter()

    def restore(self) -> None:
        if not self.path.is_file():
            return
        try:
            tensors, metadata = load_checked(self.path)
        except DamagedFile as reason:
            log.warning("%s. Training starts over.", reason)
            return
        state, trainer = self.state, self.state.trainer
        migration.checkpoint(metadata, state.clock.first_step)
        stored = TrainingRecord.model_validate_json(metadata["training"])
        state.training.history, state.training.selected = stored.history, stored.selected
        state.training.provenance |= {key: value for key, value in stored.provenance.items() if key == "step_bytes"}
        machines = state.training.provenance["machines"]
        machines[:0] = [each for each in stored.provenance.get("machines", []) if each not in machines]
        state.method.load_state_dict(under_prefix("method", tensors))
        trainer.optimisers.load_state(under_prefix("optimisers", tensors))
        if trainer.average:
            trainer.average.load_state(under_prefix("average", tensors))
        state.selection.kept = {rule: under_prefix(rule, tensors) for rule in stored.selected}
        state.step = int(metadata["step"])
        if meter := under_prefix("meter", tensors):
            state.meter.load_state(meter)
        state.weights_at_epoch_start = under_prefix("epoch_start", tensors)
        state.random_states_to_resume = under_prefix("random", tensors)
        for name, layer in self._collecting_layers().items():
            if collected := under_prefix(f"styles/{name}", tensors):
                layer.restore_collected(collected)

    def _collecting_layers(self) -> dict[str, ConstStyle]:
        return {name: each for name, each in self.state.method.named_modules() if isinstance(each, ConstStyle)}

    def _can_resume_within_the_epoch(self) -> bool:
        before, now = self.state.attributes_at_epoch_start, fingerprint_attributes(self.state.method)
        changed = [name for name in now if now[name] != before.get(name)]
        if changed and not self.has_warned:
            self.has_warned = True
            log.info(
                "  Checkpoints wait for the epoch's end, since they cannot hold %s, which changes within an epoch. "
                "Keep it in a buffer, or derive it from batch.step.",
                listing(changed),
            )
        return not changed
