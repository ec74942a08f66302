"""ConstStyle: "ConstStyle: Robust Domain Generalization with Unified Style Transformation", ICCV 2025."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dgbench.style import checks
from dgbench.style.averaging import AVERAGES, square_root
from dgbench.style.base import Draws, StyleLayer
from dgbench.style.mixture import SOLVERS, fit_domains, fit_mixture
from dgbench.style.operator import restyle, statistics
from dgbench.style.randomness import gaussian_noise, host_generator
from dgbench.style.reservoir import Reservoir
from dgbench.style.threads import one_blas_thread

logger = logging.getLogger(__name__)

_COVARIANCE_TOLERANCE = 1e-4  # relative; allows for a covariance computed in fp32


@dataclass(frozen=True)
class FitSummary:
    """What one `ConstStyle.fit` worked on, and how it went."""

    vectors: int
    clusters: int  # those occupied, and so averaged
    converged: bool
    iterations: int


class ConstStyle(StyleLayer):
    """Moves every image towards one unified style, a Gaussian over the 2C-vector [μ; σ].

    In training the layer collects its inputs' styles, and `fit` turns them into the unified style. From then
    on it gives training images styles drawn from that Gaussian, and in evaluation blends each image's style
    with the Gaussian's mean. Until then it passes its input through.

    Args:
        channels: C, the channels of the map.
        clusters: the most components that the mixture may use.
        alpha: in evaluation, the weight of the image's own style; 1 changes nothing.
        p: in training, the probability of restyling a batch.
        strength: in training, the weight of the drawn style.
        grouping: "mixture" finds the clusters; "domain" makes one for each label given in `domains`.
        average: how the clusters' covariances are merged: "mean", or their Wasserstein "barycentre".
        capacity: the most style vectors kept between fits; beyond it, a uniform sample is kept.
        solver: who fits the mixture: "torch", on the layer's device, or "sklearn". They agree but for rounding.
    """

    min_batch = 1

    unified_mean: Tensor
    unified_covariance: Tensor
    unified_root: Tensor
    has_unified: Tensor

    def __init__(
        self,
        channels: int,
        clusters: int = 4,
        *,
        alpha: float = 0.5,
        p: float = 0.5,
        strength: float = 1.0,
        grouping: str = "mixture",
        average: str = "mean",
        capacity: int = 10_000,
        solver: str = "torch",
    ) -> None:
        super().__init__(p)
        self.channels = checks.count("channels", channels)
        self.clusters = checks.count("clusters", clusters)
        self.alpha = checks.fraction("alpha", alpha)
        self.strength = checks.fraction("strength", strength)
        self.grouping = checks.choice("grouping", grouping, ("mixture", "domain"))
        self.average = checks.choice("average", average, tuple(AVERAGES))
        self.solver = checks.choice("solver", solver, tuple(SOLVERS))
        self.store = Reservoir(checks.count("capacity", capacity))
        self.collecting = True
        self.domains: Tensor | None = None

        size = 2 * self.channels
        self.register_buffer("unified_mean", torch.zeros(size, dtype=torch.float32))
        self.register_buffer("unified_covariance", torch.zeros(size, size, dtype=torch.float32))
        # Saved rather than derived on loading, so that a resumed run draws the same styles to the bit.
        self.register_buffer("unified_root", torch.zeros(size, size, dtype=torch.float32))
        self.register_buffer("has_unified", torch.zeros((), dtype=torch.bool))
        self._fitted = False  # the host's copy of has_unified
        self._saw_training_batch = False

    @property
    def fitted(self) -> bool:
        """Whether the layer has a unified style. Asking never waits for the device."""
        return self._fitted

    def forward(self, x: Tensor, draws: Draws | None = None) -> Tensor:
        restyled = super().forward(x, draws)
        if self.staged is None:
            self._saw_training_batch |= self._collects
        return restyled

    def draw_shapes(self, batch: int, channels: int) -> dict[str, tuple[int, ...]]:
        return {"style": (batch, 2 * channels)}

    def draw(self, x: Tensor, rng: np.random.Generator) -> Draws:
        noise = gaussian_noise(x, 2 * self.channels)
        mean, root = self.unified_mean.to(noise.dtype), self.unified_root.to(noise.dtype)
        # With out=, autocast leaves the product in full precision.
        return {"style": torch.addmm(mean, noise, root, out=torch.empty_like(noise))}

    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        return self._move_towards(x, draws["style"], self.strength)

    def fit(self) -> FitSummary:
        """Refit the unified style on what was seen in training mode since the last fit or reset."""
        if not self._saw_training_batch:
            raise ValueError(
                "ConstStyle has seen no batch since its last fit or reset. "
                "Run some through it in training mode, with `collecting` on, before calling fit()."
            )
        vectors, domains = self._finite_vectors()
        if len(vectors) == 0:
            logger.warning("ConstStyle stays as it was: its maps were all 1×1, empty or not finite.")
            self.reset()
            return FitSummary(vectors=0, clusters=0, converged=False, iterations=0)

        seed, device = int(host_generator().integers(2**32)), self.unified_mean.device
        if self.grouping == "domain":
            found = fit_domains(vectors, domains, seed, self.solver, device)
        else:
            found = fit_mixture(vectors, self.clusters, seed, self.solver, device)
        with one_blas_thread():
            self.set_unified(found.means.mean(axis=0), AVERAGES[self.average](found.covariances))
        self.reset()
        return FitSummary(len(vectors), len(found.means), found.converged, found.iterations)

    def reset(self) -> None:
        """Forget the collected styles. The unified style stays."""
        self.store.clear()
        self._saw_training_batch = False

    def set_unified(self, mean: Tensor | np.ndarray, covariance: Tensor | np.ndarray) -> None:
        """Set the unified style: a mean of 2C values (all μ, then all σ) and their 2C×2C covariance."""
        mean, covariance = _on_host(mean), _on_host(covariance)
        _check_gaussian(mean, covariance, 2 * self.channels)
        for buffer, values in (
            (self.unified_mean, mean),
            (self.unified_covariance, covariance),
            (self.unified_root, square_root(covariance)),
        ):
            buffer.copy_(torch.tensor(values, dtype=buffer.dtype, device="cpu"))
        self.has_unified.fill_(True)
        self._fitted = True

    def collected(self) -> dict[str, Tensor]:
        """What was seen since the last fit. It is no part of the `state_dict`, since a trained model needs none."""
        return self.store.state() | {"saw_batch": torch.tensor(self._saw_training_batch)}

    def restore_collected(self, collected: Mapping[str, Tensor]) -> None:
        self.store.load_state(collected)
        self._saw_training_batch = bool(collected["saw_batch"])

    def extra_repr(self) -> str:
        return (
            f"{self.channels}, clusters={self.clusters}, alpha={self.alpha}, p={self.p}, "
            f"strength={self.strength}, grouping={self.grouping!r}, average={self.average!r}"
        )

    @property
    def _collects(self) -> bool:
        return self.training and self.collecting and self.enabled

    def _applies_to(self, x: Tensor) -> bool:
        applies = super()._applies_to(x)
        if x.shape[1] != self.channels:
            raise ValueError(
                f"ConstStyle was built for {self.channels} channels, but its input has {x.shape[1]}. "
                "channels_at() gives the count at any position of a model."
            )
        return applies

    def _toss(self, x: Tensor) -> Draws | None:
        return super()._toss(x) if self.fitted else None

    def _without_firing(self, x: Tensor) -> Tensor:
        if not self.training and self.fitted and self.alpha != 1:
            return self._move_towards(x, self.unified_mean, 1 - self.alpha)
        if self._collects:
            self._collect(*self._statistics(x))
        return x

    def _staged_outputs(self, batch: int) -> dict[str, tuple[int, ...]]:
        return {"seen": (batch, 2 * self.channels)}

    def _after_staged(self, staged: Mapping[str, Tensor]) -> None:
        self._saw_training_batch |= self._collects
        self._observe(*staged["seen"].chunk(2, dim=1))

    def _observe(self, mean: Tensor, std: Tensor) -> None:
        if self.staged is not None:
            self.staged["seen"].copy_(torch.cat([mean, std], dim=1))
        elif self._collects:
            self._collect(mean, std)

    def _statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return statistics(x)

    def _move_towards(self, x: Tensor, style: Tensor, weight: float) -> Tensor:
        def blend(mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
            self._observe(mean, std)
            target_mean, target_std = style.to(mean.dtype).chunk(2, dim=-1)
            return mean.lerp(target_mean, weight), std.lerp(target_std, weight)

        return restyle(x, blend, detach=True)

    def _collect(self, mean: Tensor, std: Tensor) -> None:
        batch = len(mean)
        if self.grouping == "mixture":
            labels = mean.new_zeros(batch, dtype=torch.int64)
        elif self.domains is not None and self.domains.shape == (batch,):
            labels = self.domains.to(mean.device, torch.int64)
        else:
            found = "None" if self.domains is None else f"of shape {tuple(self.domains.shape)}"
            raise ValueError(
                f"ConstStyle groups by domain, but its `domains` is {found}. "
                f"Before each training batch, set it to the images' domain labels (here {batch} integers)."
            )
        self.store.add(torch.cat([mean, std], dim=1), labels)

    def _finite_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        vectors, domains = self.store.contents()
        finite = np.isfinite(vectors).all(axis=1)
        if not finite.all():
            logger.warning("ConstStyle leaves out %d style vectors that are not finite.", (~finite).sum())
        return vectors[finite], domains[finite]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow `to()` and its kin, except below fp32: a variance of 400² overflows fp16."""

        def at_least_fp32(tensor: Tensor) -> Tensor:
            result = fn(tensor)
            if result.is_floating_point() and result.element_size() < 4:
                return tensor.to(result.device, torch.float32)
            return result

        return super()._apply(at_least_fp32, recurse)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        if not self.has_unified.is_meta:
            self._fitted = bool(self.has_unified)


def _on_host(values: Tensor | np.ndarray) -> np.ndarray:
    if isinstance(values, Tensor):
        return values.detach().cpu().double().numpy()
    return np.array(values, dtype=np.float64)


def _check_gaussian(mean: np.ndarray, covariance: np.ndarray, size: int) -> None:
    if mean.shape != (size,) or covariance.shape != (size, size):
        raise ValueError(
            f"The unified style's mean and covariance have shapes {mean.shape} and {covariance.shape}; "
            f"give {(size,)} and {(size, size)}: the channels' means, then their deviations."
        )
    if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
        raise ValueError("The unified style holds NaN or infinity; give finite values.")
    slack = _COVARIANCE_TOLERANCE * np.linalg.norm(covariance)
    if np.abs(covariance - covariance.T).max() > slack or np.linalg.eigvalsh(covariance)[0] < -slack:
        raise ValueError(
            "The unified style's covariance is not symmetric and positive semi-definite; "
            "give the covariance itself, not a factor of it."
        )
