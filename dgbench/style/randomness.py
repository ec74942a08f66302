"""Where random numbers come from: decisions on the host, Gaussian noise on the device.

Nothing here keeps state, so `torch.manual_seed` alone makes the layers reproducible.
"""

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from dgbench.style.operator import statistics_dtype


def host_generator() -> np.random.Generator:
    """Return a new NumPy generator, seeded by one draw from torch's default CPU generator."""
    # The seed must be a real number even under FakeTensorMode.
    with _disable_current_modes():
        seed = int(torch.randint(2**62, (), device="cpu"))
    return np.random.default_rng(seed)


def gaussian_noise(x: Tensor, columns: int) -> Tensor:
    """Return a row of standard normal numbers for each image of `x`, on its device."""
    return torch.randn(x.shape[0], columns, device=x.device, dtype=statistics_dtype(x))
