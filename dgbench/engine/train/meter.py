"""What training measures between two validations."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter

import torch
from torch import Tensor

from dgbench.runs.checkpoint import Tensors, copied, under_prefix, with_prefix
from dgbench.runs.record import Epoch

_LOSS = "train_loss"


class Meter:
    """Values are summed on the device, since reading one would make the host wait for it."""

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
