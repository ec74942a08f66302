"""Finding the class or function that a config names in `_target_`."""

import importlib
import importlib.util
import os
import sys
import uuid
from pathlib import Path
from typing import Any

from dgbench.common.errors import UserError

#: No module has this name. It begins the import path of what a program handed to `dgbench.api`.
IN_MEMORY = "<memory>"
_registered: dict[str, Any] = {}


def register(value: Any) -> str:
    """An import path under which this process finds `value`.

    It is new each time, and so is the id of a run that holds it: nothing can tell all that an object depends on.
    """
    target = f"{IN_MEMORY}.{uuid.uuid4().hex}"
    _registered[target] = value
    return target


def unregister(target: str) -> None:
    del _registered[target]


def is_in_memory(target: str) -> bool:
    return target.startswith(f"{IN_MEMORY}.")


def search_in(folder: Path, *, first: bool) -> None:
    """Make the folder's modules importable. A launcher's workers are given the same `sys.path`."""
    path = str(folder.resolve())
    if first and sys.path[:1] != [path]:
        sys.path.insert(0, path)
    elif path not in sys.path:
        sys.path.append(path)


def locate(target: str) -> Any:
    if target in _registered:
        return _registered[target]
    module, _, name = target.rpartition(".")
    source_file(target)
    loaded = importlib.import_module(module)
    if not hasattr(loaded, name):
        raise UserError(f"_target_ is {target}, but the module {module} ({loaded.__file__}) defines no {name}.")
    return getattr(loaded, name)


def require_trusted(target: str, package: str, own_code: str | os.PathLike[str] | None) -> None:
    """For a target that a stored file names: it must be defined in `package`, or in the user's folder `own_code`."""
    if target in _registered:
        return
    if is_in_memory(target):
        raise UserError(
            "The run was given a method, backbone or dataset as a Python object, which only that program has. "
            "Use .load() on what api.train returns there, or put the code in a file under a --config-dir."
        )
    module = target.rpartition(".")[0]
    if module.startswith(f"{package}.") and getattr(locate(target), "__module__", None) == module:
        return
    folder, top = Path(own_code or "").expanduser(), module.partition(".")[0]
    if own_code is None or not (top.isidentifier() and ((folder / f"{top}.py").is_file() or (folder / top).is_dir())):
        raise UserError(
            f"The run needs {target}, which is not part of dgbench. If you trust it, name the folder that holds "
            f"{top}.py, as own_code=FOLDER."
        )
    search_in(folder, first=True)
    if not source_file(target).resolve().is_relative_to(folder.resolve()):
        raise UserError(f"Another module called {top} is already imported. Load the run in a new process.")


def source_file(target: str) -> Path:
    module = target.rpartition(".")[0]
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        spec = None
    if spec is None or spec.origin is None:
        raise UserError(
            f"_target_ is {target}, but there is no module {module}. "
            "Put it in the --config-dir or the working folder, or put its folder on PYTHONPATH."
        )
    return Path(spec.origin)
