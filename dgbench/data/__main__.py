"""List, check, import and download datasets.

  dgbench data list                          what is known, and what is found under the data root
  dgbench data check NAME                    counts, unreadable files, duplicates and a contact sheet
  dgbench data import ARCHIVE dataset=NAME   unpack zip, tar or Parquet files into the data root
  dgbench data download NAME                 fetch, verify and import the published archives

NAME and dataset=NAME mean the same. Set these with KEY=VALUE:

data_root         where datasets are kept (default: DGBENCH_DATA, else ./data)
cache_dir         default: DGBENCH_CACHE, else the user's cache folder
dataset.path      the dataset's own place, if it is not under data_root
dataset.domains   only these domains; a dataset's other options work as in training
task              such as segmentation, if the labels are no classes
output            check only: the contact sheet's PNG file (default: in cache_dir)
from              download only: authors, hub (a copy on Hugging Face), or auto (then a copy with the official split)
--config-dir FOLDER adds FOLDER/dataset/*.yaml.
"""

import logging
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgbench.common.errors import UserError, listing, suggest
from dgbench.common.text import show
from dgbench.config.command import Command, run_command
from dgbench.config.datasets import DatasetConfigs
from dgbench.config.keys import Keys, under
from dgbench.data.manage.archives import datasets_named_by, import_archive
from dgbench.data.manage.check import check_dataset
from dgbench.data.manage.source import Source, list_datasets, status_of

log = logging.getLogger("dgbench.data")

EXIT_UNREADABLE = 1
_ACTIONS = ("list", "check", "import", "download")
_KEYS = ("dataset", "data_root", "cache_dir", "dataset.path", "dataset.domains", "task", "output", "from")
_ORIGINS = ("auto", "authors", "hub")
_SECONDS_TO_CONFIRM = 60.0


def manage(command: Command) -> None:
    if not command.arguments:
        show(__doc__)
        return
    (action, *words), keys = command.arguments, {key.lstrip("+"): value for key, value in command.keys.items()}
    _check_keys(action, keys)
    archives = [Path(word).expanduser() for word in words] if action == "import" else []
    name = _one_name([*([] if archives else words), *([str(keys.pop("dataset"))] if "dataset" in keys else [])])
    output, origin = keys.pop("output", None), keys.pop("from", "auto")
    configs = DatasetConfigs(command.config_dirs)
    if action == "list":
        if (own := under(keys, "dataset")) and name is None:
            raise UserError(f"{next(iter(own))} is a setting of one dataset. Say which, as dataset=NAME.")
        list_datasets([configs.source(each, keys) for each in ([name] if name else configs.names)])
        return
    if action == "import" and not archives:
        raise UserError("Name the file to import: dgbench data import ARCHIVE dataset=NAME")
    source = configs.source(name or _infer_dataset(action, archives, configs), keys)
    if action == "check":
        if unreadable := check_dataset(source, output and Path(output)):
            log.error(
                "%s of the images cannot be read. Replace or remove them, or train with dataset.skip_unreadable=true.",
                f"{unreadable:,}",
            )
            sys.exit(EXIT_UNREADABLE)
        return
    if action == "download":
        from dgbench.data.manage.download import download_dataset  # only this action needs gdown, which loads slowly

        download_dataset(source, origin)
    else:
        _import(archives, source)
    _say_whether_found(source)


def _check_keys(action: str, keys: Keys) -> None:
    if action not in _ACTIONS:
        raise UserError(f"Unknown action {action}. {suggest(action, _ACTIONS)}")
    for key, value in keys.items():
        if key not in _KEYS and not key.startswith("dataset."):
            raise UserError(f"Unknown key {key}. {suggest(key, _KEYS)}")
        if value == "":
            raise UserError(f"{key} has no value. Give one as {key}=VALUE.")
    if "output" in keys and action != "check":
        raise UserError("output names the contact sheet of `dgbench data check`. Datasets go to data_root.")
    if "from" in keys and (action != "download" or keys["from"] not in _ORIGINS):
        raise UserError(f"from is for `dgbench data download`, and takes {', '.join(_ORIGINS)}.")


def _one_name(names: Sequence[str]) -> str | None:
    first, *others = [*dict.fromkeys(names)] or [None]  # type: ignore[list-item]
    if others:
        raise UserError(f"Both {first} and {others[0]} name a dataset. Give one, and put a path with spaces in quotes.")
    return first


def _import(paths: Sequence[Path], source: Source) -> None:
    from dgbench.data.manage.parquet import import_parquet, parquet_files

    shards = {path: parquet_files(path) for path in paths}
    for archive in (path for path in paths if not shards[path]):
        import_archive(archive, source)
    if files := [file for each in shards.values() for file in each]:
        import_parquet(files, source)


def _infer_dataset(action: str, archives: Sequence[Path], configs: DatasetConfigs) -> str:
    choices = f"Choose from: {listing(configs.names, limit=40)}."
    if not archives:
        raise UserError(f"Name a dataset: dgbench data {action} NAME. {choices}")
    known = [configs.source(name, {}) for name in configs.names]
    matches = [{source.name for source in datasets_named_by(archive, known)} for archive in archives]
    names = set().union(*matches)
    if not all(matches) or len(names) != 1:
        raise UserError(f"Cannot tell the dataset from {listing(archives)}. Add dataset=NAME. {choices}")
    return names.pop()


def _say_whether_found(source: Source) -> None:
    if not source.published and source.settings.path is None:  # its reader does not search the data root
        settings = source.settings.model_copy(update={"path": source.folder})
        source = replace(source, settings=settings, arguments=(*source.arguments, f"dataset.path={source.folder}"))
    status = status_of(source, _SECONDS_TO_CONFIRM)
    show(f"{source.name} is {'still ' if status.state == 'absent' else ''}{status.state}: {status.detail}")
    if status.state != "absent":
        show(f"To check every image: {source.command('check')}")


if __name__ == "__main__":
    run_command(manage, __doc__, takes_arguments=True)
