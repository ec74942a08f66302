"""Keeps what each selection rule prefers so far. This is the only part of training that can see the target."""

import io

import numpy as np
import torch

from dgbench.common.files import write_atomically
from dgbench.methods import Method
from dgbench.runs.record import Epoch, TrainingRecord
from dgbench.runs.selection_rules import FAIR_RULES, RULES
from dgbench.runs.tensors import Tensors, save_tensors, snapshot
from dgbench.training.assembly import Assembly


class Selection:
    def __init__(self, assembly: Assembly, training: TrainingRecord) -> None:
        self.assembly = assembly
        self.settings = assembly.run.settings
        self.training = training
        #: Rule → the weights that it selects; for a rule that uses test data, only their outputs on the target.
        self.kept: dict[str, Tensors] = {}

    def consider(self, line: Epoch, model: Method, selectable: bool) -> None:
        """`line` is the newest of the history, and has the validation scores of `model`."""
        outputs = self._score_target(line, model) if self.settings.eval.oracle else {}
        if not selectable:
            return
        history, selected, weights = self.training.history, self.training.selected, snapshot(model)
        for rule in (each for each in RULES.values() if outputs or not each.uses_test_data):
            best = history[selected[rule.name] - 1] if rule.name in selected else None
            if best is None or rule.merit(line, self.settings) > rule.merit(best, self.settings):
                selected[rule.name] = len(history)
                self.kept[rule.name] = outputs if rule.uses_test_data else weights

    def is_out_of_patience(self) -> bool:
        patience, best = self.settings.train.patience, self.training.selected.get("source_val")
        return patience is not None and best is not None and len(self.training.history) - best >= patience

    def save(self) -> None:
        folder = self.assembly.run.folder
        for rule in FAIR_RULES:
            save_tensors(folder.weights(rule), self.kept[rule])
        if "oracle" in self.kept:
            buffer = io.BytesIO()
            np.save(buffer, self.kept["oracle"]["outputs"].numpy())
            write_atomically(folder.oracle_outputs, buffer.getvalue())
        folder.note_hashes(self.training)

    def _score_target(self, line: Epoch, model: Method) -> Tensors:
        task, target, names = self.assembly.run.task, self.assembly.target, self.settings.validated_metrics
        outputs, counted = self.assembly.scorer.answers(model, target), target.counted()
        scores = task.metrics(np.nan_to_num(outputs[counted]), target.take(counted), names)
        line |= {f"target_{name}": value for name, value in scores.items()}
        if self.settings.dataset.protocol == "domainbed" and len(target.members) > 1:  # for leave_one_domain_out
            for name, own in target.parts():
                scores = task.metrics(np.nan_to_num(outputs[own]), target.take(own), names[:1])
                line[f"target_{names[0]}/{name}"] = scores[names[0]]
        return {"outputs": torch.from_numpy(outputs)}
