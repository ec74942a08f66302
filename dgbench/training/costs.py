"""The memory of a training step, measured so that nothing else in the process counts."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from dgbench.training.trainer import Trainer


class _MallInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [
        (name, ctypes.c_size_t)
        for name in ("arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "rest", "top")
    ]


@contextmanager
def noting_memory(trainer: Trainer, provenance: dict[str, Any]) -> Iterator[None]:
    """Round a step. `step_bytes` keeps the most that one has held: weights, gradients, optimiser and activations."""
    method, device = trainer.method, trainer.runtime.device
    if trainer.compiled or trainer.solver or (before := _bytes_in_use(device)) is None:
        yield
        return
    grown = [0]
    with method.network.head.register_forward_hook(lambda *_: grown.append((_bytes_in_use(device) or 0) - before)):
        yield
    gradients = [each for each in method.parameters() if each.requires_grad]
    states = [state for each in trainer.optimisers.optimisers.values() for state in each.state.values()]
    kept = [*method.parameters(), *gradients, *(each for state in states for each in state.values())]
    total = max(grown) + sum(getattr(each, "nbytes", 0) for each in kept)
    provenance["step_bytes"] = max(total, provenance.get("step_bytes", 0))


def _bytes_in_use(device: torch.device) -> int | None:
    if device.type == "cuda":
        return torch.cuda.memory_allocated(device)
    if device.type != "cpu" or (mallinfo := _mallinfo()) is None:
        return None
    info = mallinfo()
    return info.uordblks + info.hblkhd


@cache
def _mallinfo() -> Any:
    """None without glibc 2.33 or later."""
    if mallinfo := getattr(ctypes.pythonapi, "mallinfo2", None):
        mallinfo.restype = _MallInfo
    return mallinfo
