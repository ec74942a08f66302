"""`report` and `reproduce` also take the keys of `train`, which their own configs do not have.

So too `experiment`, which Hydra would take for a config group that can only name one shipped file.
"""

import re
from collections.abc import Sequence
from itertools import islice

from hydra.core.override_parser.types import Override

from dgbench.common.errors import UserError, suggest
from dgbench.config.arguments import parse_override, prepare_arguments
from dgbench.config.hydra_errors import config_keys
from dgbench.swept import MAX_COMBINATIONS, require_few_combinations

_KEY = re.compile(r"[+~]*([\w.@/]+)=")


def split_arguments(command: str, arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those for Hydra, and the overrides of other keys."""
    own = (*_keys(command), "hydra")
    foreign = [each for each in arguments if _KEY.match(each) and _section(each) not in own]
    return [each for each in arguments if each not in foreign], foreign


def values_by_key(command: str, foreign: Sequence[str]) -> dict[str, list[str]]:
    """Each key's value, or its comma-separated values, as Hydra's grammar writes them."""
    values, known = {}, ["experiment", *_keys(command), *_keys("train")]
    for argument in prepare_arguments(foreign):
        key, _, text = argument.partition("=")
        if _section(key) not in (*known, "arguments"):  # those of runs that DomainBed's code trained
            raise UserError(f"Unknown key {key}. {suggest(_section(key), known)}")
        override = parse_override(argument)
        values[key] = swept_values(override) if override.is_sweep_override() else [text]
    return values


def swept_values(override: Override) -> list[str]:
    if not override.is_discrete_sweep():
        key = override.key_or_group
        raise UserError(f"{override.input_line} names an endless range of values. List them instead: {key}=A,B")
    values = list(islice(override.sweep_string_iterator(), MAX_COMBINATIONS + 1))
    require_few_combinations(len(values))
    return values


def _section(override: str) -> str:
    return re.split("[./=]", override.lstrip("+~"))[0]


def _keys(command: str) -> list[str]:
    return [key for key in config_keys(command) if "." not in key]
