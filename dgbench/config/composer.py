"""From keys to `Settings`. Hydra composes the YAML files that they choose, and the other keys are set on the result.

It is a Hydra of dgbench's own, so that a program's is neither needed nor touched.
"""

import copy
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Glob
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

from dgbench.common.errors import UserError, suggest
from dgbench.common.places import CONFIG_DIR
from dgbench.common.settings import Settings
from dgbench.common.text import as_word, without_interpolations
from dgbench.config.keys import (
    Keys,
    Several,
    combinations,
    each_of,
    has_several,
    offer_interpolations,
    swept_keys,
    under,
    value_of,
)
from dgbench.config.options import RESERVED
from dgbench.config.resolve import load_settings

Values = dict[str, Any]

#: No file declares the keys below these.
_OPEN = (["backbone", "options"], ["dataset", "mask_values"])
#: No hint names these.
_INTERNAL = ("weights_settings", "layout", "budgets", "about", "tags", "like_imagenet", *RESERVED)


@dataclass(frozen=True)
class Inline:
    """As the value of `method`, `backbone` or `dataset`: what a file would hold, for a choice that has none."""

    values: Values

    def __str__(self) -> str:
        return f"<{self.values['name']}>"


class Composer:
    """A user's file wins over one of dgbench's of the same name, and a later folder over an earlier one."""

    def __init__(
        self, config_dirs: Sequence[Path] = (), adopt: Callable[[Settings], Settings] = lambda settings: settings
    ) -> None:
        """`adopt` sees all settings before they are used."""
        self.config_dirs, self._adopt = [folder.absolute() for folder in config_dirs], adopt
        search_path = create_config_search_path(str(CONFIG_DIR))
        for folder in reversed(self.config_dirs):
            search_path.prepend("command-line", f"file://{folder}", anchor=SearchPathQuery(provider="main"))
        offer_interpolations()
        self._loader = ConfigLoaderImpl(search_path)
        self._loader.repository = self._repository = _Repository(search_path)
        #: By the words that Hydra was given: what it composed, and that as plain values without Hydra's own.
        self._composed: dict[tuple[str, ...], tuple[DictConfig, Values]] = {}

    def sweep(self, keys: Keys, multirun: bool = True) -> list[Settings]:
        """One for each combination. As in Hydra, a file's `hydra.sweeper.params` act only in a sweep."""
        hydra = self.hydra(keys)
        if not (multirun or has_several(keys) or hydra.mode == RunMode.MULTIRUN):
            return [self.settings(keys)]
        sweeper = hydra.sweeper
        if not sweeper._target_.endswith(".BasicSweeper"):
            raise UserError("dgbench sweeps over listed values only. Leave out hydra/sweeper.")
        from_files = {key: value_of(key, str(text), splits=True) for key, text in (sweeper.params or {}).items()}
        sweep = list(combinations(self._without_globs(from_files | keys)))
        swept = swept_keys(sweep)
        return [self.settings(each, swept) for each in sweep]

    def settings(self, keys: Keys, swept: Sequence[str] = ()) -> Settings:
        """Each key has one value. `swept` are those that have others elsewhere in the command."""
        given = {key: as_word(value) for key, value in keys.items() if key not in under(keys, "hydra")}
        about = {"given": given, "config_dirs": tuple(self.config_dirs), "swept": tuple(k for k in swept if k in given)}
        return self._adopt(load_settings(self.values(keys)).model_copy(update=about))

    def values(self, keys: Keys) -> Values:
        """With the nulls that `load_settings` fills in."""
        config, values = self._compose(keys)
        if picks := values.get("task", {}).get("picks"):
            chosen = [f"{group}/{name}.yaml" for group, name in config.hydra.runtime.choices.items()]
            own = b"".join(file.read_bytes() for name, file in self.own_files().items() if name in chosen)
            picks = {group: name for group, name in picks.items() if f"/{group}:".encode() not in own}
            values = self._compose(picks | keys)[1]
        values = copy.deepcopy(values)
        _offer_declared_options(values.get("method"))
        has_gaps = "${" in str(values) or "???" in str(values)
        for key, value in keys.items():
            if not self._is_for_hydra(key, value):
                set_key(values, key, _escaped(value) if has_gaps else value)
        return resolved(values) if has_gaps else values

    def hydra(self, keys: Keys) -> DictConfig:
        """Hydra's own part of the config, which names the launcher."""
        first = {key: each_of(value)[0] for key, value in self._without_globs(keys).items()}
        return self._compose(first | under(keys, "hydra"))[0].hydra

    def with_folder(self, folder: Path) -> "Composer":
        return Composer([*self.config_dirs, folder], self._adopt)

    def own_files(self) -> dict[str, Path]:
        """The user's YAML files that it has read, by their names below a config folder."""
        names = [name if name.endswith(".yaml") else f"{name}.yaml" for name in self._repository.loaded()]
        return {name: each / name for each in self.config_dirs for name in names if (each / name).is_file()}

    def names(self, group: str) -> list[str]:
        return self._repository.get_group_options(group)

    def _compose(self, keys: Keys) -> tuple[DictConfig, Values]:
        words = tuple(self._word(key, value) for key, value in keys.items() if self._is_for_hydra(key, value))
        if words not in self._composed:
            with as_user_errors():
                config = self._loader.load_configuration("train", list(words), RunMode.RUN)
                if config.hydra.job.env_set or config.hydra.job.chdir:
                    raise UserError("dgbench takes no hydra.job.env_set or chdir. Set those in the shell.")
                own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
            self._composed[words] = config, cast(Values, OmegaConf.to_container(own))
        return self._composed[words]

    def _is_for_hydra(self, key: str, value: Any) -> bool:
        chooses_a_file = not isinstance(value, Mapping) and self._repository.is_group(key.lstrip("+").partition("@")[0])
        return chooses_a_file or bool(under({key: value}, "hydra"))

    def _word(self, key: str, value: Any) -> str:
        """A choice that has no file is put into Hydra's store."""
        if isinstance(value, Several):
            raise UserError(f"{key} has several values, but holds for the whole command. Give one.")
        if isinstance(value, Inline):
            node, value = value.values, value.values["_target_"].rpartition(".")[2]
            self._repository.store.store(value, node, group=key)
        elif key == "backbone" and isinstance(value, str) and not self._repository.has(f"{key}/{value}"):
            self._repository.store.store(value, _timm_model(value), group=key)
        return f"{key}={as_word(value)}"

    def _without_globs(self, keys: Keys) -> Keys:
        globs = {key: Several(v.filter(self.names(key))) for key, v in keys.items() if isinstance(v, Glob)}
        if empty := [key for key, names in globs.items() if not names]:
            raise UserError(f"The glob() of {empty[0]} fits no file. Check its pattern, or list the values.")
        return keys | globs


