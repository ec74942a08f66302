"""What all style layers share: when they fire, and how their random draws reach the device."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from dgbench.common.devices import to_device
from dgbench.style import checks
from dgbench.style.operator import statistics_dtype
from dgbench.style.randomness import host_generator

Draws = Mapping[str, Tensor | np.ndarray]


class StyleLayer(nn.Module):
    """A layer on B×C×H×W maps that, in training, restyles a whole batch with probability `p`.

    A subclass names its draws in `draw_shapes`, makes them in `draw` and uses them in `transform`.
    """

    min_batch = 2  # smaller batches pass through: they have no partner and no spread

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = checks.fraction("p", p)
        self.enabled = True
        #: While set, the coin and the draws of the next pass. See `staging`.
        self.staged: dict[str, Tensor] | None = None

    def forward(self, x: Tensor, draws: Draws | None = None) -> Tensor:
        """Restyle `x`, or return it as it is. Given `draws`, fire with them, whatever the mode and `p`."""
        if not self._applies_to(x):
            return x
        if self.staged is not None:
            return self._staged_forward(x, self.staged)
        if draws is None and self.training:
            draws = self._toss(x)
        return self._without_firing(x) if draws is None else self.transform(x, self._on_device(draws, x))

    def draw_shapes(self, batch: int, channels: int) -> dict[str, tuple[int, ...]]:
        """Return the name and shape of each draw. `perm` holds indices, and all others real numbers."""
        raise NotImplementedError

    def draw(self, x: Tensor, rng: np.random.Generator) -> Draws:
        """Make one firing's draws, without reading the values of `x`."""
        raise NotImplementedError

    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        """Restyle `x`: a deterministic function of it and the draws."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"p={self.p}"

    def _applies_to(self, x: Tensor) -> bool:
        if x.ndim != 4 or not x.is_floating_point():
            raise ValueError(
                f"{type(self).__name__} takes a floating-point B×C×H×W map, but got {x.dtype} of shape "
                f"{tuple(x.shape)}. For B×H×W×C maps and B×N×C tokens, insert it with attach()."
            )
        # One location has no variance.
        return self.enabled and x.shape[0] >= self.min_batch and x.shape[2] * x.shape[3] > 1

    def _toss(self, x: Tensor) -> Draws | None:
        rng = host_generator()
        return self.draw(x, rng) if rng.random() < self.p else None

    def _without_firing(self, x: Tensor) -> Tensor:
        return x

    def _staged_forward(self, x: Tensor, staged: Mapping[str, Tensor]) -> Tensor:
        return torch.where(staged["fires"], self.transform(x, staged), x)

    def _staged_outputs(self, batch: int) -> dict[str, tuple[int, ...]]:
        """The shapes of what a staged pass leaves for `_after_staged`."""
        return {}

    def _after_staged(self, staged: Mapping[str, Tensor]) -> None:
        """Do what the staged pass could not: all that changes state on the host."""

    def _on_device(self, draws: Draws, x: Tensor) -> dict[str, Tensor]:
        expected = self.draw_shapes(x.shape[0], x.shape[1])
        given = {name: tuple(np.shape(value)) for name, value in draws.items()}
        if given != expected:
            raise ValueError(f"{type(self).__name__} got draws of shapes {given}; for this input, give {expected}.")
        return {
            name: to_device(value, x.device, torch.int64 if name == "perm" else statistics_dtype(x))
            for name, value in draws.items()
        }
