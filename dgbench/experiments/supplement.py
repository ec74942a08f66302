"""What lets an experiment's folder stand alone: the user's own code and the command's keys go with its records."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dgbench.common import plugins
from dgbench.common.errors import UserError, listing
from dgbench.common.registry import is_built_in
from dgbench.common.text import as_word
from dgbench.config.composer import Composer
from dgbench.config.keys import under, value_of
from dgbench.experiments.definition import Choices, load_experiment
from dgbench.experiments.manifest import NAME, Manifest
from dgbench.runs.folder import read_if_whole
from dgbench.training.plan import Run

#: They concern the author's machine, and no result.
_NOT_HANDED_ON = ("data_root", "cache_dir", "device", "speed", "logger", "rerun", "print_config", "hydra")


def own_files(runs: Sequence[Run], composer: Composer) -> dict[str, bytes]:
    """By their places in a folder that serves as a --config-dir. They are read before training, as it hashes them."""
    files = composer.own_files()
    targets = {target for run in runs for target in (*run.settings.own_code(), run.settings.dataset.import_path)}
    for target in sorted(each for each in targets if not (is_built_in(each) or plugins.is_in_memory(each))):
        for file, top in plugins.own_files(target).items():
            if top != "dgbench" and "site-packages" not in file.parts:
                files[file.relative_to(plugins.root_of(target)).as_posix()] = file
    return {name: file.read_bytes() for name, file in sorted(files.items())}


def written(changes: Choices) -> dict[str, list[str]]:
    own = under(changes, *_NOT_HANDED_ON)
    return {key: [as_word(value) for value in values] for key, values in changes.items() if key not in own}


def changes_of(stored: Manifest) -> Choices:
    own = under(stored.changes, *_NOT_HANDED_ON)
    return {key: [value_of(key, word) for word in words] for key, words in stored.changes.items() if key not in own}


def manifest_beside(names: Sequence[str], is_trusted: bool) -> Manifest | None:
    """If the experiment is one that `reproduce` wrote into a folder. Somebody else's may name any code."""
    file = Path(names[0]).expanduser() if len(names) == 1 else Path()
    if (
        file.name != "experiment.yaml"
        or not file.is_file()
        or not (stored := read_if_whole(Manifest, file.with_name(NAME)))
    ):
        return None
    if not is_trusted and (stored.own_files or "_target_" in json.dumps(stored.changes) + _as_read(file)):
        code = listing(
            [name for name in stored.own_files if name.endswith(".py")] or stored.own_files or ["its _target_"]
        )
        raise UserError(
            f"This experiment needs files of its own: {code}. If you trust them, add own_code={file.parent}."
        )
    return stored


def _as_read(file: Path) -> str:
    return load_experiment(str(file), []).model_dump_json()


@contextmanager
def importing(own_code: Path | None) -> Iterator[None]:
    """From that folder, without leaving compiled files in it."""
    before = sys.dont_write_bytecode
    sys.dont_write_bytecode = before or own_code is not None
    try:
        with plugins.importable([own_code.expanduser()] if own_code else []):
            yield
    finally:
        sys.dont_write_bytecode = before
