"""Notices state that a user's method keeps outside its `state_dict`, and that no checkpoint would hold.

Such state may live for an epoch, like a list that `begin_epoch` empties and `end_epoch` reads.
"""

import hashlib
import io
import pickle
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from dgbench.methods import Context, Method

#: Their modules are known to resume within an epoch.
_KNOWN_PACKAGES = ("dgbench.methods.", "dgbench.style.", "dgbench.models.", "torch.", "torchvision.", "timm.")
_OF_EVERY_MODULE = frozenset(vars(nn.Module()))


def has_own_begin_epoch(method: Method) -> bool:
    return any(not type(part).begin_epoch.__module__.startswith(_KNOWN_PACKAGES) for part in method.parts)


def fingerprint_attributes(method: nn.Module) -> dict[str, bytes]:
    """`Class.attribute` → a value that changes whenever the attribute does."""
    fingerprints: dict[str, bytes] = {}
    for module in method.modules():
        if type(module).__module__.startswith(_KNOWN_PACKAGES):
            continue
        for name, value in vars(module).items():
            if name not in _OF_EVERY_MODULE and name != "_logged":
                key = f"{type(module).__name__}.{name}"
                fingerprints[key] = fingerprints.get(key, b"") + _fingerprint(value)
    return fingerprints


def _fingerprint(value: object) -> bytes:
    buffer = io.BytesIO()
    with suppress(Exception):  # of an open file or a lock, nothing can be told
        _Describer(buffer).dump(value)
    return hashlib.sha256(buffer.getvalue()).digest()


class _Describer(pickle.Pickler):
    """Pickle walks through any object. What it writes here is only compared, and never loaded."""

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, nn.Module | nn.Parameter | torch.optim.Optimizer | Context):
            return "held elsewhere"
        if isinstance(value, Tensor):
            return f"{id(value)} {value._version}"  # without reading it, which would wait for the device
        return None
