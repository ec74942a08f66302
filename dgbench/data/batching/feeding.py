"""Ways to have a batch's bytes on the device by the time that it needs them."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dgbench.common.devices import to_device
from dgbench.data.images.image_set import ImageSet
from dgbench.data.images.sources import Indices

#: Of the device's free memory, what one set of images may take.
_SHARE_OF_MEMORY = 0.4
_UPLOAD_ROWS = 256
_BATCHES_AHEAD = 3


class Feed(Protocol):
    def __call__(self, order: Iterable[Indices]) -> Iterator[Tensor]:
        """B×H×W×3 bytes on the device, for each batch of indices."""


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
