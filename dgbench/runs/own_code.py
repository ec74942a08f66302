"""The hash of a user's own code, which stands in a run's id where dgbench's has revision numbers."""

import ast
from collections.abc import Iterator
from pathlib import Path

from dgbench.errors import UserError
from dgbench.hashing import hash_file, hash_value
from dgbench.plugins import is_in_memory, source_file
from dgbench.settings import BackboneSettings, MethodSettings

_METHODS = """erm mixstyle efdmix padain dsu csu conststyle mixup manifold_mixup cutmix crossgrad rsc jigen sagnet
    ridg l2a_ot random_erase dropblock coral groupdro irm vrex mmd dann cdann domain_mixup mldg fish sd eqrm miro
    fourier_mix randconv sam"""
_MODELS = "timm_backbone tiny_cnn digit_cnn wide_resnet osnet"
#: Tracked by the method's revision, or for a backbone by the engine's. Any other code is hashed, also in this package.
_REVISIONED = frozenset(
    f"dgbench.{package}.{name}"
    for package, names in {"methods": _METHODS, "models": _MODELS, "adapters": "bn tent t3a"}.items()
    for name in names.split()
)


def is_revisioned(target: str) -> bool:
    return target.rpartition(".")[0] in _REVISIONED


def source_hash(target: str) -> str | None:
    """The hash of a user's own module, of their other modules that it imports, and of which name is taken from it.

    dgbench's code has revision numbers instead, and gives None.
    """
    if is_revisioned(target):
        return None
    if is_in_memory(target):
        return hash_value(target)
    return hash_value([target.rpartition(".")[2], *map(hash_file, own_files(target))])


def own_files(target: str) -> dict[Path, str]:
    """The file of a user's module and of their other modules that it imports, each with its top-level name."""
    module, file = target.rpartition(".")[0], source_file(target)
    root = file.parents[module.count(".") + (file.stem == "__init__")]
    top = module.partition(".")[0]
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


def method_hash(method: MethodSettings) -> str | None:
    """One of dgbench's classes under another name counts as own code, so that naming another class is another run."""
    if method.import_path.rpartition(".")[0] == f"dgbench.methods.{method.name}":
        return source_hash(method.import_path)
    return source_hash(method.import_path) or hash_value(method.import_path)


def has_own_code(method: MethodSettings, backbone: BackboneSettings) -> bool:
    return not all(map(is_revisioned, [backbone.import_path, *(part.import_path for part in method.members)]))


def own_versions(method: MethodSettings, backbone: BackboneSettings) -> dict[str, str]:
    """The hashes of a model's own code, as its files are now."""
    of_methods = [digest for part in method.members if (digest := method_hash(part))]
    own = {
        "method_source": hash_value(of_methods) if of_methods else None,
        "backbone_source": source_hash(backbone.import_path),
    }
    return {part: digest[:16] for part, digest in own.items() if digest}
