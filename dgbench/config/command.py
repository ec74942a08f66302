"""A command's words as data, and the frame that turns each mistake into one message and an exit status."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, Self

from dgbench.common.console import show_messages
from dgbench.common.errors import RunFailed, UserError, suggest
from dgbench.common.files import full_disk
from dgbench.common.plugins import importable
from dgbench.common.validation import Model, validated
from dgbench.config.keys import WORD, Keys, put, require_single_values, under, value_of

log = logging.getLogger(__name__)

EXIT_FAILED_RUN = 1
EXIT_MISTAKE = 2


@dataclass(frozen=True)
class Command:
    keys: Keys = field(default_factory=dict)
    config_dirs: list[Path] = field(default_factory=list)
    #: Whether it has -m.
    multirun: bool = False
    #: The words that are no KEY=VALUE, for a command that takes some.
    arguments: list[str] = field(default_factory=list)
    #: Under --cfg: the part of the composed config that is to be printed. Empty for all but Hydra's own.
    shown_config: str | None = None

    @classmethod
    def parse(cls, words: Sequence[str], takes_arguments: bool = False, takes_cfg: bool = False) -> Self:
        flags, rest = _flags().parse_known_args(words)
        if flags.cfg and not takes_cfg:
            raise UserError("Only the command `dgbench train` takes --cfg. Leave it out.")
        keys: Keys = {}
        arguments = []
        for word in rest:
            found = WORD.fullmatch(word)
            if takes_arguments and not word.startswith("-") and (not found or os.path.isfile(word)):  # noqa: PTH113
                arguments.append(word)
            elif found:
                put(keys, found["key"], value_of(found["key"], found["text"], flags.multirun))
            else:
                _refuse(f"cannot place {word}")
        config_dirs = [folder.expanduser() for folder in flags.config_dir]
        if absent := [folder for folder in config_dirs if not folder.is_dir()]:
            raise UserError(f"--config-dir {absent[0]} is not a folder. Name the one that holds method/ or the like.")
        shown = flags.cfg and (flags.package or ("hydra" if flags.cfg == "hydra" else ""))
        return cls(keys, config_dirs, flags.multirun, arguments, shown)

    def options(self, kind: type[Model], also: Sequence[str] = ()) -> Model:
        """The keys that `kind` has fields for. Of the others, only those under `also` may be given."""
        own = {key.lstrip("+"): value for key, value in under(self.keys, *kind.model_fields).items()}
        for key in self.keys:
            if key.lstrip("+") not in own and key not in under(self.keys, *also):
                raise UserError(f"Unknown key {key}. {suggest(key, [*kind.model_fields, *also])}")
        require_single_values(own)
        values: dict[str, Any] = {}
        for key, value in own.items():
            section, _, name = key.partition(".")
            if value is not None:  # which leaves the default
                values[section] = {**values.get(section, {}), name: value} if name else value
        return validated(kind, values)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a run as cleanly as Ctrl-C does."""


def run_command(
    job: Callable[[Command], None], help_text: str | None, takes_arguments: bool = False, takes_cfg: bool = False
) -> None:
    words = sys.argv[1:]
    show_messages()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":  # it may lack a user's letters
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    signal.signal(signal.SIGTERM, _terminate)
    try:
        if {"-h", "--help", "--hydra-help"} & set(words):
            print(_flags().format_help() if "--hydra-help" in words else help_text)
            return
        command = Command.parse(words, takes_arguments, takes_cfg)
        with importable(command.config_dirs):  # so that `dgbench NAME` finds what `python -m` does
            job(command)
    except BrokenPipeError:  # whoever read the output has seen enough, as `head` has
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(EXIT_FAILED_RUN)
    except (UserError, OSError) as error:
        full = full_disk(error)
        log.error("%s", f"Stopped, since {full}. Free some space and repeat the command." if full else error)
        sys.exit(EXIT_FAILED_RUN if isinstance(error, RunFailed) else EXIT_MISTAKE)
    except KeyboardInterrupt as stop:
        caveat = " without rerun=true" if "rerun=true" in map(str.lower, words) else ""
        log.info("Stopped. Repeat the command%s to go on from where it was.", caveat)
        sys.exit(128 + (signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT))


def _flags() -> argparse.ArgumentParser:
    """Those of Hydra's that dgbench takes."""
    parser = argparse.ArgumentParser(
        usage="dgbench COMMAND [FLAG ...] [KEY=VALUE ...]", add_help=False, allow_abbrev=False
    )
    parser.error = _refuse  # type: ignore[method-assign]  # argparse's own would exit
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over values that have commas between them")
    parser.add_argument(
        "-cd", "--config-dir", type=Path, action="append", default=[], help="a folder of your own files"
    )
    parser.add_argument(
        "-c", "--cfg", choices=["job", "hydra"], help="train only: print the config as the files compose it"
    )
    parser.add_argument("-p", "--package", help="only this part of it, such as hydra.launcher")
    return parser


def _refuse(message: str) -> NoReturn:
    raise UserError(f"Cannot read the arguments ({message}). Write KEY=VALUE, and a list as 'KEY=[a,b]'.")


def _terminate(number: int, frame: FrameType | None) -> None:
    raise _Terminated
