"""A training in progress: its parts, and how far it has come."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from time import perf_counter

import numpy as np
import torch
from torch import Tensor

from dgbench.methods import Batch, Method
from dgbench.models.winograd import used_winograd
from dgbench.runs.provenance import software
from dgbench.runs.record import Epoch, Status, TrainingRecord
from dgbench.runs.tensors import Tensors, copied, snapshot, under_prefix, with_prefix
from dgbench.training.assembly import Assembly
from dgbench.training.costs import noting_memory
from dgbench.training.plain_attributes import fingerprint_attributes, has_own_begin_epoch
from dgbench.training.seeds import reseed, restore_random_states
from dgbench.training.selection import Selection
from dgbench.training.tracking.base import Outline
from dgbench.training.trainer import Trainer

_LOSS = "train_loss"
_MEASURED_STEPS = 3


class TrainingState:
    def __init__(self, assembly: Assembly) -> None:
        self.assembly = assembly
        self.method = assembly.method_to_train
        self.clock = assembly.clock(self.method.domains_per_batch)
        self.trainer = Trainer(self.method, assembly.sources, assembly.scorer, assembly.solver)
        #: Takes the averaged weights, to be validated in place of the method.
        self.averaged = assembly.method(training=True) if self.trainer.average else None
        self.training = TrainingRecord(provenance={"machines": [assembly.runtime.hardware()]})
        self.selection = Selection(assembly, self.training)
        self.meter = Meter()
        #: The steps taken.
        self.step = 0
        #: Draws the epoch's order and augmentation.
        self.random = np.random.default_rng(0)
        #: Those of a checkpoint that was taken within an epoch.
        self.random_states_to_resume: Tensors = {}
        #: A user's `begin_epoch` may derive something from these, which it must find again after a resume.
        self.weights_at_epoch_start: Tensors = {}
        self.attributes_at_epoch_start: dict[str, bytes] = {}

    def enter_epoch(self, epoch: int) -> Iterator[Batch]:
        """Begins the epoch, and gives the batches that it still has to take."""
        first, end = self.clock.first_step(epoch), self.clock.first_step(epoch + 1)
        self.random = reseed(self.trainer.seed, epoch)
        order = self.trainer.sources.epoch_order(self.method, self.random)
        if self.step == first:
            self.weights_at_epoch_start = snapshot(self.method) if has_own_begin_epoch(self.method) else {}
            self.trainer.begin_epoch(epoch)
        else:
            self._begin_epoch_again(epoch)
        self.attributes_at_epoch_start = fingerprint_attributes(self.method)
        self.trainer.optimisers.set_weight_decay(self.clock.weight_decay(epoch))
        return self.trainer.sources.batches(order[self.step - first : end - first], self.random, self.step)

    def noting_memory(self, epoch: int) -> AbstractContextManager[None]:
        """Round each step. Only an epoch's first few are measured, since a style layer acts in some steps alone."""
        is_measured = self.step - self.clock.first_step(epoch) < _MEASURED_STEPS
        return noting_memory(self.trainer, self.training.provenance) if is_measured else nullcontext()

    def validate_and_select(self, epoch: int) -> Epoch:
        """Adds a line to the history, and offers the model to the selection rules."""
        line: Epoch = {"epoch": epoch + 1, "step": self.step, **self.meter.means()}
        if self.clock.settings.final_weight_decay:
            line["weight_decay"] = self.clock.weight_decay(epoch)
        self.trainer.require_finite(self.meter.mean_loss())
        line |= self.trainer.validate(self.method, self.step)
        self.training.history.append(line)
        candidate = self._candidate(line) if self.method.is_at_work(epoch, self.step - 1) else None
        self.selection.consider(line, candidate or self.method, selectable=candidate is not None)
        line["seconds"] = self.meter.seconds()
        self.meter.restart()
        return line

    def ends_early(self) -> bool:
        return self.selection.is_out_of_patience() or bool(self.trainer.average and self.trainer.average.has_ended)

    def outline(self) -> Outline:
        run, runtime = self.assembly.run, self.assembly.runtime
        return Outline(
            title=f"{run} (run {run.id})",
            settings=run.settings,
            counts=self.assembly.counts(),
            clock=self.clock,
            first_step=self.step,
            history=tuple(self.training.history),
            device=str(runtime.device),
            state_bytes=sum(each.nbytes for each in self.method.parameters()),
            fast_bf16=runtime.has_fast_bf16(),
        )

    def finish(self, status: Status, error: str | None = None) -> TrainingRecord:
        training, runtime = self.training, self.assembly.runtime
        training.status, training.error = status, error
        if status != "diverged" and training.selected:
            self.selection.save()
        training.diagnostics |= self.trainer.diagnostics
        for part in self.method.parts:
            training.diagnostics |= part.diagnostics()
        if self.trainer.average and status == "done":
            training.diagnostics |= self.trainer.average.diagnostics(self._averaged_lines())
        speed = runtime.speed.model_dump() | {"winograd": used_winograd(self.method)}
        training.provenance |= {
            **software(),
            "hardware": runtime.hardware(),
            "precision": runtime.precision,
            "parameters": sum(each.numel() for each in self.method.parameters() if each.requires_grad),
            "speed": speed if self.trainer.compiled else speed | {"compile": "none"},
            "timings": {"train_seconds": sum(line.get("seconds") or 0 for line in training.history)},
        }
        training.finished = time.time()
        return training

    def _begin_epoch_again(self, epoch: int) -> None:
        """The hook sets what no checkpoint holds, such as modes. What it does to the rest was done already."""
        weights = snapshot(self.method)
        self.method.load_state_dict(self.weights_at_epoch_start or weights)
        self.trainer.begin_epoch(epoch)
        self.method.load_state_dict(weights)
        restore_random_states(self.random_states_to_resume, self.random, self.trainer.runtime.device)

    def _candidate(self, line: Epoch) -> Method | None:
        """The model on offer. If it is an average, `line` gets its validation scores."""
        if self.trainer.average is None or self.averaged is None:
            return self.method
        line |= {
            f"unaveraged_{name}": line[f"val_{name}"] for name in ("loss", self.assembly.run.settings.task.shown[0])
        }
        losses = [each["unaveraged_loss"] or 0 for each in self._averaged_lines()]
        weights = self.trainer.average.after_validation(losses, final=self.step == self.clock.steps)
        if weights is None:
            return None
        self.trainer.refresh(self.averaged, weights)
        line |= self.trainer.validate(self.averaged, self.step)
        return self.averaged

    def _averaged_lines(self) -> list[Epoch]:
        return [line for line in self.training.history if "unaveraged_loss" in line]


