"""Settings as text, and names that stay distinct."""

from collections.abc import Container, Mapping
from itertools import chain, count
from typing import Any


def as_text(value: Any) -> str:
    """A setting as it is written on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_text, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_settings(values: Mapping[str, Any]) -> list[str]:
    return [f"{key.removeprefix('method.')}={as_text(value)}" for key, value in values.items() if value is not None]


def unused_name(wanted: str, taken: Container[str]) -> str:
    names = chain([wanted], (f"{wanted}-{copy}" for copy in count(2)))
    return next(name for name in names if name not in taken)
