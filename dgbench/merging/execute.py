"""Takes a merged run to its record."""

import logging
import time
from functools import partial

import torch
from torch import Tensor

from dgbench.common.errors import RunFailed, collecting
from dgbench.merging import choices
from dgbench.merging.plan import MergedRun
from dgbench.methods import Method
from dgbench.runs.folder import note_hashes, require_whole
from dgbench.runs.provenance import software
from dgbench.runs.record import Epoch, TrainingRecord
from dgbench.runs.rules import FAIR_RULES, SourceValidation, merit
from dgbench.runs.tensors import load_weights, save_tensors, snapshot
from dgbench.training.assembly import Assembly
from dgbench.training.averaging import averaged_parameters
from dgbench.training.checks import raise_doubts
from dgbench.training.plan import Run
from dgbench.training.probing import fit_head
from dgbench.training.scoring import score
from dgbench.training.trainer import Trainer

log = logging.getLogger(__name__)


def merge(run: MergedRun) -> None:
    """Unless it has its record already. Members that diverged are left out."""
    with run.folder.lock():
        if (earlier := run.folder.read_record(run.score_id)) and earlier.status == "done":
            log.info("%s: already done.", run)
            if "merged_values" not in earlier.provenance:  # so that it shares a row with the seeds that are added now
                earlier.provenance["merged_values"] = run.new_record().provenance["merged_values"]
                earlier.save(run.folder.record(run.score_id))
            return
        log.info("%s (run %s)", run, run.id)
        record, assembly = run.new_record(), Assembly(run)
        with collecting(record.warnings):
            record.counts = assembly.counts() | raise_doubts(assembly)
            training = _Merger(run, assembly).stored_average()
            record.history, record.diagnostics, record.status = training.history, training.diagnostics, "done"
            record.provenance |= training.provenance | {
                "weights_hash": training.weights_hash,
                "finished": training.finished,
            }
            score(assembly, training, record)
        record.save(run.folder.record(run.score_id))


class _Merger:
    def __init__(self, run: MergedRun, assembly: Assembly) -> None:
        self.run, self.assembly, self.metric = run, assembly, run.settings.eval.metric
        #: Holds the member that was read last. An average takes from it what is not averaged.
        self.member = assembly.method(training=True)
        self.average = assembly.method(training=True)
        self.trainer = Trainer(self.member, assembly.sources, assembly.task, run.settings.seed, self.metric)
        trainings = [(member, member.folder.read_training()) for member in run.members]
        self.finished = [(member, training) for member, training in trainings if training and training.status == "done"]
        if not self.finished:
            raise RunFailed(f"{run} has nothing to merge: all its runs diverged. Lower train.lr.")
        for member, training in self.finished:
            require_whole(member.folder, training)

    def stored_average(self) -> TrainingRecord:
        weights, diagnostics = self._choose()
        log.info("  %s", ", ".join(f"{name.replace('_', ' ')} {value:g}" for name, value in diagnostics.items()))
        self._read(self.finished[0][0])
        end = {key: self.finished[0][1].history[-1].get(key) for key in ("epoch", "step")}
        line = end | {"train_loss": None, "seconds": None} | self._validate(weights)
        runtime = self.assembly.runtime
        training = TrainingRecord(
            status="done",
            history=[line],
            selected=dict.fromkeys(FAIR_RULES, 1),
            diagnostics=diagnostics,
            finished=time.time(),
            provenance={**software(), "hardware": runtime.hardware(), "precision": runtime.precision, "timings": {}},
        )
        for rule in FAIR_RULES:
            save_tensors(self.run.folder.weights(rule), snapshot(self.average))
        note_hashes(self.run.folder, training)
        training.save(self.run.folder.training)
        return training

    def _choose(self) -> tuple[Tensor, dict[str, float]]:
        members = [partial(self._read, member) for member, _ in self.finished]
        if self.run.how == "uniform":
            return choices.uniform(members), {"merged_runs": len(members)}
        if self.run.how == "diwa":
            weights, count = choices.diwa(members, self._judge)
            return weights, {"merged_runs": count, "offered_runs": len(members)}
        fit_head(self.member, self.assembly.sources, self.assembly.task, self.metric)
        initial = _flat(self.member)
        weights, share = choices.wise(initial, members[0](), self._judge)
        return weights, {"trained_share": share}

    def _read(self, member: Run) -> Tensor:
        load_weights(self.member, member.folder.weights(SourceValidation.name))
        return _flat(self.member)

    def _validate(self, weights: Tensor) -> Epoch:
        self.trainer.refresh(self.average, weights)
        return self.trainer.validate(self.average)

    def _judge(self, weights: Tensor) -> tuple[float, ...]:
        line = self._validate(weights)
        return merit(line[f"val_{self.metric}"], line["val_loss"], self.run.settings.train.tie_break)


def _flat(method: Method) -> Tensor:
    return torch.cat([parameter.detach().reshape(-1) for parameter in averaged_parameters(method)])
