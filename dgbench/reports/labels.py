"""Settings and counts as text, and names that stay distinct."""

from collections.abc import Container, Mapping
from typing import Any


def as_text(value: Any) -> str:
    """A setting as it is written on the command line."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_text, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_settings(values: Mapping[str, Any]) -> list[str]:
    shown = {"adapt" if key == "adapt.name" else key.removeprefix("method."): value for key, value in values.items()}
    return [f"{key}={as_text(value)}" for key, value in shown.items() if value is not None]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def span(counts: list[int]) -> str:
    return str(min(counts)) if min(counts) == max(counts) else f"{min(counts)}-{max(counts)}"


def unused_name(wanted: str, taken: Container[str]) -> str:
    name, copy = wanted, 1
    while name in taken:
        copy += 1
        name = f"{wanted}-{copy}"
    return name
