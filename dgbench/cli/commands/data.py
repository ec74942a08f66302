"""`dgbench data`: from its arguments to the tool that does the work."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dgbench.cli.app import as_command
from dgbench.cli.data_arguments import DataArguments, parse_data_arguments
from dgbench.common.errors import UserError, listing
from dgbench.common.text import show
from dgbench.config.dataset_files import DatasetConfigs
from dgbench.data.manage.archives import datasets_named_by, import_archive
from dgbench.data.manage.check import check_dataset
from dgbench.data.manage.source import Source, list_datasets, status_of

log = logging.getLogger(__name__)

EXIT_UNREADABLE = 1
_SECONDS_TO_CONFIRM = 60.0


def main() -> None:
    with as_command("train", if_stopped="It is safe to repeat the command."):  # its keys are train's
        _run(parse_data_arguments(sys.argv[1:]))


def _run(arguments: DataArguments) -> None:
    configs = DatasetConfigs(arguments.config_dirs)
    overrides = arguments.overrides
    if arguments.action == "list":
        own = [each for each in overrides if each.startswith("dataset.")]
        if own and arguments.dataset is None:
            raise UserError(f"{own[0]} is a setting of one dataset. Say which, as dataset=NAME.")
        names = [arguments.dataset] if arguments.dataset else configs.names
        list_datasets([configs.source(name, overrides) for name in names])
        return
    source = configs.source(arguments.dataset or _infer_dataset(arguments, configs), overrides)
    if arguments.action == "check":
        if unreadable := check_dataset(source, arguments.output):
            log.error(
                "%s of the images cannot be read. Replace or remove them, or train with dataset.skip_unreadable=true.",
                f"{unreadable:,}",
            )
            sys.exit(EXIT_UNREADABLE)
        return
    if arguments.action == "download":
        from dgbench.data.manage.download import download_dataset  # only this action needs gdown, which loads slowly

        download_dataset(source, arguments.origin)
    else:
        _import(arguments.archives, source)
    _say_whether_found(source)


def _import(paths: Sequence[Path], source: Source) -> None:
    from dgbench.data.manage.parquet import import_parquet, parquet_files

    shards = {path: parquet_files(path) for path in paths}
    for archive in (path for path in paths if not shards[path]):
        import_archive(archive, source)
    if files := [file for each in shards.values() for file in each]:
        import_parquet(files, source)


def _infer_dataset(arguments: DataArguments, configs: DatasetConfigs) -> str:
    choices = f"Choose from: {listing(configs.names, limit=40)}."
    if not arguments.archives:
        raise UserError(f"Name a dataset: dgbench data {arguments.action} NAME. {choices}")
    known = [configs.source(name, []) for name in configs.names]
    matches = [{source.name for source in datasets_named_by(archive, known)} for archive in arguments.archives]
    names = set().union(*matches)
    if not all(matches) or len(names) != 1:
        raise UserError(f"Cannot tell the dataset from {listing(arguments.archives)}. Add dataset=NAME. {choices}")
    return names.pop()


def _say_whether_found(source: Source) -> None:
    if not source.published and source.settings.path is None:  # its reader does not search the data root
        settings = source.settings.model_copy(update={"path": source.folder})
        source = replace(source, settings=settings, arguments=(*source.arguments, f"dataset.path={source.folder}"))
    status = status_of(source, _SECONDS_TO_CONFIRM)
    show(f"{source.name} is {'still ' if status.state == 'absent' else ''}{status.state}: {status.detail}")
    if status.state != "absent":
        show(f"To check every image: {source.command('check')}")
