"""The contract between a method and the training loop."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.methods.triplet import batch_hard_triplet
from dgbench.models.network import Network, Outputs

log = logging.getLogger(__name__)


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
    label_smoothing: float = 0.0
    #: The weight of the triplet loss.
    triplet: float = 0.0
    #: Per channel, what normalised the images from the range 0 to 1.
    mean: Sequence[float] = (0.0, 0.0, 0.0)
    std: Sequence[float] = (1.0, 1.0, 1.0)

    def warn_of_one_domain(self, method: str) -> None:
        if self.domains < 2:
            log.warning("%s compares source domains. With only one, it trains as ERM does.", method)


#: Each call gives a new pass over training batches.
Batches = Callable[[], Iterable[Batch]]


class Optimisers(Protocol):
    def step(self, loss: Tensor, name: str = "main") -> None:
        """Backpropagate `loss` into the parameter set of that name, and update it."""

    def step_together(self, losses: Mapping[str, Tensor], max_norms: Mapping[str, float] | None = None) -> None:
        """For losses of one forward pass: find each set's gradient, clip it to its norm, and only then update all."""


class Method(nn.Module):
    """Cross-entropy on the pooled sources. Subclasses change the network, the loss or the whole step.

    Whatever must outlive an epoch belongs in parameters or buffers, since a run resumes from the
    `state_dict`. Random draws must come from torch's generators, which are seeded at every epoch.
    """

    #: Leading epochs that may not be selected, because the method is not at work yet.
    warmup_epochs: int = 0
    #: If set, each batch holds equal, consecutive parts from this many source domains.
    domains_per_batch: int | None = None
    #: Whether `update` is the one below, and `loss` draws at random only in style layers. `speed.compile` needs it.
    compiles: bool = False
    class_weights: Tensor | None

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.network = context.new_network(context.classes)
        weights = None if context.class_weights is None else torch.tensor(context.class_weights)
        self.register_buffer("class_weights", weights, persistent=False)
        #: The other methods of a combination. They share the network, and their hooks are called after these.
        self.add_ons = nn.ModuleList()

    @property
    def parts(self) -> list["Method"]:
        return [self, *(each for each in self.add_ons if isinstance(each, Method))]

    def forward(self, images: Tensor) -> Tensor:
        """Logits, for validation and scoring."""
        return self.network(images)

    def embed(self, images: Tensor) -> Tensor:
        """What retrieval compares, in place of the logits."""
        return self.network.outputs(images).embedding

    def image_losses(self, outputs: Outputs, labels: Tensor) -> Tensor:
        """The recipe's loss for each image: cross-entropy with its weights and smoothing, and any triplet term."""
        losses = F.cross_entropy(
            outputs.logits, labels, self.class_weights, reduction="none", label_smoothing=self.context.label_smoothing
        )
        if self.class_weights is not None:
            losses = losses / self.class_weights[labels].mean()
        if self.context.triplet:
            losses = losses + self.context.triplet * batch_hard_triplet(outputs.features, labels)
        return losses

    def task_loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """The recipe's loss of the network on these images."""
        return self.image_losses(self.network.outputs(images), labels).mean()

    def before_step(self, batch: Batch) -> Batch:
        """Sees each training batch first, and may replace it."""
        return batch

    def loss(self, batch: Batch) -> Tensor:
        return self.task_loss(batch.images, batch.labels)

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        """One training step. Returns the loss to record."""
        loss = self.loss(batch)
        optimisers.step(loss)
        return loss

    def parameter_sets(self) -> dict[str, Iterable[nn.Parameter]]:
        """Each set gets its own optimiser, built from the recipe."""
        return {"main": self.parameters()}

    def own_optimisers(self) -> dict[str, torch.optim.Optimizer]:
        """Further sets, whose optimisers follow neither the recipe nor its schedule.

        A checkpoint holds their state, but not their rates: to vary one, set it in `begin_epoch`.
        """
        return {}

    def prepare(self, batches: Batches) -> None:
        """Called once before the first epoch."""

    def begin_epoch(self, epoch: int) -> None:
        """Epochs count from 0."""

    def end_epoch(self, epoch: int) -> None:
        """Called after the epoch's weights were validated and, if selected, kept."""

    def after_averaging(self, batches: Batches) -> None:
        """Called on a copy that was given averaged weights, to renew what depends on them. BatchNorm is done after."""

    def diagnostics(self) -> dict[str, float]:
        """Figures for the run's record, read after the last epoch."""
        return {}
