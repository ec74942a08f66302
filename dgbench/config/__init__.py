"""From a command's words, through Hydra, to typed settings, without importing torch."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

#: The wheel holds the configs inside the package; a checkout holds them beside it.
CONFIG_DIR = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
