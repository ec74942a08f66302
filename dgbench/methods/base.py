"""The contract between a method and the training loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dgbench.common.devices import without_autocast
from dgbench.common.errors import UserError
from dgbench.methods.batch import Batch
from dgbench.models.network import Network, Outputs
from dgbench.runs.record import is_logged_name
from dgbench.tasks.base import LabelKind, Task
from dgbench.tasks.classification import Classification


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
    #: The run's optimiser steps, of which `batch.step` counts those taken.
    steps: int = 0
    #: What the numbers in `batch.labels` and `batch.domains` stand for.
    class_names: Sequence[str] = ()
    domain_names: Sequence[str] = ()
    #: The recipe's, before any schedule.
    lr: float = 0.0
    weight_decay: float = 0.0
    task: Task = field(default_factory=Classification)


ANY_LABELS: tuple[LabelKind, ...] = ("class", "row", "mask")
#: Each call gives a new pass over training batches.
Batches = Callable[[], Iterable[Batch]]


class Optimisers(Protocol):
    def step(self, loss: Tensor, name: str = "main") -> None:
        """Backpropagate `loss` into the parameter set of that name, and update it."""

    def backward(self, loss: Tensor, name: str = "main") -> None:
        """The first half of `step`: replace each parameter's `grad` with that of `loss`."""

    def apply(self, name: str = "main") -> None:
        """The second half: update the set from whatever its parameters' `grad` holds."""

    def reset(self, name: str = "main") -> None:
        """Forget the optimiser's momentum and other averages. Its rate keeps to the schedule."""

    def step_together(self, losses: Mapping[str, Tensor], max_norms: Mapping[str, float] | None = None) -> None:
        """For losses of one forward pass: find each set's gradient, clip it to its norm, and only then update all."""


class Method(nn.Module):
    """The task's loss on the pooled sources. Subclasses change the network, the loss or the whole step.

    Whatever must outlive a step belongs in parameters or buffers, since a run resumes from the `state_dict`.
    Random draws must come from the global generators of torch, NumPy or Python, which the loop seeds and restores.
    """

    #: Leading epochs that may not be selected, because the method is not at work yet.
    warmup_epochs: int = 0
    #: Likewise, leading steps.
    warmup_steps: int = 0
    #: The option that gives the step from which it acts in full. A run that ends sooner is refused.
    starts_with: str | None = None
    #: Whether it needs two source domains to act.
    compares_domains: bool = False
    #: Whether it needs two images in a batch to act; if it compares domains, two of each.
    compares_images: bool = False
    #: Whether it acts only through the backbone's features, and so needs a backbone that trains.
    shapes_features: bool = False
    #: If set, each batch holds equal, consecutive parts from this many source domains.
    domains_per_batch: int | None = None
    #: Whether `update` is the one below, and `loss` draws at random only in style layers. `speed.compile` needs it.
    compiles: bool = False
    #: Whether it never looks into `batch.images` or the backbone, and so can train a probe. It is not inherited.
    runs_on_features: bool = False
    #: The kinds of label that it suits. It is not inherited. Without it, a method that only inserts layers suits all,
    #: and any other only a class for each image.
    label_kinds: Sequence[LabelKind]
    class_weights: Tensor | None

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.network = context.new_network(context.classes)
        weights = None if context.class_weights is None else torch.tensor(context.class_weights)
        self.register_buffer("class_weights", weights, persistent=False)
        #: The other methods of a combination. They share the network, and their hooks are called after these.
        self.add_ons = nn.ModuleList()
        self._logged: dict[str, Tensor] = {}

    @property
    def parts(self) -> list["Method"]:
        return [self, *(each for each in self.add_ons if isinstance(each, Method))]

    def is_at_work(self, epoch: int, step: int) -> bool:
        """Whether the weights after this step, of this epoch, may be selected or averaged. Both count from 0."""
        return epoch >= self.warmup_epochs and step >= self.warmup_steps

    def forward(self, images: Tensor) -> Tensor:
        """Logits, for validation and scoring."""
        return self.network(images)

    def embed(self, images: Tensor) -> Tensor:
        """What retrieval compares, in place of the logits."""
        return self.network.outputs(images).embedding

    def image_losses(self, outputs: Outputs, labels: Tensor) -> Tensor:
        """The task's loss for each image, with the recipe's weights and smoothing, and any triplet term."""
        losses = self.context.task.image_losses(
            outputs.logits, labels, self.class_weights, self.context.label_smoothing
        )
        if self.context.triplet:
            losses = losses + self.context.triplet * batch_hard_triplet(outputs.features, labels)
        return losses

    def task_loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """The recipe's loss of the network on these images."""
        return self.image_losses(self.network.outputs(images), labels).mean()

    def before_step(self, batch: Batch) -> Batch:
        """Sees each training batch first, and may replace it."""
        return batch

    def before_update(self, batch: Batch, optimisers: Optimisers) -> None:
        """Called just before `update`, for example to reset the optimiser."""

    def loss(self, batch: Batch) -> Tensor:
        return self.task_loss(batch.images, batch.labels)

    def update(self, batch: Batch, optimisers: Optimisers) -> Tensor:
        """One training step. Returns the loss to record."""
        loss = self.loss(batch)
        optimisers.step(loss)
        return loss

    def log(self, **values: Tensor | float) -> None:
        """Put each value's mean over the steps into the history and the logger. The host does not wait for it."""
        for name, value in values.items():
            if not is_logged_name(name):
                raise UserError(f"dgbench's history has a use of its own for the name {name}. Log it under another.")
            self._logged[name] = torch.as_tensor(value).detach().float().mean()

    def parameter_sets(self) -> Mapping[str, Iterable[nn.Parameter] | Iterable[dict[str, Any]]]:
        """Each set gets its own optimiser, built from the recipe.

        As in PyTorch, a set may be a list of groups, such as `{"params": ..., "lr_scale": 10}`. A group can also have
        its own `lr`, `weight_decay` and, for Adam, `betas`. Every rate follows the schedule.
        """
        return {"main": self.parameters()}

    def own_optimisers(self) -> dict[str, torch.optim.Optimizer]:
        """Further sets, whose optimisers follow neither the recipe nor its schedule.

        A checkpoint holds their state, but not their rates: to vary one, set it in `begin_epoch`.
        """
        return {}

    def prepare(self, batches: Batches) -> None:
        """Called once before the first epoch."""

    def begin_epoch(self, epoch: int) -> None:
        """Epochs count from 0. A run that resumes within an epoch calls this again, and then restores its state."""

    def end_epoch(self, epoch: int) -> None:
        """Called after any validation of the epoch's last step, so that the weights kept are those from before."""

    def after_averaging(self, batches: Batches) -> None:
        """Called on a copy that was given averaged weights, to renew what depends on them. BatchNorm is done after."""

    def diagnostics(self) -> dict[str, float]:
        """Figures for the run's record, read after the last epoch."""
        return {}


def batch_hard_triplet(features: Tensor, labels: Tensor) -> Tensor:
    """Per image, log(1 + exp(d⁺ − d⁻)): d⁺ to the farthest of its class, and d⁻ to the nearest of another."""
    with without_autocast(features.device):
        features = features.float()
        lengths = features.square().sum(1)
        # The root of 0 has no gradient.
        distances = (lengths[:, None] + lengths - 2 * features @ features.T).clamp(min=1e-12).sqrt()
    same = labels[:, None] == labels
    return F.softplus(distances.masked_fill(~same, 0).amax(1) - distances.masked_fill(same, torch.inf).amin(1))
