"""What the methods that treat each source apart have in common."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from dgbench.methods.batch import Batch
from dgbench.style.randomness import host_generator


def risks(losses: Tensor, batch: Batch) -> Tensor:
    """The mean of the images' losses, for each source in the batch."""
    return torch.stack([losses[rows].mean() for rows in batch.rows_by_domain()])


def own_batches(batch: Batch) -> list[Batch]:
    """For a forward pass per source. One with a single image is left out, since BatchNorm may not take it."""
    return [part for part in batch.by_domain() if len(part.labels) > 1] or [batch]


def ring(batch: Batch) -> list[tuple[Batch, Batch]]:
    """The sources in a fresh order, each paired with the next, and the last with the first."""
    parts = own_batches(batch)
    order = host_generator().permutation(len(parts))
    return [(parts[first], parts[second]) for first, second in zip(order, [*order[1:], order[0]], strict=True)]


@contextmanager
def restored(tensors: Sequence[Tensor]) -> Iterator[None]:
    """Whatever the block does to these, they end as they were, to the bit."""
    before = [tensor.detach().clone() for tensor in tensors]
    yield
    for tensor, values in zip(tensors, before, strict=True):
        tensor.detach().copy_(values)
