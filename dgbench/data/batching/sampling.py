"""Which training images form each batch of an epoch."""

import math

import numpy as np
from numpy.random import Generator

from dgbench.common.errors import UserError
from dgbench.data.images.sources import Indices


def balanced(groups: Indices, random: Generator) -> Indices:
    """About as many images as there are, equally many from each group. None repeats before its group is used up."""
    names = np.unique(groups)
    share = math.ceil(len(groups) / len(names))
    return np.concatenate([np.resize(random.permutation(np.flatnonzero(groups == name)), share) for name in names])


def shuffled_batches(count: int, batch_size: int, random: Generator) -> list[Indices]:
    """The pooled sources in random order, without the last partial batch, unless that is the only one."""
    batch_size = min(batch_size, count)
    return list(random.permutation(count)[: count - count % batch_size].reshape(-1, batch_size))


def batches_by_domain(domains: Indices, batch_size: int, per_batch: int, random: Generator) -> list[Indices]:
    """Equal parts from `per_batch` random domains. The epoch ends when any domain can't fill another part."""
    queues = [random.permutation(np.flatnonzero(domains == domain)) for domain in np.unique(domains)]
    _require_domains(per_batch, len(queues))
    if batch_size % per_batch:
        raise UserError(
            f"This method splits each batch in {per_batch}: make train.batch_size a multiple of that, "
            f"or set train.batch_per_domain={max(1, round(batch_size / per_batch))}."
        )
    part = min(batch_size // per_batch, *map(len, queues))
    batches = []
    while min(map(len, queues)) >= part:
        chosen = random.choice(len(queues), per_batch, replace=False)
        batches.append(np.concatenate([queues[domain][:part] for domain in chosen]))
        for domain in chosen:
            queues[domain] = queues[domain][part:]
    return batches


def batches_per_domain(
    domains: Indices, per_domain: int, per_batch: int | None, random: Generator, replacement: bool = False
) -> list[Indices]:
    """`per_domain` images from each domain, or from `per_batch` random ones.

    The epoch has about as many images as there are. A domain is shuffled anew once it is used up, so that a small
    one repeats and a large one is not seen whole. With `replacement`, every image is drawn afresh instead.
    """
    members = [np.flatnonzero(domains == domain) for domain in np.unique(domains)]
    per_batch = per_batch or len(members)
    _require_domains(per_batch, len(members))
    steps = max(1, len(domains) // (per_domain * per_batch))
    count = steps * per_domain
    drawn = [random.choice(each, count) if replacement else _in_turns(each, count, random) for each in members]
    parts = [each.reshape(steps, per_domain) for each in drawn]
    batches = []
    for step in range(steps):
        chosen = np.sort(random.choice(len(members), per_batch, replace=False))
        batches.append(np.concatenate([parts[domain][step] for domain in chosen]))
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


def _in_turns(members: Indices, count: int, random: Generator) -> Indices:
    """`count` of them, of which none repeats before all have had their turn."""
    return np.concatenate([random.permutation(members) for _ in range(math.ceil(count / len(members)))])[:count]


def _require_domains(needed: int, sources: int) -> None:
    if sources < needed:
        raise UserError(
            f"This method needs {needed} source domains in each batch, but has {sources} sources. "
            f"Hold out fewer, or change its method.mix."
        )