class Meter:
    """What training measures between two validations.

    Values are summed on the device, since reading one would make the host wait for it.
    """

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.sums: dict[str, Tensor] = {}
        self.counts: dict[str, int] = {}
        self.images = 0
        self.first_rate = 0.0
        self.started = perf_counter()

    def add(self, loss: Tensor, logged: Mapping[str, Tensor], images: int, rate: float) -> None:
        if not self.images:
            self.first_rate = rate
        self.images += images
        for name, value in {_LOSS: loss, **logged}.items():
            self.sums[name] = self.sums.get(name, 0) + value
            self.counts[name] = self.counts.get(name, 0) + 1

    def mean_loss(self) -> float:
        return float(self.sums[_LOSS]) / self.counts[_LOSS]

    def seconds(self) -> float:
        return perf_counter() - self.started

    def means(self) -> Epoch:
        means: Epoch = {name: float(total) / self.counts[name] for name, total in self.sums.items()}
        return means | {"lr": self.first_rate, "images_per_second": self.images / self.seconds()}

    @contextmanager
    def paused(self) -> Iterator[None]:
        seconds = self.seconds()
        yield
        self.started = perf_counter() - seconds

    def state(self) -> Tensors:
        counts = {name: torch.tensor(count) for name, count in self.counts.items()}
        rest = torch.tensor([self.images, self.first_rate, self.seconds()], dtype=torch.float64)
        return with_prefix("sums", copied(self.sums)) | with_prefix("counts", counts) | {"rest": rest}

    def load_state(self, tensors: Tensors) -> None:
        self.sums = under_prefix("sums", tensors)
        self.counts = {name: int(count) for name, count in under_prefix("counts", tensors).items()}
        images, self.first_rate, seconds = tensors["rest"].tolist()
        self.images, self.started = int(images), perf_counter() - seconds
