"""Finding the class or function that a config names in `_target_`."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from dgbench.errors import UserError


def search_in(folder: Path, *, first: bool) -> None:
    """Make the folder's modules importable, here and in the processes that a launcher starts."""
    path = str(folder.resolve())
    if path not in (sys.path[:1] if first else sys.path):
        sys.path.insert(0 if first else len(sys.path), path)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [path, os.environ.get("PYTHONPATH")]))


def locate(target: str) -> Any:
    module, _, name = target.rpartition(".")
    source_file(target)
    loaded = importlib.import_module(module)
    if not hasattr(loaded, name):
        raise UserError(f"_target_ is {target}, but the module {module} ({loaded.__file__}) defines no {name}.")
    return getattr(loaded, name)


def require_trusted(target: str, package: str, own_code: str | os.PathLike[str] | None) -> None:
    """For a target that a stored file names: it must be defined in `package`, or in the user's folder `own_code`."""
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
