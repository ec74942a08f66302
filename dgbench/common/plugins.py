"""The class or function that a config names in `_target_`: finding it, trusting it, and hashing a user's own."""

import ast
import importlib
import importlib.util
import os
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dgbench.common.errors import UserError
from dgbench.common.hashing import hash_file, hash_value
from dgbench.common.registry import is_built_in

#: No module has this name. It begins the import path of what a program handed to `dgbench.api`.
IN_MEMORY = "<memory>"
#: A user may have added a file to one of these.
_PLUG_IN_PACKAGES = ("dgbench.methods.", "dgbench.models.", "dgbench.tasks.", "dgbench.data.readers.")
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
    """Make the folder's modules importable."""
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


def require_trusted(target: str, own_code: str | os.PathLike[str] | None) -> None:
    """For a target that a stored file names: it must be one of dgbench's plug-ins, or in the folder `own_code`."""
    if is_built_in(target) or target in _registered:
        return
    if is_in_memory(target):
        raise UserError(
            "The run was given a method, backbone or dataset as a Python object, which only that program has. "
            "Use .load() on what api.train returns there, or put the code in a file under a --config-dir."
        )
    module = target.rpartition(".")[0]
    if module.startswith(_PLUG_IN_PACKAGES) and getattr(locate(target), "__module__", None) == module:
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


def source_hash(target: str) -> str | None:
    """The hash of a user's own module, of their other modules that it imports, and of which name is taken from it.

    dgbench's code has revision numbers instead, and gives None.
    """
    if is_built_in(target):
        return None
    if is_in_memory(target):
        return hash_value(target)
    return hash_value([target.rpartition(".")[2], *map(hash_file, own_files(target))])


def root_of(target: str) -> Path:
    """The folder from which its module is imported."""
    file = source_file(target)
    return file.parents[target.count(".") - 1 + (file.stem == "__init__")]


def own_files(target: str) -> dict[Path, str]:
    """The file of a user's module and of their other modules that it imports, each with its top-level name."""
    file, root, top = source_file(target), root_of(target), target.partition(".")[0]
    # Among installed packages, only the module's own is the user's.
    shared_root = root.name in ("site-packages", "dist-packages")
    files, unread = {file: top}, [file]
    while unread:
        reading = unread.pop(0)
        for name in _imported(reading, package=reading.relative_to(root).parts[:-1]):
            if name[0] == "dgbench" or (shared_root and name[0] != top):
                continue
            for path in (root.joinpath(*name, "__init__.py"), root.joinpath(*name).with_suffix(".py")):
                if path.is_file() and path not in files:
                    files[path] = name[0]
                    unread.append(path)
    return files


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


@contextmanager
def imported_afresh(target: str) -> Iterator[None]:
    """A run's id hashes the files as they are now, and the process may hold their modules from before an edit."""
    if is_in_memory(target) or target.startswith("__main__."):
        yield
        return
    earlier = {}

    def set_aside(names: set[str]) -> None:
        for name in list(sys.modules):
            if name in names or name.partition(".")[0] in names:
                earlier[name] = sys.modules.pop(name)

    # Of a file that was added to dgbench's own package, only that module is the user's.
    top = target.rpartition(".")[0] if target.startswith("dgbench.") else target.partition(".")[0]
    try:
        set_aside({top})  # first, or a module of this name from another folder would be taken for it
        set_aside(set(own_files(target).values()) - {top, "dgbench"})
        yield
    finally:
        sys.modules.update(earlier)


@contextmanager
def importable(config_dirs: Sequence[Path]) -> Iterator[None]:
    """The modules in these folders, and then those in the working folder."""
    before = list(sys.path)
    search_in(Path.cwd(), first=False)
    for folder in config_dirs:
        search_in(folder, first=True)
    added = [path for path in sys.path if sys.path.count(path) > before.count(path)]
    importlib.invalidate_caches()  # the program may have only just written its files
    try:
        yield
    finally:
        for path in set(added) & set(sys.path):
            sys.path.remove(path)
