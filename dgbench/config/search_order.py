"""Whose file is read, where a user's has the name of one of dgbench's."""

from collections.abc import Sequence
from pathlib import Path

from dgbench.common.places import CONFIG_DIR

#: dgbench's file wins, as in Hydra. But these came after the first release, when a user may have had the name already.
_ADDED_LATER = {
    "method": "irm vrex mmd dann cdann domain_mixup mldg fish sd eqrm miro fourier_mix randconv sam",
    "dataset": "lighting",
    "recipe": "lighting domainbed probe finetune_vit lora",
    "augment": "zoom crop_jitter",
    "preset": "swad",
    "experiment": "demo domainbed_pacs",
}


def goes_first(folder: Path) -> bool:
    files = (folder / group / f"{name}.yaml" for group, names in _ADDED_LATER.items() for name in names.split())
    return any(file.is_file() for file in files)


def weakest_first(own_dirs: Sequence[Path]) -> list[Path]:
    return [*(each for each in own_dirs if not goes_first(each)), CONFIG_DIR, *filter(goes_first, own_dirs)]
