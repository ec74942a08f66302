"""Training uses what a process has only one of. A call takes that in turn, and gives it back as it was."""

import importlib
import logging
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dgbench.common.console import show_messages
from dgbench.common.plugins import is_in_memory, search_in
from dgbench.common.process import random_state_kept, torch_defaults
from dgbench.common.settings import Settings
from dgbench.runs.identity import is_revisioned, own_files

_TURN = threading.RLock()


@contextmanager
def as_guest(config_dirs: Sequence[Path]) -> Iterator[None]:
    """Waits for the calls of other threads, since all draw from the same random generators."""
    with _TURN, _messages_shown(), _importable(config_dirs), random_state_kept(), torch_defaults():
        yield


@contextmanager
def _messages_shown() -> Iterator[None]:
    """Unless the program has logging of its own."""
    logger = logging.getLogger("dgbench")
    handlers, level, propagate = list(logger.handlers), logger.level, logger.propagate
    if not logger.hasHandlers():
        show_messages()
        logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logger.handlers[:], logger.propagate = handlers, propagate
        logger.setLevel(level)


@contextmanager
def _importable(config_dirs: Sequence[Path]) -> Iterator[None]:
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


def own_targets(settings: Settings) -> set[str]:
    """The import paths of the code that comes from a user's files."""
    targets = {settings.backbone.import_path, *(part.import_path for part in settings.method.members)}
    targets |= {settings.adapt.import_path} if settings.adapt else set()
    return {each for each in targets if not (is_revisioned(each) or is_in_memory(each) or each.startswith("__main__."))}


@contextmanager
def imported_afresh(target: str) -> Iterator[None]:
    """A run's id hashes the files as they are now, and the process may hold their modules from before an edit."""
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
