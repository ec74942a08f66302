"""Runs a job under Hydra, and turns every mistake into one message and a non-zero exit."""

import logging
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any, cast

import hydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from dgbench.cli.arguments import prepare_arguments
from dgbench.cli.hydra_errors import explain
from dgbench.config import CONFIG_DIR
from dgbench.console import show_messages
from dgbench.errors import UserError
from dgbench.files import full_disk

log = logging.getLogger(__name__)

EXIT_FAILED_RUN = 1
EXIT_MISTAKE = 2

# An environment variable, because the processes that a launcher starts inherit it.
_STARTED = "DGBENCH_COMMAND_STARTED"


class Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a run as cleanly as Ctrl-C does."""


def run_command(name: str, job: Callable[[DictConfig], None]) -> None:
    os.environ[_STARTED] = str(time.time())
    os.environ["HYDRA_FULL_ERROR"] = "1"  # else Hydra prints errors its own way, and exits

    @wraps(job)
    def guarded(config: DictConfig) -> None:
        with mistakes_end_the_command(name):  # before Hydra adds a line of its own
            job(config)

    caveat = " without rerun=true" if any(each.lower() == "rerun=true" for each in sys.argv) else ""
    with as_command(name, if_stopped=f"Repeat the command{caveat} to go on from the last finished epoch."):
        sys.argv[1:] = prepare_arguments(sys.argv[1:])
        hydra.main(config_path=str(CONFIG_DIR), config_name=name, version_base="1.3")(guarded)()


@contextmanager
def as_command(name: str, if_stopped: str) -> Iterator[None]:
    """Shows the log, and ends a mistake or a signal with one message and its exit status."""
    show_messages()
    signal.signal(signal.SIGTERM, _terminate)
    try:
        with mistakes_end_the_command(name):
            yield
    except KeyboardInterrupt as stop:
        log.info("Stopped. %s", if_stopped)
        sys.exit(128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT))


def command_started() -> float:
    return float(os.environ.get(_STARTED, time.time()))


def plain(config: DictConfig) -> dict[str, Any]:
    """The job's config as plain values, without Hydra's own."""
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return cast(dict[str, Any], OmegaConf.to_container(own, resolve=True, throw_on_missing=True))


@contextmanager
def mistakes_end_the_command(name: str) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        log.error("%s", explain(error, name))
        sys.exit(EXIT_MISTAKE)
    except (UserError, OSError) as error:
        full = full_disk(error)
        log.error("%s", f"Stopped, since {full}. Free some space and repeat the command." if full else error)
        sys.exit(EXIT_MISTAKE)


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated
