"""A run is named by what determines its weights, and a score by what determines its numbers."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dgbench.common.errors import UserError
from dgbench.common.hashing import hash_file, hash_value
from dgbench.common.plugins import is_in_memory, source_file
from dgbench.common.settings import BackboneSettings, MethodSettings, Settings

#: Raise this with any change to the data pipeline or the training loop that changes results.
ENGINE_REVISION = 1


def run_id(settings: Settings, sources: Mapping[str, str], weights: str | None, oracle: Mapping[str, str]) -> str:
    """`sources` and `oracle` map domains to their fingerprints; `weights` is the initial weights' hash.

    The target counts only under `eval.oracle`, since that run scores it after every epoch.
    """
    method, backbone = settings.method, settings.backbone
    arguments = method.arguments(training=True)
    determinants: dict[str, Any] = {
        "code": code_version(settings),
        "method": method.name,
        "options": {k: v for k, v in arguments.items() if k not in method.neutral or v != method.neutral[k]},
        "backbone": backbone.model_dump(mode="json", exclude={"import_path", "weights"}, exclude_defaults=True),
        "weights": weights,
        "sources": list(sources.items()),
        "image_size": settings.dataset.size,
        "augment": settings.augment.model_dump(mode="json", exclude={"name"}, exclude_defaults=True),
        "train": settings.train.model_dump(mode="json", exclude_defaults=True),
        # AUROC once ranked probabilities, which can select another epoch.
        "metric": "auroc of log-odds" if settings.eval.metric == "auroc" else settings.eval.metric,
        "oracle": list(oracle.items()),
        "precision": settings.precision,
        "seed": settings.seed,
    }
    if settings.dataset.resample != "bilinear":
        determinants["resample"] = settings.dataset.resample
    determinants |= settings.dataset.model_dump(include={"value_range", "bands", "page"}, exclude_none=True)
    return hash_value(determinants)[:16]


def score_id(settings: Settings, targets: Mapping[str, str], domains: Sequence[str]) -> str:
    """`targets` maps each held-out domain's name to its fingerprint, and `domains` is all of the dataset's.

    What names a table counts too, so that a run shared by two recipes has a record in the table of each.
    """
    test_time = {name: settings.method.options[name] for name in settings.method.test_time}
    table = [settings.recipe, settings.budget, list(domains), *([settings.draw] if settings.draw else [])]
    determinants: dict[str, Any] = {"targets": dict(targets), "test_time": test_time, "table": table}
    if settings.adapt:
        determinants["adapt"] = [settings.adapt.model_dump(mode="json"), adapter_version(settings)]
    return hash_value(determinants)[:12]


def code_version(settings: Settings) -> dict[str, int | str]:
    """Revision numbers for dgbench's code, and hashes for the user's own."""
    members = settings.method.members
    return {
        "engine": ENGINE_REVISION,
        "method": "+".join(str(part.revision) for part in members) if settings.method.parts else members[0].revision,
        **own_versions(settings.method, settings.backbone),
    }


def adapter_version(settings: Settings) -> dict[str, str]:
    """Only a user's own has one. It bears on a score, and not on the training."""
    digest = settings.adapt and source_hash(settings.adapt.import_path)
    return {"adapter_source": digest[:16]} if digest else {}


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