def _offer_declared_options(method: Any) -> None:
    """So that a command can set one which only the `options` block names."""
    if isinstance(method, dict):
        for name in method.get("options") or ():
            method.setdefault(name, None)
        for part in method.get("parts", ()):
            _offer_declared_options(method.get(part))


def set_key(values: Values, key: str, value: Any) -> None:
    """It must be there already, unless it starts with +. A dict is merged into a dict."""
    names = key.lstrip("+").split(".")
    may_add = key.startswith("+") or names[:2] in _OPEN
    node: Any = values
    for depth, name in enumerate(names):
        is_list, is_last = isinstance(node, list), depth == len(names) - 1
        entries: dict[Any, Any] = dict(enumerate(node)) if is_list else node
        place = int(name) if is_list and name.isdecimal() else name
        is_there = place in entries and (is_last or isinstance(entries[place], dict | list))
        if not is_there and (is_list or not may_add):
            known = {str(each): entries[each] for each in entries}
            raise UserError(_unknown_key(key, known, ".".join(names[:depth]), [*_dotted(values), "preset"]))
        if not is_last:
            node[place] = node[place] if is_there else {}
            node = node[place]
    if isinstance(value, Mapping) and isinstance(entries.get(place), dict):
        for name, each in value.items():
            set_key(node[place], f"+{name}", each)
    else:
        node[place] = copy.deepcopy(value)


