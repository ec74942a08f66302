"""From the YAML of `adapt=NAME` to its settings."""

from collections.abc import Mapping
from typing import Any

from dgbench.common.errors import UserError
from dgbench.common.settings import AdaptSettings
from dgbench.common.validation import validated


def adapt_settings(node: Mapping[str, Any] | None) -> AdaptSettings | None:
    """Any key but `name`, `_target_` and `batch_size` is an option of the adapter's class."""
    if node is None or node.get("name") == "none":
        return None
    options = dict(node)
    if "_target_" not in options:
        raise UserError("An adapter's YAML file needs _target_, which names its class. See configs/adapt/tent.yaml.")
    fixed = {key: options.pop(key) for key in ("name", "batch_size") if key in options}
    return validated(AdaptSettings, fixed | {"import_path": options.pop("_target_"), "options": options}, "adapt")
