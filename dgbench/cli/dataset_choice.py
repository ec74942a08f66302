"""The labelled images on which a finished run is scored."""

import sys
from pathlib import Path
from typing import Any

from dgbench.cli.run_choice import Changes
from dgbench.common.errors import UserError
from dgbench.common.plugins import require_trusted
from dgbench.common.settings import Names, as_list
from dgbench.common.validation import validated_value
from dgbench.config.arguments import own_config_dirs, parsed
from dgbench.config.dataset_files import DatasetConfigs
from dgbench.config.dataset_options import dataset_settings
from dgbench.data.loaded import LoadedDataset
from dgbench.data.names import match_names
from dgbench.runs.description import Description

FOLDERS = ("data_root", "cache_dir")


def chosen_dataset(description: Description, changes: Changes, own_code: Path | None) -> LoadedDataset:
    """The run's own, unless another is named. Either is read at the run's image size."""
    trained = description.dataset
    given = {key: values for key, values in changes.items() if key.partition(".")[0] in ("dataset", *FOLDERS)}
    for key, values in given.items():
        if key in ("dataset.image_size", "dataset.resample") or len(values) > 1:
            problem = "has several values" if len(values) > 1 else "was fixed when the run was trained"
            raise UserError(f"{key} {problem}. Give one dataset, which is read at the run's own size.")
    name = given.pop("dataset", [None])[0]
    configs = DatasetConfigs(own_config_dirs(sys.argv[1:]))
    overrides = [f"{key}={value}" for key, (value,) in given.items() if name or key in FOLDERS]
    source = configs.source(name or "demo", overrides)  # if none is named, only for the folders
    if name:
        inherited: dict[str, Any] = {"image_size": trained.image_size, "resample": trained.resample}
        for key in ("value_range", "bands", "page"):
            if f"dataset.{key}" not in given and getattr(source.settings, key) is None:
                inherited[key] = getattr(trained, key)
        settings = source.settings.model_copy(update=inherited)
    else:
        require_trusted(trained.import_path, "dgbench.data.readers", own_code)
        fields = trained.model_dump(by_alias=False, exclude={"options"}) | trained.options
        if fields.get("corruptions") == "auto":  # as earlier runs stored it
            fields["corruptions"] = "official"
        for key in given.keys() - set(FOLDERS):
            field, _, inner = key.removeprefix("dataset.").partition(".")
            value = parsed(given[key][0])
            fields[field] = {**(fields.get(field) or {}), inner: value} if inner else value
        settings = dataset_settings(fields)
    folders, is_new = (source.data_root, source.cache_dir), _is_another(changes)
    if description.fitted_range and trained.value_range and "dataset.value_range" not in given:
        unset = settings.model_copy(update={"value_range": None})
        return LoadedDataset(unset, *folders, trains=False, is_new=is_new).read_within(trained.value_range)
    return LoadedDataset(settings, *folders, trains=False, is_new=is_new)


def _is_another(changes: Changes) -> bool:
    return "dataset" in changes or "dataset.path" in changes


def chosen_targets(description: Description, data: LoadedDataset, changes: Changes) -> list[str]:
    """By default those that the run held out, if this is its dataset; else all."""
    everything = [name for name in data.domains if name not in data.sources]
    if "target" not in changes:
        if _is_another(changes) or not set(description.targets) <= set(data.domains):
            return everything
        return description.targets or everything
    wanted = validated_value(Names, [name for text in changes["target"] for name in as_list(parsed(text))], "target")
    return everything if wanted == ("all",) else match_names(wanted, data.domains, "target")
