"""What `draw` adds to the recipe."""

from collections.abc import Mapping
from typing import Any

from dgbench.common.errors import UserError
from dgbench.common.settings import Settings
from dgbench.common.validation import validated, validated_value
from dgbench.config.draws import Range, Version, drawn
from dgbench.config.method_options import search_ranges


def search_layer(config: Mapping[str, Any], settings: Settings) -> tuple[dict[str, Any], tuple[str, ...]]:
    """A layer like a budget's, and the keys that the search covers."""
    recipe = config["recipe"]
    if "search" not in recipe:
        if settings.draw:
            raise UserError(
                f"The recipe {settings.recipe} has no random search. Leave out draw, or set recipe=domainbed."
            )
        return {}, ()
    declared = recipe["search"] | recipe.get("datasets", {}).get(settings.dataset.name, {}).get("search", {})
    of_training = {name: validated(Range, each, f"recipe.search.{name}") for name, each in declared.items()}
    of_method = search_ranges(config["method"])
    version = validated_value(Version, recipe.get("draws", "published"), "recipe.draws")
    values = drawn(of_training | of_method, settings.draw, settings.seed, version) if settings.draw else {}
    layer: dict[str, Any] = {"train": {}, "methods": {}}
    for key, value in values.items():
        method, _, name = key.rpartition(".")
        (layer["methods"].setdefault(method, {}) if method else layer["train"])[name] = value
    options = of_method if settings.method.parts else [key.rpartition(".")[2] for key in of_method]
    return layer, (*(f"train.{name}" for name in of_training), *(f"method.{name}" for name in options))
