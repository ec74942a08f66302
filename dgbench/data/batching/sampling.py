"""Which training images form each batch of an epoch."""

import numpy as np
from numpy.random import Generator

from dgbench.data.images.sources import Indices
from dgbench.errors import UserError


def balanced(groups: Indices, random: Generator) -> Indices:
    """About as many images as there are, equally many from each group. None repeats before its group is used up."""
    names = np.unique(groups)
    share = -(-len(groups) // len(names))
    return np.concatenate([np.resize(random.permutation(np.flatnonzero(groups == name)), share) for name in names])


def shuffled_batches(count: int, batch_size: int, random: Generator) -> list[Indices]:
    """The pooled sources in random order, without the last partial batch, unless that is the only one."""
    batch_size = min(batch_size, count)
    return list(random.permutation(count)[: count - count % batch_size].reshape(-1, batch_size))


def batches_by_domain(domains: Indices, batch_size: int, per_batch: int, random: Generator) -> list[Indices]:
    """Equal parts from `per_batch` random domains. The epoch ends when any domain can't fill another part."""
    queues = [random.permutation(np.flatnonzero(domains == domain)) for domain in np.unique(domains)]
    if len(queues) < per_batch:
        raise UserError(f"This method needs {per_batch} source domains in each batch, but has {len(queues)} sources.")
    if batch_size % per_batch:
        raise UserError(f"This method splits each batch in {per_batch}: make train.batch_size a multiple of that.")
    part = min(batch_size // per_batch, *map(len, queues))
    batches = []
    while min(map(len, queues)) >= part:
        chosen = random.choice(len(queues), per_batch, replace=False)
        batches.append(np.concatenate([queues[domain][:part] for domain in chosen]))
        for domain in chosen:
            queues[domain] = queues[domain][part:]
    return batches


def batches_by_class(
    labels: Indices, cameras: Indices, batch_size: int, per_class: int, random: Generator
) -> list[Indices]:
    """Each class once: a random image of it, and others from other cameras where it has any."""
    if batch_size % per_class:
        raise UserError(f"Make train.batch_size a multiple of train.images_per_class, which is {per_class}.")
    groups = []
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        anchor = random.choice(members)
        choices = (members[cameras[members] != cameras[anchor]], members[members != anchor], members)
        others = next(each for each in choices if len(each))
        groups.append([anchor, *random.choice(others, per_class - 1, replace=len(others) < per_class - 1)])
    table = np.array(groups)
    return [table[chosen].ravel() for chosen in shuffled_batches(len(table), batch_size // per_class, random)]
