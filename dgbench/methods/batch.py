"""What a method trains on in one step."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from dgbench.common.devices import to_device


@dataclass(frozen=True)
class Batch:
    """Augmented, normalised source images on the training device."""

    images: Tensor
    labels: Tensor
    #: Each image's source domain, numbered from 0.
    domains: Tensor
    #: The steps that the run took before this one.
    step: int = field(default=0, kw_only=True)
    #: A tensor of domains and its values, so that `by_domain` need not wait for the device to read them.
    _host_copy: tuple[Tensor, np.ndarray] | None = field(default=None, kw_only=True, repr=False)

    def rows_by_domain(self) -> list[Tensor]:
        """The rows of each source domain that is present, in the order of their numbers."""
        domains = self._domains_on_the_host()
        return [to_device(np.flatnonzero(domains == domain), self.images.device) for domain in np.unique(domains)]

    def by_domain(self) -> list["Batch"]:
        """One batch for each of those."""
        return [
            Batch(self.images[rows], self.labels[rows], self.domains[rows], step=self.step)
            for rows in self.rows_by_domain()
        ]

    def twice(self, other_views: Tensor) -> "Batch":
        """Followed by another view of each of its images."""
        images, domains = torch.cat([self.images, other_views]), self.domains.repeat(2)
        host_copy = (domains, np.tile(self._domains_on_the_host(), 2))
        return Batch(images, torch.cat([self.labels] * 2), domains, step=self.step, _host_copy=host_copy)

    def _domains_on_the_host(self) -> np.ndarray:
        if self._host_copy is not None and self._host_copy[0] is self.domains:
            return self._host_copy[1]
        return self.domains.cpu().numpy()
