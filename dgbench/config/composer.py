"""Composes configs with a Hydra of its own, so that a program's Hydra is neither needed nor touched."""

import copy
import pickle
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import OverrideType
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dgbench.common.errors import UserError
from dgbench.config import CONFIG_DIR
from dgbench.config.arguments import parse_override
from dgbench.config.hydra_errors import as_user_errors
from dgbench.config.offered import offer_names
from dgbench.config.search_order import goes_first

Values = dict[str, Any]
#: Group → name → what a file of that name would hold.
Nodes = Mapping[str, Mapping[str, Values]]

#: An interpolation that may read another key, or a value that is still to be given.
_NOT_FINAL = re.compile(r"\$\{(?!oc\.env:)|\?\?\?")


def plain(config: DictConfig, resolve: bool = True) -> Values:
    """The job's config as plain values, without Hydra's own."""
    own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    return cast(Values, OmegaConf.to_container(own, resolve=resolve, throw_on_missing=resolve))


class Composer:
    def __init__(
        self, command: str, config_dirs: Sequence[Path] = (), nodes: Nodes | None = None, root: Path = CONFIG_DIR
    ) -> None:
        self.command = command
        self.config_dirs = [folder.absolute() for folder in config_dirs]
        search_path = create_config_search_path(str(root))
        for folder in reversed(self.config_dirs):
            if not folder.is_dir():
                raise UserError(f"--config-dir {folder} is not a folder. Name the one that holds method/ or the like.")
            before = SearchPathQuery(provider="main" if goes_first(folder) else "schema")
            search_path.prepend("command-line", f"file://{folder}", anchor=before)
        if not OmegaConf.has_resolver("now"):
            setup_globals()
        self.loader = ConfigLoaderImpl(search_path)
        self.loader.repository = self._repository = _Repository(search_path)
        for group, named in (nodes or {}).items():
            for name, node in named.items():
                self._repository.store.store(name, node, group=group)
        self._bases: dict[tuple[str, ...], Values | None] = {}

    def compose(self, overrides: Sequence[str], mode: RunMode = RunMode.RUN, name: str | None = None) -> DictConfig:
        """`name` is that of the primary config, if it is not the command's."""
        with as_user_errors(self.command):
            offer_names(self._repository.store, overrides, self.config_dirs)
            return self.loader.load_configuration(name or self.command, list(overrides), mode)

    def values(self, overrides: Sequence[str], name: str | None = None) -> Values:
        """`plain(compose(overrides))`, but quick for many calls that differ only in plain values."""
        with as_user_errors(self.command):
            return self._from_base(overrides, name) or plain(self.compose(overrides, name=name))

    def _from_base(self, overrides: Sequence[str], name: str | None) -> Values | None:
        """None wherever Hydra might give another result, or an error."""
        simple = [each for each in overrides if self._sets_a_plain_value(each)]
        others = tuple(each for each in overrides if each not in simple)
        if others not in self._bases:
            self._bases[others] = self._base(others, name)
        values = copy.deepcopy(self._bases[others])
        # These act in turn with the simple ones, whereas the choice of a file comes before all.
        in_turn = [f"{parse_override(each).key_or_group}." for each in others if not self._chooses_a_file(each)]
        for override in map(parse_override, simple):
            if f"{override.key_or_group}.".startswith(tuple(in_turn)):
                return None
            if not _replace(values, override.key_or_group, override.value()):
                return None
        return values

    def _base(self, overrides: Sequence[str], name: str | None) -> Values | None:
        try:
            with as_user_errors(self.command):
                config = self.compose(overrides, name=name)
                return None if _NOT_FINAL.search(str(plain(config, resolve=False))) else plain(config)
        except UserError:
            return None

    def _sets_a_plain_value(self, argument: str) -> bool:
        override = parse_override(argument)
        if override.type != OverrideType.CHANGE or override.package or override.is_sweep_override():
            return False
        is_special = "{" in argument or "???" in argument or override.is_hydra_override()
        return not is_special and not self._chooses_a_file(argument)

    def _chooses_a_file(self, argument: str) -> bool:
        return "{" not in argument and self._repository.is_group(parse_override(argument).key_or_group)


def _replace(values: Any, key: str, value: object) -> bool:
    """Whether the dotted key held one value, which is now `value`."""
    *sections, last = key.split(".")
    for section in sections:
        values = values.get(section) if isinstance(values, dict) else None
    if not isinstance(values, dict) or last not in values or isinstance(values[last], dict):
        return False
    values[last] = value
    return True


class _Repository(ConfigRepository):
    """Reads each file once, and has a store of its own, since the process's may hold a program's `train` config."""

    def __init__(self, search_path: ConfigSearchPath) -> None:
        self.store = copy.copy(ConfigStore.instance())
        self.store.repo = {name: node for name, node in self.store.repo.items() if name.startswith(("hydra", "_dummy"))}
        super().__init__(search_path)

    def initialize_sources(self, config_search_path: ConfigSearchPath) -> None:
        super().initialize_sources(config_search_path)
        self.get_schema_source().store = self.store  # type: ignore[attr-defined]
        self._files: dict[str, bytes] = {}
        self._groups: dict[str, bool] = {}

    def is_group(self, key: str) -> bool:
        if key not in self._groups:
            self._groups[key] = self.group_exists(key)
        return self._groups[key]

    def load_config(self, config_path: str) -> ConfigResult | None:
        # Hydra changes what it is given, and unpickling is the quickest way to a fresh copy.
        if config_path in self._files:
            return pickle.loads(self._files[config_path])
        result = super().load_config(config_path)
        if result is not None and not result.is_schema_source:
            self._files[config_path] = pickle.dumps(result)
        return result

    def __deepcopy__(self, memo: object) -> Self:
        """Hydra takes a copy for each composition, of which it only ever replaces the sources."""
        return copy.copy(self)
