"""Modules that dgbench 0.1 had elsewhere keep importing from their old places, since users' plug-ins name them."""

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

#: All that a dataset's reader or a method of 0.1 could have been modelled on. Old name → new name.
MODULES = {
    "data.augment": "data.batching.augment",
    "data.batches": "data.batching.preprocessing",
    "data.cache": "data.images.cache",
    "data.cifar_files": "data.layouts.cifar_files",
    "data.class_folders": "data.layouts.class_folders",
    "data.colour": "data.batching.colour",
    "data.corruptions": "data.images.corruptions",
    "data.decode": "data.images.decode",
    "data.digit_mats": "data.layouts.digit_mats",
    "data.group_split": "data.splits.groups",
    "data.image_set": "data.images.image_set",
    "data.locate": "data.layouts.locate",
    "data.people": "data.splits.people",
    "data.sampling": "data.batching.sampling",
    "data.split_lists": "data.layouts.split_lists",
    "data.text": "data.layouts.text",
    "data.tree": "data.layouts.tree",
}


class _OldPlaces(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        return ModuleSpec(name, self) if package == "dgbench" and rest in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        # Python's import hands out whatever it then finds in sys.modules.
        new_name = MODULES[module.__name__.removeprefix("dgbench.")]
        sys.modules[module.__name__] = importlib.import_module(f"dgbench.{new_name}")


def keep_old_places() -> None:
    """Last in line, so that it is asked only for modules that Python does not find."""
    sys.meta_path.append(_OldPlaces())
