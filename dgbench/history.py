"""The names in a line of a run's history, and how a score among them is written."""

from collections.abc import Mapping

_ENGINE_NAMES = ("epoch", "step", "train_loss", "lr", "images_per_second", "seconds")
_ENGINE_PREFIXES = ("val_", "target_", "unaveraged_")


def is_logged_name(name: str) -> bool:
    """Whether it is free for what a method logs, since the engine does not use it."""
    return name not in _ENGINE_NAMES and not name.startswith(_ENGINE_PREFIXES)


def metric_text(metric: str, percent: float | None) -> str:
    """A score that does not name its metric is an accuracy."""
    value = "undefined" if percent is None else f"{percent:.1f}%"
    return value if metric == "accuracy" else f"{metric} {value}"


def validation_text(line: Mapping[str, float | None], metric: str) -> str:
    return metric_text(metric, line[f"val_{metric}"])
