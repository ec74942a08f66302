"""The files that come with dgbench. The wheel holds them inside the package, and a checkout beside it."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_IS_WHEEL = (_PACKAGE / "configs").is_dir()

CONFIG_DIR = (_PACKAGE if _IS_WHEEL else _PACKAGE.parent) / "configs"
PUBLISHED_DIR = _PACKAGE / "published" if _IS_WHEEL else _PACKAGE.parent / "results" / "published"

#: The benchmarks. Their splits stay as published, leaks and all, so that scores can be set beside the papers'.
PUBLISHED_DATASETS = (
    *("pacs", "vlcs", "office_home", "terra_incognita", "domainnet", "digit5", "digits_dg"),
    *("cifar10c", "cifar100c", "camelyon17", "reid"),
)
