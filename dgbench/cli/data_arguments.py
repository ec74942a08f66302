"""The command line of `dgbench data`, whose actions and file names Hydra's grammar has no room for."""

import argparse
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from dgbench.common.errors import UserError, suggest

_HELP = """\
List, check, import and download datasets.

  dgbench data list                          what is known, and what is found under the data root
  dgbench data check NAME                    counts, unreadable files, duplicates and a contact sheet
  dgbench data import ARCHIVE dataset=NAME   unpack zip, tar or Parquet files into the data root
  dgbench data download NAME                 fetch, verify and import the published archives

NAME and dataset=NAME mean the same. Set these with KEY=VALUE:

data_root         where datasets are kept (default: DGBENCH_DATA, else ./data)
cache_dir         default: DGBENCH_CACHE, else the user's cache folder
dataset.path      the dataset's own place, if it is not under data_root
dataset.domains   only these domains; a dataset's other options work as in training
output            check only: the contact sheet's PNG file (default: in cache_dir)
from              download only: authors, hub (a copy on Hugging Face), or auto (then a copy with the official split)"""

_ACTIONS = ("list", "check", "import", "download")
_KEYS = ("dataset", "data_root", "cache_dir", "dataset.path", "dataset.domains", "output", "from")
_ORIGINS = ("auto", "authors", "hub")
_SETTING = re.compile(r"\+*(?P<key>[\w.]+)=(?P<value>.*)", re.DOTALL)


@dataclass
class DataArguments:
    action: str
    dataset: str | None = None
    archives: list[Path] = field(default_factory=list)
    output: Path | None = None
    origin: str = "auto"
    overrides: list[str] = field(default_factory=list)
    config_dirs: list[Path] = field(default_factory=list)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `dgbench data --help`.")


def parse_data_arguments(arguments: Sequence[str]) -> DataArguments:
    parser = _Parser(
        usage="dgbench data ACTION [NAME or ARCHIVE] [KEY=VALUE ...]",
        description=_HELP,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("action", help=argparse.SUPPRESS)
    parser.add_argument(
        "--config-dir", "-cd", action="append", default=[], metavar="FOLDER", help="add FOLDER/dataset/*.yaml"
    )
    options, words = parser.parse_known_args(arguments or ["--help"])
    action = options.action
    if action not in _ACTIONS:
        raise UserError(f"Unknown action {action}. {suggest(action, _ACTIONS)}")
    parsed = DataArguments(action, config_dirs=[Path(folder).expanduser() for folder in options.config_dir])
    for word in words:
        if action == "import" and os.path.isfile(word):  # noqa: PTH113  (Path's raises on overlong names)
            parsed.archives.append(Path(word))
        elif setting := _SETTING.fullmatch(word):
            _set(parsed, setting["key"], setting["value"])
        elif word.startswith("-"):
            raise UserError(f"Unknown option {word}. Settings are written KEY=VALUE; see `dgbench data --help`.")
        elif action == "import":
            parsed.archives.append(Path(word).expanduser())
        else:
            _set(parsed, "dataset", word)
    if action == "import" and not parsed.archives:
        raise UserError("Name the file to import: dgbench data import ARCHIVE dataset=NAME")
    return parsed


def _set(parsed: DataArguments, key: str, value: str) -> None:
    if not value:
        raise UserError(f"{key} has no value. Give one as {key}=VALUE.")
    if key == "dataset":
        if parsed.dataset not in (None, value):
            raise UserError(
                f"Both {parsed.dataset} and {value} name a dataset. Give one, and put a path with spaces in quotes."
            )
        parsed.dataset = value
    elif key == "output":
        if parsed.action != "check":
            raise UserError("output names the contact sheet of `dgbench data check`. Datasets go to data_root.")
        parsed.output = Path(value)
    elif key == "from":
        if parsed.action != "download" or value not in _ORIGINS:
            raise UserError(f"from is for `dgbench data download`, and takes {', '.join(_ORIGINS)}.")
        parsed.origin = value
    elif key in _KEYS or key.startswith("dataset."):
        parsed.overrides.append(f"{key}={value}")
    else:
        raise UserError(f"Unknown key {key}. {suggest(key, _KEYS)}")
