"""The contract between a method and the training loop."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.models.network import Network


@dataclass(frozen=True)
class Batch:
    """Augmented, normalised source images on the training device."""

    images: Tensor
    labels: Tensor
    #: Each image's source domain, numbered from 0.
    domains: Tensor


@dataclass(frozen=True)
class Context:
    """All that a method is told about its run. None of it comes from the held-out domains."""

    classes: int
    domains: int
    epochs: int
    #: Builds the run's backbone, from its initial weights, under a new head with this many outputs.
    new_network: Callable[[int], Network]
    class_weights: Sequence[float] | None = None


class Optimisers(Protocol):
    def step(self, loss: Tensor, name: str = "main") -> None:
        """Backpropagate `loss` into the parameter set of that name, and update it."""


class Method(nn.Module):
    """Cross-entropy on the pooled sources. Subclasses change the network, the loss or the whole step.

    Whatever must outlive an epoch belongs in parameters or buffers, since a run resumes from the
    `state_dict`. Random draws must come from torch's generators, which are seeded at every epoch.
    """

    #: Leading epochs that may not be selected, because the method is not at work yet.
    warmup_epochs: int = 0
    #: If set, each batch holds equal, consecutive parts from this many source domains.
    domains_per_batch: int | None = None
    class_weights: Tensor | None

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.network = context.new_network(context.classes)
        weights = None if context.class_weights is None else torch.tensor(context.class_weights)
        self.register_buffer("class_weights", weights, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """Logits, for validation and scoring."""
        return self.network(images)

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The run's classification loss, with its class weights."""
        return F.cross_entropy(logits, labels, self.class_weights)

    def loss(self, batch: Batch) -> Tensor:
        return self.cross_entropy(self.network(batch.images), batch.labels)

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        """One training step. Returns the loss to record."""
        loss = self.loss(batch)
        optimisers.step(loss)
        return loss

    def parameter_sets(self) -> dict[str, Iterable[nn.Parameter]]:
        """Each set gets its own optimiser, built from the recipe."""
        return {"main": self.parameters()}

    def prepare(self, batches: Callable[[], Iterable[Batch]]) -> None:
        """Called once before the first epoch. Each call of `batches` gives a pass over the training set."""

    def begin_epoch(self, epoch: int) -> None:
        """Epochs count from 0."""

    def end_epoch(self, epoch: int) -> None:
        """Called after the epoch's weights were validated and, if selected, kept."""

    def diagnostics(self) -> dict[str, float]:
        """Figures for the run's record, read after the last epoch."""
        return {}
