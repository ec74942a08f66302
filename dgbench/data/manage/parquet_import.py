"""`dgbench data import`, for the Parquet files in which Hugging Face keeps a dataset."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from dgbench.console import counting
from dgbench.data.manage.archives import DISK_BLOCK, Contents, require_room
from dgbench.data.manage.importing import free_bytes, install
from dgbench.data.manage.parquet_layouts import CLASS_COLUMNS, PATCH_COLUMNS, write_class_folders, write_patches
from dgbench.data.manage.parquet_rows import Row, Shard
from dgbench.data.manage.source import Source
from dgbench.errors import UserError
from dgbench.file_kinds import first_bytes

log = logging.getLogger(__name__)

_PATCH_READER = "dgbench.data.readers.camelyon17.read"
_CLASS_READERS = ("dgbench.data.readers.benchmark.read", "dgbench.data.readers.own.read")
#: So that split lists which lie in the dataset's folder already are beside the images.
_TOP = "images"


def parquet_files(path: Path) -> list[Path]:
    """The file itself if it is one, or those in a folder."""
    if path.is_dir():
        return sorted(file for file in path.rglob("*.parquet") if not file.name.startswith("."))
    return [path] if path.is_file() and first_bytes(path).startswith(b"PAR1") else []


def import_parquet(files: Sequence[Path], source: Source) -> None:
    """All of a dataset's files at once."""
    reader, layout = source.settings.import_path, source.settings.layout
    if reader not in (_PATCH_READER, *_CLASS_READERS):
        raise UserError(f"{source.name} cannot be imported from Parquet. Import its published archive.")
    columns = PATCH_COLUMNS if reader == _PATCH_READER else CLASS_COLUMNS
    shards = [Shard(file) for file in sorted({file.absolute() for file in files})]
    sizes = [shard.size(columns) for shard in shards]
    count = sum(rows for rows, _ in sizes)
    if not count:
        raise UserError(f"{files[0]} has no rows. Download it again.")
    require_room(files[0], count, count * DISK_BLOCK + sum(size for _, size in sizes), free_bytes(source.folder))
    lists = layout.get("lists", {})
    splits = {shard.split for shard in shards}
    # The hub calls a dataset's only part "train".
    is_split = reader == _PATCH_READER or (splits == set(lists) if lists else len(splits) > 1 and None not in splits)

    def rows() -> Iterator[tuple[Row, str | None]]:
        with counting(f"Unpacking {source.name}", count) as advance:
            for shard in shards:
                split = shard.split if is_split else None
                for row in shard.rows(columns):
                    yield row, split
                    advance(1)

    def unpack(staging: Path) -> None:
        if reader == _PATCH_READER:
            write_patches(rows(), staging / _TOP)
        else:
            write_class_folders(rows(), staging / _TOP, list(layout.get("domains", ())), lists)

    install(files[0], Contents(count, (_TOP,)), unpack, source)
    if lists and not is_split:
        log.info(
            "These files do not hold the official split of %s. It applies only if its lists, such as %s, are in %s.",
            source.about.title,
            next(iter(lists.values())).format(domain=next(iter(layout["domains"]))),
            source.folder / "splits",
        )
