"""The words of a command. They may say what users mean, where Hydra's grammar alone would refuse it."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NoReturn, Self

from hydra._internal.utils import get_args_parser
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException

from dgbench.common.errors import UserError
from dgbench.common.text import quoted

_OVERRIDE = re.compile(r"(?P<key>[+~]*[\w.@/]+)=(?P<value>.*)", re.DOTALL)
_PATH_KEYS = ("path", "data_root", "cache_dir", "runs_dir", "output")
#: Hydra would read the run id 0123 or 12e4 as a number.
_TEXT_KEYS = ("run", "images", "own_code", "domainbed", "per_image")
_NAME_KEYS = (
    *("target", "sources", "dataset.domains", "dataset.ignore", "dataset.missing"),
    *("dataset.splits.train", "dataset.splits.val", "dataset.splits.test"),
)
#: Hydra would read the domain 2019_01 as the number 201901, and 1.10 as 1.1.
_NOT_READ_AS_TEXT = re.compile(r"(?<![^\[,\s])(?<!\w\s)([-+]?\d[\d_.e]*|true|false)(?=\s*(?:[,\]]|$))", re.IGNORECASE)
#: Hydra takes no accent or quote in a key, and reads 1_0 as 10. Other weights go as text, which the settings read.
_PLAIN_WEIGHTS = re.compile(
    r"(,?\{(,?\s*(?!(true|false|null|inf|nan)\b)[a-z]\w*:\s*[\w.+-]+)*\})+", re.ASCII | re.IGNORECASE
)
_BRACES = re.compile(r"\{.*?\}(?=,|$)|(?<=,)[a-z]+")
#: With these flags Hydra prints something, and runs no job.
_QUESTIONS = ("help", "hydra_help", "cfg", "info", "resolve", "shell_completion", "experimental_rerun")


@dataclass(frozen=True)
class Arguments:
    #: As they were typed.
    words: Sequence[str]
    #: As Hydra reads them.
    overrides: list[str]
    config_dirs: list[Path]
    #: Hydra's, such as `multirun` and `config_name`.
    flags: argparse.Namespace

    @classmethod
    def parse(cls, words: Sequence[str]) -> Self:
        parser = get_args_parser()
        parser.error = _refuse  # type: ignore[method-assign]  # argparse's own would exit
        flags = parser.parse_args(prepare_arguments(words))
        return cls(words, flags.overrides, own_config_dirs(words), flags)

    @property
    def ask_hydra(self) -> bool:
        return any(getattr(self.flags, name) for name in _QUESTIONS)


def _refuse(message: str) -> NoReturn:
    raise UserError(f"Cannot read the arguments ({message}). Write KEY=VALUE, and a list as 'KEY=[a,b]'.")


def prepare_arguments(arguments: Sequence[str]) -> list[str]:
    """The arguments for Hydra, with its flags last, since it takes overrides only in one stretch."""
    sweeping = "-m" in arguments or "--multirun" in arguments
    overrides = [_as_hydra_reads(each, sweeping) for each in arguments if _OVERRIDE.fullmatch(each)]
    return overrides + [each for each in arguments if not _OVERRIDE.fullmatch(each)]


def own_config_dirs(arguments: Sequence[str]) -> list[Path]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=Path, action="append", default=[])
    return parser.parse_known_args(arguments)[0].config_dir


@cache  # a sweep asks for the same few again and again
def parse_override(argument: str) -> Override:
    return OverridesParser.create().parse_overrides([argument])[0]


def parsed(text: str) -> object:
    return parse_override(f"key={text}").value()


def _as_hydra_reads(argument: str, sweeping: bool) -> str:
    """Quote paths, and names with accents or brackets. A shell has already taken the user's own quotes."""
    key, _, value = argument.partition("=")
    if re.fullmatch(r"backbone\.options(\..+)?", key):  # they are the backbone's own, so no file declares them
        return _as_hydra_reads(f"++{argument}", sweeping)
    takes_text = key.endswith(_PATH_KEYS) or key in _TEXT_KEYS
    is_bare = value != "null" and not value.startswith(("'", '"', "${"))
    if takes_text and is_bare and not (sweeping and "," in value):
        return f"{key}={quoted(value)}"
    if key.lstrip("+") == "train.class_weights" and value.startswith("{") and not _PLAIN_WEIGHTS.fullmatch(value):
        return f"{key}={','.join(map(quoted, _BRACES.findall(value) if sweeping else [value]))}"
    if key in _NAME_KEYS and not set(value) & set("'\"()"):
        argument = key + "=" + _NOT_READ_AS_TEXT.sub(r"'\1'", value)
    if _parses(argument):
        return argument
    if value.startswith("[") and value.endswith("]"):
        return f"{key}=[{_each_quoted(value[1:-1])}]"
    return f"{key}={_each_quoted(value) if sweeping else quoted(value.strip())}"


def _each_quoted(items: str) -> str:
    return ",".join(quoted(item.strip()) for item in items.split(","))


def _parses(argument: str) -> bool:
    try:
        parse_override(argument)
    except HydraException:
        return False
    return True
