"""From the YAML of a method, task, adapter or dataset to its settings, with its options checked before any training."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, TypeAdapter

from dgbench.common.errors import UserError, suggest
from dgbench.common.plugins import locate
from dgbench.common.settings import (
    LABEL_KEYS,
    AdaptSettings,
    Count,
    DatasetSettings,
    MethodSettings,
    NonNegative,
    Positive,
    Probability,
    Section,
    TaskSettings,
    Whole,
    as_list,
)
from dgbench.common.validation import Model, validated, validated_value
from dgbench.config.search import Range

#: Keys of a method's file that are not options.
RESERVED = ("name", "display_name", "_target_", "revision", "options", "parts")


def _in_fixed_order(positions: list[int | str]) -> list[int | str]:
    if len(set(positions)) < len(positions):
        raise ValueError("it names a position twice")
    return sorted(positions, key=str)  # [2,1] and [1,2] are one run


_TYPES: dict[str, Any] = {
    "any": Any,
    "flag": StrictBool,
    "count": Count,
    "whole": Whole,
    "positive": Positive,
    "non_negative": NonNegative,
    "probability": Probability,
    "position": Whole | str,
    "positions": Annotated[
        list[Whole | str], BeforeValidator(as_list), Field(min_length=1), AfterValidator(_in_fixed_order)
    ],
}


class Option(Section):
    default: Any
    type: Literal[tuple(_TYPES)] = "any"  # type: ignore[valid-type]
    choices: tuple[str, ...] = ()
    test_time: str | None = None
    neutral: Any = None
    #: For a recipe with a random search.
    search: Range | None = None

    def check(self, value: Any, key: str) -> Any:
        if value is None and self.default is None:
            return None
        return validated_value(_adapter(self.type, self.choices), value, key)


@cache  # making one takes far longer than using it
def _adapter(kind: str, choices: tuple[str, ...]) -> TypeAdapter[Any]:
    annotation: Any = Literal[choices] if choices else _TYPES[kind]
    return TypeAdapter(annotation)


def method_settings(node: Mapping[str, Any], inherited: Callable[[str], Mapping[str, Any]]) -> MethodSettings:
    """`inherited` gives what recipe and budget say of the method of that name."""
    if "parts" not in node:
        return _single(node, inherited(node.get("name", "")), "method")
    if stray := [name for name in node if name not in ("name", "parts", *node["parts"])]:
        name = stray[0]
        raise UserError(f"Say which part of {node.get('name')} has {name}, as in method.{node['parts'][0]}.{name}.")
    if absent := [name for name in node["parts"] if not isinstance(node.get(name), Mapping)]:
        raise UserError(f"{node.get('name')} lacks its part {absent[0]}. Add {absent[0]}@{absent[0]} to its defaults.")
    parts = {name: _single(node[name], inherited(name), f"method.{name}") for name in node["parts"]}

    def gathered(field: str) -> dict[str, Any]:
        return {f"{name}.{key}": value for name, part in parts.items() for key, value in getattr(part, field).items()}

    settings = {
        "name": node.get("name"),
        "import_path": "",
        "options": gathered("options"),
        "test_time": {key: f"{key.partition('.')[0]}.{stand_in}" for key, stand_in in gathered("test_time").items()},
        "neutral": gathered("neutral"),
        "parts": list(parts.values()),
    }
    return validated(MethodSettings, settings, "method")


def search_ranges(node: Mapping[str, Any]) -> dict[str, Range]:
    """By `METHOD.OPTION`, in the order of its file."""
    ranges = {}
    for part in [node[name] for name in node["parts"]] if "parts" in node else [node]:
        for name, declared in part.get("options", {}).items():
            option = validated(Option, declared, f"method.options.{name}")
            if option.search:
                is_whole = option.search.whole or option.type in ("count", "whole")
                ranges[f"{part['name']}.{name}"] = option.search.model_copy(update={"whole": is_whole})
    return ranges


def without_own_values(node: Mapping[str, Any]) -> dict[str, Any]:
    """The node with its declared options left to the defaults and the recipe."""
    parts = {name: without_own_values(node[name]) for name in node.get("parts", ())}
    return {**node, **dict.fromkeys(node.get("options", ())), **parts}


def _single(node: Mapping[str, Any], inherited: Mapping[str, Any], key: str) -> MethodSettings:
    """The method's defaults, then the inherited values, then the node's own. `key` is where the node stands."""
    for required in ("name", "_target_"):
        if not node.get(required):
            raise UserError(f"The method's YAML file needs a `{required}` key.")
    block, given = node.get("options", {}), {name: value for name, value in node.items() if name not in RESERVED}
    if bare := [name for name, option in block.items() if isinstance(option, Mapping) and "default" not in option]:
        raise UserError(f"In the file of {node['name']}, give options.{bare[0]} a default, as in {{default: 0.5}}.")
    declared = {name: validated(Option, option, f"{key}.options.{name}") for name, option in block.items()}
    # A user's own method may declare nothing: its plain keys are then passed on as they are.
    checked = bool(declared) or node["_target_"].startswith("dgbench.")
    values = {name: option.default for name, option in declared.items()} if checked else given
    values = {**values, **inherited, **{name: value for name, value in given.items() if value is not None}}
    if checked:
        if unknown := [name for name in values if name not in declared]:
            hint = suggest(unknown[0], declared) if declared else "It has none."
            if not node["_target_"].startswith("dgbench."):
                hint += " Once its file has an options block, every option must be declared there."
            raise UserError(f"{key}.{unknown[0]} is not an option of {node['name']}. {hint}")
        values = {name: option.check(values[name], f"{key}.{name}") for name, option in declared.items()}
    settings = {
        "name": node["name"],
        "import_path": node["_target_"],
        "display_name": node.get("display_name"),
        "revision": node.get("revision", 1),
        "options": values,
        "test_time": {name: option.test_time for name, option in declared.items() if option.test_time},
        "neutral": {name: each.neutral for name, each in declared.items() if "neutral" in each.model_fields_set},
    }
    return validated(MethodSettings, settings, key)


def task_settings(node: Mapping[str, Any]) -> TaskSettings:
    return _with_options(TaskSettings, node, "task", "classification")


def adapt_settings(node: Mapping[str, Any] | None) -> AdaptSettings | None:
    return None if node is None or node.get("name") == "none" else _with_options(AdaptSettings, node, "adapt", "tent")


def _with_options(kind: type[Model], node: Mapping[str, Any], group: str, example: str) -> Model:
    """Any key that `kind` has no field for is an option of the class."""
    if "_target_" not in node:
        raise UserError(
            f"The YAML file of {group} needs _target_, which names its class. See configs/{group}/{example}.yaml."
        )
    fixed = {key: value for key, value in node.items() if key in kind.model_fields}
    options = {key: value for key, value in node.items() if key not in (*fixed, "_target_")}
    return validated(kind, fixed | {"import_path": node["_target_"], "options": options}, group)


_COMMON = (
    "path",
    "domains",
    "image_size",
    "resample",
    "value_range",
    "bands",
    "page",
    "limit",
    "share",
    "folds",
    "skip_unreadable",
    *LABEL_KEYS,
)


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
