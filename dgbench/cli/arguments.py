"""Lets the command line say what users mean, where Hydra's grammar alone would refuse it."""

import argparse
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import OmegaConf

from dgbench.config import CONFIG_DIR
from dgbench.errors import UserError, suggest
from dgbench.plugins import search_in

_OVERRIDE = re.compile(r"(?P<key>[+~]*[\w.@/]+)=(?P<value>.*)", re.DOTALL)
_PATH_KEYS = ("path", "data_root", "cache_dir", "runs_dir", "output")
#: Hydra would read the run id 0123 or 12e4 as a number.
_TEXT_KEYS = ("run", "images", "own_code")
_NAME_KEYS = ("target", "sources", "dataset.domains")
#: Hydra would read the domain 2019_01 as the number 201901, and 1.10 as 1.1.
_NOT_READ_AS_TEXT = re.compile(r"(?<![^\[,\s])(?<!\w\s)([-+]?\d[\d_.e]*|true|false)(?=\s*(?:[,\]]|$))", re.IGNORECASE)


def prepare_arguments(arguments: Sequence[str], config_dirs: Sequence[Path] = ()) -> list[str]:
    """The arguments for Hydra, with its flags last, since it takes overrides only in one stretch."""
    sweeping = not {"-m", "--multirun"}.isdisjoint(arguments)
    overrides = [_as_hydra_reads(each, sweeping) for each in arguments if _OVERRIDE.fullmatch(each)]
    flags = [each for each in arguments if not _OVERRIDE.fullmatch(each)]
    own = [*own_config_dirs(flags), *config_dirs]
    search_in(Path.cwd(), first=False)  # so that `dgbench NAME` finds what `python -m` does
    for folder in own:
        search_in(folder, first=True)
    for override in overrides:
        if override.startswith("backbone="):
            _offer_timm_models(_values(override), _options("backbone", own))
        if override.startswith("method="):
            _offer_combinations(_values(override), _options("method", own))
    return overrides + flags


def own_config_dirs(flags: Sequence[str]) -> list[Path]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=Path, action="append", default=[])
    return parser.parse_known_args(flags)[0].config_dir


def search_path(folders: Sequence[Path]) -> str:
    """The override that stands for --config-dir, where a config is composed without a command line."""
    return f"hydra.searchpath=[{','.join(quoted(f'file://{folder.resolve()}') for folder in folders)}]"


def _as_hydra_reads(argument: str, sweeping: bool) -> str:
    """Quote paths, and names with accents or brackets. A shell has already taken the user's own quotes."""
    key, _, value = argument.partition("=")
    is_path = (
        (key.endswith(_PATH_KEYS) or key in _TEXT_KEYS) and value != "null" and not value.startswith(("'", '"', "${"))
    )
    if is_path and not (sweeping and "," in value):
        return f"{key}={quoted(value)}"
    as_text = _NOT_READ_AS_TEXT.sub(r"'\1'", value) if key in _NAME_KEYS and not set(value) & set("'\"()") else value
    if _parses(f"{key}={as_text}"):
        return f"{key}={as_text}"
    opening, closing = ("[", "]") if value.startswith("[") and value.endswith("]") else ("", "")
    items = value[len(opening) : len(value) - len(closing)].split(",") if opening or sweeping else [value]
    return f"{key}={opening}{','.join(quoted(item.strip()) for item in items)}{closing}"


def quoted(text: str) -> str:
    return QuotedString(text.replace("${", r"\${"), Quote.single).with_quotes()


def _parses(argument: str) -> bool:
    try:
        OverridesParser.create().parse_override(argument)
    except HydraException:
        return False
    return True


def _values(argument: str) -> list[str]:
    """The one value, or those of a sweep."""
    with suppress(HydraException):  # reported when the command is composed
        override = OverridesParser.create().parse_override(argument)
        return list(override.sweep_string_iterator()) if override.is_discrete_sweep() else [str(override.value())]
    return []


def _options(group: str, own_dirs: Sequence[Path]) -> list[str]:
    return sorted(file.stem for folder in (CONFIG_DIR, *own_dirs) for file in folder.glob(f"{group}/*.yaml"))


def _offer_timm_models(names: Sequence[str], files: Sequence[str]) -> None:
    """Make `backbone=NAME` work for any timm model. A YAML file of that name takes precedence."""
    template = OmegaConf.load(CONFIG_DIR / "backbone" / "timm.yaml")
    for name in set(names) - set(files):
        ConfigStore.instance().store(name, OmegaConf.merge(template, {"name": name}), group="backbone")


def _offer_combinations(names: Sequence[str], files: Sequence[str]) -> None:
    """Make `method=A+B` work, with each part's options under `method.A` and `method.B`."""
    for name in (each for each in names if "+" in each and each not in files):
        parts = name.split("+")
        if unknown := [part for part in parts if part not in files]:
            raise UserError(f"Unknown method {unknown[0] or name}. {suggest(unknown[0], files)}")
        if len(set(parts)) < len(parts):
            raise UserError(f"method={name} names a method twice. Name each once.")
        defaults = [*(f"{part}@{part}" for part in parts), "_self_"]
        ConfigStore.instance().store(name, {"defaults": defaults, "name": name, "parts": parts}, group="method")
