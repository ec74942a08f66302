"""What a method trains on in one step."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from dgbench.devices import to_device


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

    def by_domain(self) -> list["Batch"]:
        """One batch for each source domain that is present, in the order of their numbers."""
        if self._host_copy is not None and self._host_copy[0] is self.domains:
            domains = self._host_copy[1]
        else:
            domains = self.domains.cpu().numpy()
        batches = []
        for domain in np.unique(domains):
            rows = to_device(np.flatnonzero(domains == domain), self.images.device)
            batches.append(Batch(self.images[rows], self.labels[rows], self.domains[rows], step=self.step))
        return batches
