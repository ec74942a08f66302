"""Python values as the command line writes them."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dgbench.common.errors import UserError
from dgbench.common.text import quoted

#: None of these can hold a list, so a list of them is a sweep.
SWEPT_BY_A_LIST = ("method", "dataset", "backbone", "recipe", "budget", "augment", "preset", "seed", "precision")


def is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def as_override(key: str, value: Any) -> str:
    """Text is read as on the command line, so "0.1,0.2" sweeps."""
    if key in SWEPT_BY_A_LIST and is_list(value):
        if not len(value):
            raise UserError(f"{key} is given an empty list. Give at least one value.")
        return f"{key}={','.join(each if isinstance(each, str) else _literal(key, each) for each in value)}"
    return f"{key}={value if isinstance(value, str) else _literal(key, value)}"


def _literal(key: str, value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return "null"
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if isinstance(value, str | os.PathLike):
        return quoted(os.fsdecode(value))
    if isinstance(value, Mapping) and key == "train.class_weights":  # its keys may be any text
        return json.dumps({str(name): weight for name, weight in value.items()}, ensure_ascii=False, default=float)
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{name}:{_literal(key, each)}" for name, each in value.items()) + "}"
    if is_list(value):
        return "[" + ",".join(_literal(key, each) for each in value) + "]"
    raise UserError(
        f"{key} is given a {type(value).__name__}. Give a number, text, a path, or a list or dict of those."
    )
