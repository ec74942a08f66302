"""Each layer written straight from its formula, with autograd doing the rest.

These are the oracle for tests and the baseline for benchmarks. They inherit the arguments, draws and state of
the tuned layers, so under one seed both make the same draws, but share none of their arithmetic on the map.
They compute in the input's dtype.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from dgbench.style import conststyle, csu, dsu, efdmix, mixstyle, padain


def _moments(x: Tensor, eps: float = 1e-6) -> tuple[Tensor, Tensor]:
    return x.mean(dim=(2, 3)), (x.var(dim=(2, 3)) + eps).sqrt()


def _replace_style(x: Tensor, mean: Tensor, std: Tensor, new_mean: Tensor, new_std: Tensor) -> Tensor:
    normalised = (x - mean[..., None, None]) / std[..., None, None]
    return normalised * new_std[..., None, None] + new_mean[..., None, None]


class MixStyle(mixstyle.MixStyle):
    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        lam, perm = draws["lam"][:, None], draws["perm"]
        mean, std = _moments(x.detach())
        new_mean = lam * mean + (1 - lam) * mean[perm]
        new_std = lam * std + (1 - lam) * std[perm]
        return _replace_style(x, mean, std, new_mean, new_std)


class EFDMix(efdmix.EFDMix):
    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        lam, flat = draws["lam"][:, None, None], x.flatten(2)
        ranked, locations = flat.sort(dim=2, stable=True)
        matched = ranked[draws["perm"]].gather(2, locations.argsort(dim=2))
        return (flat + (1 - lam) * (matched - flat.detach())).reshape(x.shape)


class PAdaIN(padain.PAdaIN):
    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        perm = draws["perm"]
        mean, std = _moments(x, eps=1e-5)
        return _replace_style(x, mean, std + 1e-5, mean.detach()[perm], std.detach()[perm])


class DSU(dsu.DSU):
    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        mean, std = _moments(x)
        new_mean = mean + draws["noise_mu"] * (mean.var(dim=0) + 1e-6).sqrt()
        new_std = std + draws["noise_sigma"] * (std.var(dim=0) + 1e-6).sqrt()
        return _replace_style(x, mean, std, new_mean, new_std)


class CSU(csu.CSU):
    def transform(self, x: Tensor, draws: Mapping[str, Tensor]) -> Tensor:
        lam = draws["lam"][:, None]
        mean, std = _moments(x)
        new_mean = mean + lam * (draws["noise_mu"] @ self._covariance_root(mean))
        new_std = std + lam * (draws["noise_sigma"] @ self._covariance_root(std))
        return _replace_style(x, mean, std, new_mean, new_std)

    def _covariance_root(self, statistic: Tensor) -> Tensor:
        batch, channels = statistic.shape
        centred = statistic - statistic.mean(dim=0)
        covariance = centred.T @ centred / batch
        identity = torch.eye(channels, device=statistic.device, dtype=statistic.dtype)
        try:
            _, axes = csu.eigh(channels * covariance.detach() + 1e-6 * identity)
        except torch.linalg.LinAlgError as error:
            self._count_failure(error)
            axes = identity
        variances = (axes.T @ covariance @ axes).diagonal().clamp_min(1e-12)
        return axes @ variances.sqrt().diag() @ axes.T


class ConstStyle(conststyle.ConstStyle):
    def _statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return _moments(x.detach())

    def _move_towards(self, x: Tensor, style: Tensor, weight: float) -> Tensor:
        mean, std = self._statistics(x)
        self._observe(mean, std)
        new_mean = weight * style[..., : self.channels] + (1 - weight) * mean
        new_std = weight * style[..., self.channels :] + (1 - weight) * std
        return _replace_style(x, mean, std, new_mean, new_std)
