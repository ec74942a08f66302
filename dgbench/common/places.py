"""Where things lie: the files that come with dgbench, and the user's data, cache and runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path

_PACKAGE = Path(__file__).resolve().parents[1]
_IS_WHEEL = (_PACKAGE / "configs").is_dir()

CONFIG_DIR = (_PACKAGE if _IS_WHEEL else _PACKAGE.parent) / "configs"
PUBLISHED_DIR = _PACKAGE / "published" if _IS_WHEEL else _PACKAGE.parent / "results" / "published"

#: The benchmarks. Their splits stay as published, leaks and all, so that scores can be set beside the papers'.
PUBLISHED_DATASETS = (
    *("pacs", "vlcs", "office_home", "terra_incognita", "domainnet", "digit5", "digits_dg"),
    *("cifar10c", "cifar100c", "camelyon17", "reid"),
)


def default_runs_dir() -> Path:
    return Path(os.environ.get("DGBENCH_RUNS", "runs")).expanduser()


def default_data_root() -> Path:
    return Path(os.environ.get("DGBENCH_DATA", "data")).expanduser()


def default_cache_dir() -> Path:
    return Path(os.environ.get("DGBENCH_CACHE") or user_cache_path("dgbench")).expanduser()
