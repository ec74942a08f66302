"""A program's own method, backbone or dataset, as what a config file would say of it."""

import inspect
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from dgbench.common.errors import UserError
from dgbench.common.plugins import register
from dgbench.config import CONFIG_DIR
from dgbench.config.composer import Values
from dgbench.config.method_options import RESERVED

if TYPE_CHECKING:
    import pandas as pd


def own_method_name(kind: Any) -> str | None:
    """What `method=` calls one of dgbench's classes, so that it has the same run id by either."""
    if not isinstance(kind, type):
        return None
    for file in CONFIG_DIR.glob("method/*.yaml"):
        if yaml.safe_load(file.read_bytes()).get("_target_") == f"{kind.__module__}.{kind.__qualname__}":
            return file.stem
    return None


def method_node(given: Any) -> Values:
    """The parameters after the context are its options. A `partial` sets some of them."""
    from dgbench.methods import Method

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
    return {"name": kind.__name__, "_target_": register(kind), **options}


def backbone_node(given: Any) -> Values:
    from dgbench.models.from_factory import build, new_backbone

    name = type(new_backbone(given).module).__name__
    return {"name": name, "_target_": register(partial(build, given)), "tags": []}


def datasets_node(given: Any) -> Values:
    """A run's id holds the pixels and labels, and not this import path. So equal data gives the same run."""
    from dgbench.data.readers.torch_datasets import read

    return {"name": "in_memory", "_target_": register(partial(read, given))}


def frame_keys(frame: "pd.DataFrame", cache_dir: Path) -> dict[str, Any]:
    from dgbench.data.readers.frame import save

    return {
        "dataset": "folder",
        "dataset._target_": "dgbench.data.readers.frame.read",
        "dataset.path": save(frame, cache_dir),
        "+dataset.layout.root": Path.cwd(),
    }


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)
