"""A dataset's part of the training config, without the recipe, the method or the backbone."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from omegaconf import DictConfig, OmegaConf

from dgbench.common.errors import UserError, suggest
from dgbench.common.places import CONFIG_DIR
from dgbench.common.text import as_word
from dgbench.config.composer import Composer, Values, as_user_errors, resolved, set_key
from dgbench.config.keys import Keys, require_single_values, under
from dgbench.config.options import dataset_settings, task_settings
from dgbench.config.resolve import folders_of
from dgbench.data.manage.source import Source
from dgbench.tasks.base import task_of

#: Settings need a size, but images are checked at their own.
_ANY_IMAGE_SIZE = 32


class DatasetConfigs:
    """Reads the YAML files directly, since composing each with Hydra would make `list` take seconds."""

    def __init__(self, own_dirs: Sequence[Path]) -> None:
        self._own_dirs = own_dirs
        self._flags = [word for folder in own_dirs for word in ("--config-dir", str(folder))]
        self._files = {file.stem: file for each in (CONFIG_DIR, *own_dirs) for file in each.glob("dataset/*.yaml")}
        self._base = OmegaConf.masked_copy(_load(CONFIG_DIR / "train.yaml"), ["dataset"])

    @property
    def names(self) -> list[str]:
        return sorted(self._files)

    def source(self, name: str, keys: Keys) -> Source:
        """`keys` are `dataset.*`, `data_root`, `cache_dir` and `task`."""
        require_single_values(keys)
        chosen = under(keys, "task")
        task = task_of(task_settings(Composer(self._own_dirs).values(chosen)["task"])) if chosen else None
        with as_user_errors():
            values = resolved(cast(Values, OmegaConf.to_container(OmegaConf.merge(self._base, *self._layers(name)))))
        for key, value in keys.items():
            set_key(values, f"+{key}", value)  # the reader knows its options better than the file
        dataset = {key: value for key, value in values["dataset"].items() if value is not None and key != "budgets"}
        if "_target_" in dataset:
            dataset["import_path"] = dataset.pop("_target_")
        folders = folders_of(values)
        words = [f"{key}={as_word(value)}" for key, value in keys.items() if key not in under(keys, "dataset.about")]
        settings = dataset_settings({"image_size": _ANY_IMAGE_SIZE, **dataset})
        return Source(settings, folders["data_root"], folders["cache_dir"], (*words, *self._flags), task)

    def _layers(self, name: str) -> list[DictConfig]:
        """The dataset's file, after those of the datasets that it extends."""
        if name not in self._files:
            raise UserError(f"Unknown dataset {name}. {suggest(name, self.names)}")
        config = _load(self._files[name])
        parents = [Path(each).name for each in config.get("defaults", []) if isinstance(each, str) and each != "_self_"]
        inherited = [layer for parent in parents if parent in self._files for layer in self._layers(parent)]
        return [*inherited, OmegaConf.masked_copy(config, ["dataset"])]


def _load(file: Path) -> DictConfig:
    config = OmegaConf.load(file)
    if not isinstance(config, DictConfig):
        raise UserError(f"{file} holds a list, but a config holds keys. Write each line as KEY: VALUE.")
    return config
