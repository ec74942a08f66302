"""The training loop. It is given the source domains only, and knows no method by name."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np
import torch
from torch import Tensor

from dgbench.engine.device import Runtime
from dgbench.engine.evaluate import predict
from dgbench.engine.metrics import METRICS
from dgbench.engine.optimisers import RecipeOptimisers, learning_rate
from dgbench.engine.progress import TrainingProgress
from dgbench.engine.seeds import PREPARATION, reseed
from dgbench.engine.sources import Sources
from dgbench.methods import Batch, Method
from dgbench.runs.record import Epoch


class Diverged(Exception):
    """The message says what turned non-finite."""


class Trainer:
    def __init__(self, method: Method, sources: Sources, runtime: Runtime, seed: int, metric: str) -> None:
        self.method = method
        self.sources = sources
        self.runtime = runtime
        self.seed = seed
        self.metric = metric
        self.optimisers = RecipeOptimisers(method, sources.settings, runtime)

    def prepare(self) -> None:
        random = reseed(self.seed, PREPARATION)

        def batches() -> Iterator[Batch]:
            return self.sources.batches(self.sources.epoch_order(self.method, random), random)

        with self.runtime.autocast():
            self.method.prepare(batches)

    def step(self, batch: Batch) -> Tensor:
        with self.runtime.autocast():
            return self.method.update(batch, self.optimisers).detach().float()

    def run_epoch(self, epoch: int, progress: TrainingProgress) -> Epoch:
        """Train, then validate. Returns the epoch's line of the history."""
        settings = self.sources.settings
        random = reseed(self.seed, epoch)
        order = self.sources.epoch_order(self.method, random)
        self.method.train()
        self.method.begin_epoch(epoch)
        progress.begin_epoch(epoch, steps=len(order))
        started = perf_counter()
        # Summed on the device: reading a loss would make the host wait for it.
        total_loss = torch.zeros((), device=self.runtime.device)
        for step, batch in enumerate(self.sources.batches(order, random)):
            self.optimisers.set_learning_rate(learning_rate(settings, epoch, step / len(order)))
            total_loss += self.step(batch)
            progress.step(total_loss, images=len(batch.labels))
        train_loss = float(total_loss) / len(order)
        seconds = perf_counter() - started
        self._require_finite(train_loss)
        return {
            "epoch": epoch + 1,
            "train_loss": train_loss,
            **self._validate(),
            "lr": learning_rate(settings, epoch, 0),
            "images_per_second": sum(map(len, order)) / seconds,
        }

    def _validate(self) -> Epoch:
        val = self.sources.val
        probabilities = predict(self.method, val, self.sources.preprocess, self.runtime)
        if not np.isfinite(probabilities).all():
            raise Diverged("the validation outputs turned non-finite")
        names = dict.fromkeys(["accuracy", self.metric])
        return {f"val_{name}": METRICS[name](probabilities, val.labels) for name in names}

    def _require_finite(self, loss: float) -> None:
        if not np.isfinite(loss):
            raise Diverged("the loss turned non-finite")
        state = {name: t for name, t in self.method.state_dict().items() if t.is_floating_point()}
        finite = torch.stack([tensor.isfinite().all() for tensor in state.values()]).tolist()
        if not all(finite):
            raise Diverged(f"{list(state)[finite.index(False)]} turned non-finite")
