"""`report` and `reproduce` also take the keys of `train`, which their own configs do not have.

So too `experiment`, which Hydra would take for a config group that can only name one shipped file.
"""

import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

from dgbench.cli.arguments import own_config_dirs, prepare_arguments
from dgbench.config import CONFIG_DIR
from dgbench.errors import UserError, suggest

_KEY = re.compile(r"[+~]*([\w.@/]+)=")


def split_arguments(command: str, arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those for Hydra, and the overrides of other keys."""
    own = (*_keys(command), "hydra")
    foreign = [each for each in arguments if (key := _KEY.match(each)) and re.split("[./]", key[1])[0] not in own]
    return [each for each in arguments if each not in foreign], foreign


def values_by_key(command: str, foreign: Sequence[str], flags: Sequence[str]) -> dict[str, list[str]]:
    """Each key's value, or its comma-separated values, as Hydra's grammar writes them."""
    values, known = {}, ["experiment", *_keys(command), *_keys("train")]
    for argument in prepare_arguments(foreign, own_config_dirs(flags)):
        key, _, text = argument.partition("=")
        if (section := re.split("[./]", key.lstrip("+~"))[0]) not in known:
            raise UserError(f"Unknown key {key}. {suggest(section, known)}")
        override = OverridesParser.create().parse_override(argument)
        if override.is_sweep_override() and not override.is_discrete_sweep():
            raise UserError(f"{argument} has no end of values. List them: {key}=A,B")
        values[key] = list(override.sweep_string_iterator()) if override.is_sweep_override() else [text]
    return values


def parsed(text: str) -> object:
    return OverridesParser.create().parse_override(f"key={text}").value()


def _keys(command: str) -> list[str]:
    config = OmegaConf.to_container(OmegaConf.load(CONFIG_DIR / f"{command}.yaml"))
    assert isinstance(config, dict)
    groups = [key for entry in config.pop("defaults") if isinstance(entry, dict) for key in entry if key.isidentifier()]
    return list(dict.fromkeys([*groups, *(str(key) for key in config if key not in ("hydra", "weights_settings"))]))
