"""Every epoch's randomness follows from the seed and the epoch's number, so resuming restores none."""

import random

import numpy as np
import torch

SETUP = -2
PREPARATION = -1


def reseed(seed: int, epoch: int) -> np.random.Generator:
    """Seed the global generators, and return a separate one for batch order and augmentation.

    Keeping it separate gives every method the same batches under the same seed.
    """
    for_methods, for_data = np.random.SeedSequence([seed, epoch - SETUP]).spawn(2)
    state = int(for_methods.generate_state(1)[0])
    torch.manual_seed(state)
    # For users' own methods.
    np.random.seed(state)
    random.seed(state)
    return np.random.default_rng(for_data)
