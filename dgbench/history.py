"""The names in a line of a run's history."""

_ENGINE_NAMES = ("epoch", "step", "train_loss", "lr", "images_per_second", "seconds")
_ENGINE_PREFIXES = ("val_", "target_", "unaveraged_")


def is_logged_name(name: str) -> bool:
    """Whether it is free for what a method logs, since the engine does not use it."""
    return name not in _ENGINE_NAMES and not name.startswith(_ENGINE_PREFIXES)
