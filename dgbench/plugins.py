"""Finding the class or function that a config names in `_target_`."""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

from dgbench.errors import UserError
from dgbench.hashing import hash_file

#: Code whose changes are tracked by revision numbers. Any other is hashed, also if it lies in this package.
_REVISIONED = frozenset(
    {
        *(f"dgbench.methods.{name}" for name in ("erm", "mixstyle", "dsu", "csu", "conststyle")),
        *(f"dgbench.models.{name}" for name in ("timm_backbone", "tiny_cnn", "digit_cnn", "wide_resnet")),
    }
)


def locate(target: str) -> Any:
    module, _, name = target.rpartition(".")
    _source_file(target)
    try:
        return getattr(importlib.import_module(module), name)
    except AttributeError:
        raise UserError(f"_target_ is {target}, but the module {module} defines no {name}.") from None


def source_hash(target: str) -> str | None:
    """The hash of a user's own code. dgbench's has revision numbers instead, and gives None."""
    return None if target.rpartition(".")[0] in _REVISIONED else hash_file(_source_file(target))


def _source_file(target: str) -> Path:
    module = target.rpartition(".")[0]
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if spec is None or spec.origin is None:
        raise UserError(f"_target_ is {target}, but there is no module {module}. Put its folder on PYTHONPATH.")
    return Path(spec.origin)
