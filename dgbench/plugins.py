"""Finding the class or function that a config names in `_target_`."""

import ast
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgbench.errors import UserError
from dgbench.hashing import hash_file, hash_value

_METHODS = """erm mixstyle efdmix padain dsu csu conststyle mixup manifold_mixup cutmix crossgrad rsc jigen sagnet
    ridg l2a_ot random_erase dropblock coral groupdro"""
_MODELS = "timm_backbone tiny_cnn digit_cnn wide_resnet osnet"
#: Code whose changes are tracked by revision numbers. Any other is hashed, also if it lies in this package.
_REVISIONED = frozenset(
    [*(f"dgbench.methods.{name}" for name in _METHODS.split()), *(f"dgbench.models.{name}" for name in _MODELS.split())]
)


def search_in(folder: Path, *, first: bool) -> None:
    """Make the folder's modules importable, here and in the processes that a launcher starts."""
    path = str(folder.resolve())
    if path not in (sys.path[:1] if first else sys.path):
        sys.path.insert(0 if first else len(sys.path), path)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [path, os.environ.get("PYTHONPATH")]))


def locate(target: str) -> Any:
    module, _, name = target.rpartition(".")
    _source_file(target)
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
    if not _source_file(target).resolve().is_relative_to(folder.resolve()):
        raise UserError(f"Another module called {top} is already imported. Load the run in a new process.")


def source_hash(target: str) -> str | None:
    """The hash of a user's own module, and of their other modules that it imports.

    dgbench's code has revision numbers instead, and gives None.
    """
    module = target.rpartition(".")[0]
    if module in _REVISIONED:
        return None
    file = _source_file(target)
    root = file.parents[module.count(".") + (file.stem == "__init__")]
    # Among installed packages, only the module's own is the user's.
    shared_root = root.name in ("site-packages", "dist-packages")
    files = [file]
    for each in files:
        for name in _imported(each, package=each.relative_to(root).parts[:-1]):
            if name[0] != "dgbench" and not (shared_root and name[0] != module.partition(".")[0]):
                candidates = (root.joinpath(*name, "__init__.py"), root.joinpath(*name).with_suffix(".py"))
                files += [path for path in candidates if path.is_file() and path not in files]
    return hash_value([hash_file(each) for each in files])


def _imported(file: Path, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Whatever the file's import statements could load as a module, parents included, split at the dots."""
    try:
        tree = ast.parse(file.read_bytes()) if file.suffix == ".py" else ast.Module([], [])
    except SyntaxError as error:
        raise UserError(f"{file}, line {error.lineno}: {error.msg}. Correct it, and repeat the command.") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base: tuple[str, ...] = ()
            if isinstance(node, ast.ImportFrom):
                base = package[: len(package) - node.level + 1] if node.level else ()
                base += tuple(node.module.split(".")) if node.module else ()
            for alias in node.names:
                name = (*base, *alias.name.split("."))
                yield from (name[:end] for end in range(1, len(name) + 1))


def _source_file(target: str) -> Path:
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
