"""Working on any device without making the host wait for it."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor


def to_device(values: np.ndarray | Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Send host values to the device without waiting for the work queued there."""
    if not isinstance(values, Tensor):
        values = torch.as_tensor(np.require(values, requirements=["C", "W"]), device="cpu")
    tensor = values.to(dtype or values.dtype)  # before moving: MPS has no float64
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but gives wrong BatchNorm gradients on MPS: github.com/pytorch/pytorch/issues/175189"""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def forked_generators(device: torch.device) -> AbstractContextManager[Any]:
    """After the block, the random numbers of the CPU and of the device go on as if it had drawn none."""
    if device.type in ("cpu", "meta"):
        return torch.random.fork_rng([])
    return torch.random.fork_rng([device], device_type=device.type)


def without_autocast(device: torch.device) -> AbstractContextManager[Any]:
    if torch.compiler.is_compiling() or torch.amp.is_autocast_available(device.type):  # PyTorch 2.11 can't trace that
        return torch.autocast(device.type, enabled=False)
    return nullcontext()
