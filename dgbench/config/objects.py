"""From a program's values to keys. Its own method, backbone or dataset becomes what a YAML file would say of it."""

import inspect
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dgbench.common.errors import UserError
from dgbench.common.plugins import register
from dgbench.common.registry import BUILT_IN, as_stored, is_built_in
from dgbench.common.settings import DatasetSettings
from dgbench.config.composer import Inline
from dgbench.config.keys import Keys, Several, each_of, put, value_of
from dgbench.config.options import RESERVED
from dgbench.config.resolve import folders_of

#: None of these can hold a list, so a list of them is a sweep.
_SWEPT_BY_A_LIST = ("method", "dataset", "backbone", "recipe", "budget", "augment", "preset", "seed", "precision")


def with_values(keys: Keys, values: Mapping[str, Any]) -> Keys:
    """Text is read as on the command line, so "0.1,0.2" sweeps."""
    keys, frame = dict(keys), None
    for key, value in values.items():
        is_sweep = key in _SWEPT_BY_A_LIST and _is_list(value)
        if is_sweep and not len(value):
            raise UserError(f"{key} is given an empty list. Give at least one value.")
        if key == "dataset" and any(hasattr(each, "to_csv") for each in (value if is_sweep else [value])):
            if is_sweep and len(value) > 1:
                raise UserError("A DataFrame cannot be swept with other datasets. Call once for each.")
            frame = value[0] if is_sweep else value
            continue
        if is_sweep:
            put(keys, key, Several(one for each in value for one in each_of(_value(key, each))))
        else:
            put(keys, key, _value(key, value))
    return keys if frame is None else keys | _frame(frame, folders_of(keys)["cache_dir"])


def _value(key: str, value: Any) -> Any:
    if isinstance(value, str):
        return value_of(key, value)
    if key in _OBJECTS and not _holds_keys(key, value):
        return _OBJECTS[key](value)
    return _plain(key, value)


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {str(name): _plain(key, each) for name, each in value.items()}
    if _is_list(value):
        return [_plain(key, each) for each in value]
    raise UserError(
        f"{key} is given a {type(value).__name__}. Give a number, text, a path, or a list or dict of those."
    )


def _method(given: Any) -> str | Inline:
    """The parameters after the context are its options. A `partial` sets some of them."""
    from dgbench.methods import Method

    if isinstance(given, type) and is_built_in(path := f"{given.__module__}.{given.__qualname__}"):
        return as_stored(path)  # so that it has the same run id as by its name
    kind, preset = (given.func, given.keywords) if isinstance(given, partial) and not given.args else (given, {})
    if not (isinstance(kind, type) and issubclass(kind, Method)):
        raise UserError(f"method is given {given!r}. Give a name, or a class derived from dgbench.methods.Method.")
    options = {}
    for parameter in list(inspect.signature(kind).parameters.values())[1:]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is parameter.empty:
            options[parameter.name] = "???"
        elif _is_plain(parameter.default):
            options[parameter.name] = parameter.default
    if unfit := [name for name, value in preset.items() if not _is_plain(value)]:
        raise UserError(f"method.{unfit[0]} must be a number, text or a list. Set anything else in the class itself.")
    options |= preset
    if taken := [name for name in options if name in RESERVED]:
        raise UserError(f"{kind.__name__} has an option called {taken[0]}, a key that dgbench uses. Rename it.")
    return Inline({"name": kind.__name__, "_target_": register(kind), **options})


def _backbone(given: Any) -> Inline:
    from dgbench.models.from_factory import build, new_backbone

    name = type(new_backbone(given).module).__name__
    return Inline({"name": name, "_target_": register(partial(build, given)), "tags": []})


def _datasets(given: Any) -> Inline:
    """A run's id holds the pixels and labels, and not this import path. So equal data gives the same run."""
    from dgbench.data.readers.torch_datasets import read

    return Inline({"name": "in_memory", "_target_": register(partial(read, given))})


_OBJECTS = {"method": _method, "backbone": _backbone, "dataset": _datasets}


def _frame(frame: Any, cache_dir: Path) -> Keys:
    from dgbench.data.readers.frame import save

    return {
        "dataset": "folder",
        "dataset._target_": BUILT_IN["frame"],
        "dataset.path": str(save(frame, cache_dir)),
        "+dataset.layout.root": str(Path.cwd()),
    }


def _holds_keys(section: str, value: Any) -> bool:
    """As in dataset={"limit": 100}. Any other dict of `dataset` holds torch datasets."""
    if not isinstance(value, Mapping):
        return False
    return section != "dataset" or (len(value) > 0 and all(key in DatasetSettings.model_fields for key in value))


def _is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
