"""Hydra's errors, reworded with a hint."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from dgbench.common.errors import UserError, suggest
from dgbench.config import CONFIG_DIR
from dgbench.config.method_options import RESERVED

_INTERNAL = ("defaults", "hydra", "weights_settings", "layout", "budgets", "about", "task", *RESERVED)


@contextmanager
def as_user_errors(command: str) -> Iterator[None]:
    """`command` is the one whose keys the hints name."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise UserError(_explain(error, command)) from None


def config_keys(command: str) -> list[str]:
    """The groups and keys of the command's own config, with the dotted ones."""
    return list(_keys(OmegaConf.to_container(OmegaConf.load(CONFIG_DIR / f"{command}.yaml"))))


def _explain(error: Exception, command: str) -> str:
    text = str(error).strip()
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        own = f"For your own, pass --config-dir FOLDER, where FOLDER holds {group}/{name}.yaml."
        return f"Unknown {group} {name}. {suggest(name, error.options)} {own}"
    if unchosen := re.match(r"You must specify '(\w+)'", text):
        return f"Name a {unchosen[1]}, as {unchosen[1]}=NAME."
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} has no value. Give one as {error.full_key}=VALUE."
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read the argument {error.override}. Write KEY=VALUE, a list as 'KEY=[a,b]', "
            'and a name with spaces as KEY="a b".'
        )
    if ambiguous := re.match(r"Ambiguous value for argument '(.+?)=(.*)'", text):
        key, value = ambiguous.groups()
        return f"{key}={value} has several values. Add -m to sweep over them, or write a list: '{key}=[{value}]'"
    if unknown := re.match(r"Could not override '([\w.]+)'", text):
        return _unknown_key(unknown[1], error.__cause__, command)
    return text.partition("\nConfig search path:")[0].strip()


def _unknown_key(key: str, cause: BaseException | None, command: str) -> str:
    section, _, name = key.rpartition(".")
    known = config_keys(command)
    if isinstance(cause, ConfigAttributeError | ConfigKeyError) and (node := cause.parent_node) is not None:
        present = [str(each) for each in node if each not in _INTERNAL]  # type: ignore[attr-defined]
        if section == "method" and "parts" in node:  # type: ignore[operator]
            return f"Say which part has {name}: {' or '.join(f'method.{part}.{name}' for part in present)}."
        if section.partition(".")[0] == "method":
            hint = suggest(name, present) if present else "It has none."
            return f"{key} is not an option of {node.get('name')}. {hint}"  # type: ignore[attr-defined]
        if section == "dataset":
            known = [*(each for each in known if not each.startswith("dataset.")), *(f"dataset.{k}" for k in present)]
    if elsewhere := [each for each in known if each.endswith(f".{name}")]:
        return f"Unknown key {key}. Did you mean {' or '.join(elsewhere)}?"
    siblings = [each for each in known if each.rpartition(".")[0] == section]
    return f"Unknown key {key}. {suggest(key, siblings or known)}"


def _keys(node: Any, prefix: str = "") -> Iterator[str]:
    for entry in node.get("defaults", []):
        if isinstance(entry, Mapping):
            yield from (group for group in entry if group.isidentifier() and group not in node)
    for key, value in node.items():
        if key not in _INTERNAL:
            yield f"{prefix}{key}"
            if isinstance(value, Mapping):
                yield from _keys(value, f"{prefix}{key}.")
