"""From a command's words, through Hydra, to typed settings, without importing torch."""

from dgbench.common.places import CONFIG_DIR

__all__ = ["CONFIG_DIR"]
