"""Domain generalization: train on some image domains, test on an unseen one."""

import importlib
from typing import TYPE_CHECKING, Any

from dgbench.common.errors import UserError

__version__ = "0.2.0"
__all__ = ["UserError", "load"]

if TYPE_CHECKING:
    from dgbench.inference.loading import load


def __getattr__(name: str) -> Any:
    if name == "load":  # on demand, since it imports torch
        return importlib.import_module("dgbench.inference.loading").load
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
