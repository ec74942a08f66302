"""Keys of a dataset's YAML file that not every dataset has are checked against its reader's signature."""

import inspect
from collections.abc import Mapping
from typing import Any

from dgbench.common.errors import UserError, suggest
from dgbench.common.plugins import locate
from dgbench.common.settings import DatasetSettings
from dgbench.common.validation import validated, validated_value

_COMMON = ("path", "domains", "image_size", "resample", "value_range", "bands", "page", "limit", "skip_unreadable")


def dataset_settings(values: Mapping[str, Any]) -> DatasetSettings:
    common = {key: value for key, value in values.items() if key in DatasetSettings.model_fields}
    settings = validated(DatasetSettings, common, "dataset")
    own = {key: value for key, value in values.items() if key not in common and value is not None}
    for key in ("columns", "splits"):  # their keys are all listed, so that they need no `+`
        if isinstance(own.get(key), Mapping):
            own[key] = {name: value for name, value in own[key].items() if value is not None}
            if not own[key]:
                del own[key]
    if not own:
        return settings
    _, *parameters = inspect.signature(locate(settings.import_path)).parameters.values()
    kinds = {each.name: each.annotation for each in parameters if each.name not in settings.layout}
    if unknown := [key for key in own if key not in kinds]:
        hint = suggest(unknown[0], [*_COMMON, *kinds])
        raise UserError(f"dataset.{unknown[0]} is not an option of {settings.name}. {hint}")
    options = {
        key: value if kinds[key] is inspect.Parameter.empty else validated_value(kinds[key], value, f"dataset.{key}")
        for key, value in own.items()
    }
    return settings.model_copy(update={"options": options})
