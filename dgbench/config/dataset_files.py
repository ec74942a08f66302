"""The dataset's part of the training config, without the recipe, the method or the backbone."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from dgbench.common.errors import UserError, suggest
from dgbench.config import CONFIG_DIR
from dgbench.config.arguments import prepare_arguments
from dgbench.config.dataset_options import dataset_settings
from dgbench.config.resolve import cache_dir_of
from dgbench.config.search_order import weakest_first
from dgbench.data.manage.source import Source

#: Settings need a size, but images are checked at their own.
_ANY_IMAGE_SIZE = 32


class DatasetConfigs:
    """Reads the YAML files directly, since composing each with Hydra would make `list` take seconds."""

    def __init__(self, own_dirs: Sequence[Path]) -> None:
        for folder in own_dirs:
            if not folder.is_dir():
                raise UserError(f"--config-dir {folder} is not a folder. Name the one that holds dataset/NAME.yaml.")
        self._flags = [word for folder in own_dirs for word in ("--config-dir", str(folder))]
        self._files = {file.stem: file for each in weakest_first(own_dirs) for file in each.glob("dataset/*.yaml")}
        self._base = OmegaConf.masked_copy(_load(CONFIG_DIR / "train.yaml"), ["dataset", "data_root", "cache_dir"])

    @property
    def names(self) -> list[str]:
        return sorted(self._files)

    def source(self, name: str, overrides: Sequence[str]) -> Source:
        config = cast(DictConfig, OmegaConf.merge(self._base, *self._layers(name)))
        for override in OverridesParser.create().parse_overrides(prepare_arguments(overrides)):
            key = override.key_or_group
            if override.is_sweep_override():
                raise UserError(f"{key} has several values. Give one, or write a list: '{key}=[a,b]'")
            OmegaConf.update(config, key, override.value(), merge=False)
        values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
        dataset = {key: value for key, value in values["dataset"].items() if value is not None and key != "budgets"}
        if "_target_" in dataset:
            dataset["import_path"] = dataset.pop("_target_")
        return Source(
            dataset_settings({"image_size": _ANY_IMAGE_SIZE, **dataset}),
            Path(str(values["data_root"])).expanduser(),
            cache_dir_of(values),
            (*(each for each in overrides if not each.startswith("dataset.about")), *self._flags),
        )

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
