"""Runs a command, and turns every mistake into one message and a non-zero exit."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from types import FrameType

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig

from dgbench.common.console import show_messages
from dgbench.common.errors import RunFailed, UserError
from dgbench.common.files import full_disk
from dgbench.common.plugins import search_in
from dgbench.config import CONFIG_DIR
from dgbench.config.arguments import Arguments, own_config_dirs, prepare_arguments
from dgbench.config.hydra_errors import as_user_errors
from dgbench.config.offered import offer_names
from dgbench.config.search_order import goes_first

log = logging.getLogger(__name__)

EXIT_FAILED_RUN = 1
EXIT_MISTAKE = 2


class Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a run as cleanly as Ctrl-C does."""


def run_with_words(name: str, job: Callable[[list[str]], None], for_hydra: list[str]) -> None:
    """For a command whose work `dgbench.api` does. `for_hydra` are the arguments that its config has keys for."""
    words = sys.argv[1:]
    with as_command(name, _how_to_go_on(words)):
        arguments = Arguments.parse(for_hydra)
        # Such as hydra.job.env_set and ${hydra:runtime.cwd}, which need Hydra to run the job.
        steers_hydra = any(mark in each for each in words for mark in ("hydra.job.", "hydra.run.", "${hydra:"))
        if arguments.ask_hydra or (steers_hydra and not arguments.flags.multirun):
            _under_hydra(name, lambda config: job(words), for_hydra)
        else:
            job(words)


def run_command(name: str, job: Callable[[DictConfig], None]) -> None:
    """For a command that takes its composed config."""
    with as_command(name, _how_to_go_on(sys.argv)):
        _under_hydra(name, job, sys.argv[1:])


@contextmanager
def as_command(name: str, if_stopped: str) -> Iterator[None]:
    """Shows the log, and ends a mistake or a signal with one message and its exit status."""
    show_messages()
    search_in(Path.cwd(), first=False)  # so that `dgbench NAME` finds what `python -m` does
    signal.signal(signal.SIGTERM, _terminate)
    try:
        with _mistakes_end_the_command(name):
            yield
    except KeyboardInterrupt as stop:
        log.info("Stopped. %s", if_stopped)
        sys.exit(128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT))


def _how_to_go_on(words: list[str]) -> str:
    caveat = " without rerun=true" if any(each.lower() == "rerun=true" for each in words) else ""
    return f"Repeat the command{caveat} to go on from the last checkpoint."


def _under_hydra(name: str, job: Callable[[DictConfig], None], words: list[str]) -> None:
    @wraps(job)
    def guarded(config: DictConfig) -> None:
        with _mistakes_end_the_command(name):  # before Hydra adds a line of its own
            job(config)

    os.environ["HYDRA_FULL_ERROR"] = "1"  # else Hydra prints errors its own way, and exits
    sys.argv[1:] = prepare_arguments(words)
    for folder in own_config_dirs(words):
        search_in(folder, first=True)
    offer_names(ConfigStore.instance(), sys.argv[1:], own_config_dirs(words))
    first = next(filter(goes_first, own_config_dirs(words)), CONFIG_DIR)
    if first != CONFIG_DIR:  # the two change places, since Hydra reads the last --config-dir after the main folder
        sys.argv += ["--config-dir", str(CONFIG_DIR)]
    hydra.main(config_path=str(first.absolute()), config_name=name, version_base="1.3")(guarded)()


@contextmanager
def _mistakes_end_the_command(name: str) -> Iterator[None]:
    try:
        with as_user_errors(name):
            yield
    except BrokenPipeError:  # whoever read the output has seen enough, as `head` has
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_FAILED_RUN)
    except (UserError, OSError) as error:
        full = full_disk(error)
        log.error("%s", f"Stopped, since {full}. Free some space and repeat the command." if full else error)
        sys.exit(EXIT_FAILED_RUN if isinstance(error, RunFailed) else EXIT_MISTAKE)


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated
