"""An epoch's randomness follows from the seed and the epoch's number. Only a resume within one restores any."""

import json
import random

import numpy as np
import torch
from torch import Tensor

SETUP = -2
PREPARATION = -1


def reseed(seed: int, epoch: int) -> np.random.Generator:
    """Seed the global generators, and return the epoch's `data_generator`."""
    state = int(_sequences(seed, epoch)[0].generate_state(1)[0])
    torch.manual_seed(state)
    # For users' own methods.
    np.random.seed(state)
    random.seed(state)
    return data_generator(seed, epoch)


def data_generator(seed: int, epoch: int) -> np.random.Generator:
    """For batch order and augmentation. Keeping it separate gives every method the same batches under one seed."""
    return np.random.default_rng(_sequences(seed, epoch)[1])


def random_states(for_data: np.random.Generator, device: torch.device) -> dict[str, Tensor]:
    """Of that generator and the global ones, as tensors of bytes."""
    others = {"data": for_data.bit_generator.state, "numpy": np.random.get_state(), "python": random.getstate()}
    text = json.dumps(others, default=np.ndarray.tolist)
    states = {"cpu": torch.get_rng_state(), "others": torch.tensor(list(text.encode()), dtype=torch.uint8)}
    if device.type != "cpu":
        states[device.type] = torch.get_device_module(device).get_rng_state(device)
    return states


def restore_random_states(states: dict[str, Tensor], for_data: np.random.Generator, device: torch.device) -> None:
    torch.set_rng_state(states["cpu"])
    if device.type != "cpu" and device.type in states:  # the run may have begun on another kind of device
        torch.get_device_module(device).set_rng_state(states[device.type], device)
    others = json.loads(bytes(states["others"].tolist()))
    for_data.bit_generator.state = others["data"]
    np.random.set_state(tuple(others["numpy"]))
    version, numbers, next_gaussian = others["python"]
    random.setstate((version, tuple(numbers), next_gaussian))


def _sequences(seed: int, epoch: int) -> list[np.random.SeedSequence]:
    """One for the method and one for the data."""
    return np.random.SeedSequence([seed, epoch - SETUP]).spawn(2)
