"""One call of the API, from its Python arguments to the words of a command."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from dgbench.calls import objects
from dgbench.calls.guest import as_guest, imported_afresh, own_targets
from dgbench.calls.words import as_override, is_list
from dgbench.common.errors import UserError
from dgbench.common.plugins import is_in_memory, unregister
from dgbench.common.settings import DatasetSettings, Settings
from dgbench.config.arguments import Arguments
from dgbench.config.composer import Composer, Values
from dgbench.config.hydra_errors import as_user_errors
from dgbench.config.resolve import cache_dir_of

PathLike = str | os.PathLike[str]

_OBJECTS = {"method": objects.method_node, "backbone": objects.backbone_node, "dataset": objects.datasets_node}


def command_words(words: Sequence[str], keys: Mapping[str, Any], config_dir: PathLike | None) -> Arguments:
    if unfit := [word for word in words if not isinstance(word, str)]:
        raise UserError(f'Each argument without a name is text, such as "method=csu", but one is {unfit[0]!r}.')
    if "--version" in words:
        raise UserError("The version is dgbench.__version__.")
    folders = [] if config_dir is None else [f"--config-dir={os.path.expanduser(config_dir)}"]  # noqa: PTH111
    arguments = Arguments.parse([*words, *(as_override(key, value) for key, value in keys.items()), *folders])
    if arguments.ask_hydra:
        raise UserError("Only the command line takes --help, --cfg and --info. Use help() or print_config=True.")
    return arguments


class Call(ExitStack):
    """While it is open, the process is this call's, and the program's objects can be named in `arguments`."""

    def __init__(
        self, words: Sequence[str], keys: Mapping[str, Any], config_dir: PathLike | None, as_command: bool
    ) -> None:
        super().__init__()
        self._words, self._keys, self._config_dir, self._as_command = words, keys, config_dir, as_command
        self._imported: set[str] = set()
        self.nodes: dict[str, dict[str, Values]] = defaultdict(dict)

    def __enter__(self) -> Self:
        named = {key: value for key, value in self._keys.items() if key not in _OBJECTS}
        self.arguments = command_words(self._words, named, self._config_dir)
        try:
            self.enter_context(as_guest(self.arguments.config_dirs))
            self.enter_context(as_user_errors("train"))
            for key in [key for key in _OBJECTS if key in self._keys]:
                value = self._keys[key]
                named |= self._named(key, list(value) if is_list(value) else [value])
            self.arguments = command_words(self._words, named, self._config_dir)
        except BaseException:
            self.close()
            raise
        return self

    def adopt(self, settings: Settings) -> Settings:
        """Each configuration passes here before it is planned."""
        for target in sorted(own_targets(settings) - self._imported):
            self._imported.add(target)
            self.enter_context(imported_afresh(target))
        changes: dict[str, Any] = {}
        if not self._as_command and not any(each.startswith("speed.keep_memory=") for each in settings.overrides):
            changes["speed"] = settings.speed.model_copy(update={"keep_memory": False})  # it cannot be undone
        dataset = settings.dataset
        if is_in_memory(dataset.import_path):
            layout = {
                "size": dataset.size,
                "resample": dataset.resample,
                "value_range": dataset.value_range,
                "bands": dataset.bands,
            }
            changes["dataset"] = dataset.model_copy(update={"layout": layout})
        return settings.model_copy(update=changes)

    def _named(self, key: str, values: list[Any]) -> dict[str, Any]:
        """The keys that stand for these methods, backbones or datasets."""
        if key == "dataset" and any(hasattr(value, "to_csv") for value in values):
            if len(values) > 1:
                raise UserError("A DataFrame cannot be swept with other datasets. Call once for each.")
            given = [each for each in self.arguments.overrides if each.startswith("cache_dir=")]
            return objects.frame_keys(values[0], cache_dir_of(Composer("train").values(given)))
        return {key: [self._name(key, value) for value in values]}

    def _name(self, key: str, value: Any) -> Any:
        if isinstance(value, str) or _holds_keys(key, value):
            return value
        if key == "method" and (name := objects.own_method_name(value)):
            return name
        node = _OBJECTS[key](value)
        if key == "dataset":
            self.callback(unregister, node["_target_"])  # which frees the images
        name = f"python_{len(self.nodes[key])}"
        self.nodes[key][name] = node
        return name


def _holds_keys(section: str, value: Any) -> bool:
    """As in dataset={"limit": 100}. Any other dict of `dataset` holds torch datasets."""
    if not isinstance(value, Mapping):
        return False
    return section != "dataset" or (len(value) > 0 and all(key in DatasetSettings.model_fields for key in value))
