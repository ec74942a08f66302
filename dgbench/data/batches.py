"""From an `ImageSet` to the tensors that a network takes: which images, how they reach the device, and normalising."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from dgbench.common.devices import memory_format, to_device, without_autocast
from dgbench.common.errors import UserError
from dgbench.common.settings import AugmentSettings
from dgbench.data.augment import augment
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Indices, Pixels

#: Gives B×H×W×3 bytes on the device, for each batch of indices.
Feed = Callable[[Iterable[Indices]], Iterator[Tensor]]
Channels = tuple[float, float, float]

#: Of the device's free memory, what one set of images may take.
_SHARE_OF_MEMORY = 0.4
_UPLOAD_ROWS = 256
_BATCHES_AHEAD = 3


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
    if batch_size % per_class or batch_size == per_class:
        raise UserError(
            f"A batch holds two or more classes, each with train.images_per_class={per_class} images. "
            f"Make train.batch_size {2 * per_class}, or a larger multiple of {per_class}."
        )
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


@dataclass(frozen=True)
class OnDemand:
    images: ImageSet
    device: torch.device

    def __call__(self, order: Iterable[Indices]) -> Iterator[Tensor]:
        return (to_device(self.images.gather(indices), self.device) for indices in order)


class Resident:
    """All the images lie on the device, and only indices are sent."""

    def __init__(self, images: ImageSet, device: torch.device) -> None:
        first = torch.from_numpy(images.gather(np.arange(0)))
        self.pixels = first.new_empty(len(images), *first.shape[1:], device=device)
        for start in range(0, len(images), _UPLOAD_ROWS):
            rows = np.arange(start, min(start + _UPLOAD_ROWS, len(images)))
            self.pixels[start : start + _UPLOAD_ROWS] = torch.from_numpy(images.gather(rows))

    def __call__(self, order: Iterable[Indices]) -> Iterator[Tensor]:
        return (self.pixels.index_select(0, to_device(indices, self.pixels.device)) for indices in order)


@dataclass(frozen=True)
class Prefetched:
    """A thread gathers the next batches into pinned memory while this one trains."""

    images: ImageSet
    device: torch.device

    def __call__(self, order: Iterable[Indices]) -> Iterator[Tensor]:
        coming: deque[Future[Tensor]] = deque()
        with ThreadPoolExecutor(1) as thread:
            for indices in order:
                coming.append(thread.submit(self._gather, indices))
                if len(coming) > _BATCHES_AHEAD:
                    yield self._send(coming.popleft())
            yield from map(self._send, coming)

    def _gather(self, indices: Indices) -> Tensor:
        pixels = torch.from_numpy(self.images.gather(indices))
        if self.device.type != "cuda":
            return pixels
        with torch.cuda.device(self.device):  # a new thread would pin through the first GPU
            return pixels.pin_memory()

    def _send(self, gathered: Future[Tensor]) -> Tensor:
        return gathered.result().to(self.device, non_blocking=self.device.type == "cuda")


def resident_or_prefetched(images: ImageSet, device: torch.device) -> Feed:
    fits = len(images) * images.pixels[0][0].nbytes <= _SHARE_OF_MEMORY * _free_bytes(device)
    return Resident(images, device) if fits else Prefetched(images, device)


def _free_bytes(device: torch.device) -> int:
    """0 for a device that shares the host's memory, where the system keeps the cache's files if they fit."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0


class Preprocessor:
    def __init__(self, mean: Channels, std: Channels, augmentation: AugmentSettings, device: torch.device) -> None:
        self.augmentation = augmentation
        self.device = device
        self.mean, self.std = (to_device(np.array(each, np.float32), device).view(3, 1, 1) for each in (mean, std))

    def __call__(
        self,
        pixels: Pixels | Tensor,
        random: Generator | None = None,
        aspects: np.ndarray | None = None,
        masks: Tensor | None = None,
    ) -> Tensor:
        """Normalised B×3×H×W images from B×H×W×3 bytes; augmented, with any masks, if given a generator."""
        pixels = pixels if isinstance(pixels, Tensor) else to_device(pixels, self.device)
        images = pixels.permute(0, 3, 1, 2).float().div_(255)
        if random is not None:
            # A bf16 sampling grid would misplace pixels.
            with without_autocast(self.device):
                images = augment(images, self.augmentation, random, aspects, masks)
        return images.sub_(self.mean).div_(self.std).contiguous(memory_format=memory_format(self.device))


class AsTheyAre(Preprocessor):
    """For cached features, which were made from preprocessed images."""

    def __call__(
        self,
        pixels: Pixels | Tensor,
        random: Generator | None = None,
        aspects: np.ndarray | None = None,
        masks: Tensor | None = None,
    ) -> Tensor:
        return pixels if isinstance(pixels, Tensor) else to_device(pixels, self.device)