def resolved(values: Values) -> Values:
    with as_user_errors():
        return cast(Values, OmegaConf.to_container(OmegaConf.create(values), resolve=True, throw_on_missing=True))


@contextmanager
def as_user_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} has no value. Give one as {error.full_key}=VALUE.") from None
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
            group, _, name = error.missing_cfg_file.rpartition("/")
            own = f"For your own, pass --config-dir FOLDER, where FOLDER holds {group}/{name}.yaml."
            raise UserError(f"Unknown {group} {name}. {suggest(name, error.options)} {own}") from None
        raise UserError(str(error).partition("\nConfig search path:")[0].strip()) from None


def _unknown_key(key: str, node: Values, section: str, known: Sequence[str]) -> str:
    """`node` is the deepest `section` of the key that exists."""
    name, present = key.rpartition(".")[2], [each for each in node if each not in _INTERNAL]
    if section == "method" and "parts" in node:
        return f"Say which part has {name}: {' or '.join(f'method.{part}.{name}' for part in present)}."
    if section.partition(".")[0] == "method":
        return f"{key} is not an option of {node.get('name')}. {suggest(name, present) if present else 'It has none.'}"
    if elsewhere := [each for each in known if each.endswith(f".{name}") and not each.startswith(("recipe", "budget"))]:
        return f"Unknown key {key}. Did you mean {' or '.join(elsewhere)}?"
    return f"Unknown key {key}. {suggest(key, [each for each in known if each.rpartition('.')[0] == section])}"


def _dotted(values: Values, prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        if key not in _INTERNAL:
            yield f"{prefix}{key}"
            if isinstance(value, dict):
                yield from _dotted(value, f"{prefix}{key}.")


def _escaped(value: Any) -> Any:
    """So that text which was given stays text, when the files' interpolations are filled in."""
    if isinstance(value, list):
        return list(map(_escaped, value))
    if isinstance(value, Mapping):
        return {name: _escaped(each) for name, each in value.items()}
    return without_interpolations(value) if isinstance(value, str) else value


def _timm_model(name: str) -> DictConfig:
    model, _, tag = name.partition(".")  # timm's own spelling, as in resnet50.a1_in1k
    template = OmegaConf.load(CONFIG_DIR / "backbone" / "timm.yaml")
    return cast(DictConfig, OmegaConf.merge(template, {"name": model}, {"weights": tag} if tag else {}))


def _combination(name: str, methods: Sequence[str]) -> Values:
    """Each part of `method=A+B` has its options under `method.A` and `method.B`."""
    parts = name.split("+")
    if unknown := [part for part in parts if part not in methods]:
        raise UserError(f"Unknown method {unknown[0] or name}. {suggest(unknown[0], methods)}")
    if len(set(parts)) < len(parts):
        raise UserError(f"method={name} names a method twice. Name each once.")
    return {"defaults": [*(f"{part}@{part}" for part in parts), "_self_"], "name": name, "parts": parts}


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

    def loaded(self) -> list[str]:
        return list(self._files)

    def has(self, name: str) -> bool:
        return f"{name}.yaml" in self._files or self.config_exists(f"{name}.yaml")

    def load_config(self, config_path: str) -> ConfigResult | None:
        # Hydra changes what it is given, and unpickling is the quickest way to a fresh copy.
        if config_path in self._files:
            return pickle.loads(self._files[config_path])
        group, _, name = config_path.removesuffix(".yaml").partition("/")
        if group == "method" and "+" in name and not self.has(f"{group}/{name}"):
            self.store.store(name, _combination(name, self.get_group_options(group)), group=group)
        result = super().load_config(config_path)
        if result is not None and not result.is_schema_source:
            self._files[config_path] = pickle.dumps(result)
        return result

    def __deepcopy__(self, memo: object) -> Self:
        """Hydra takes a copy for each composition, of which it only ever replaces the sources."""
        return copy.copy(self)
