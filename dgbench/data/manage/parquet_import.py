"""`dgbench data import`, for the Parquet files in which Hugging Face keeps a dataset."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from dgbench.common.console import counting
from dgbench.common.errors import UserError, listing
from dgbench.common.files import first_bytes
from dgbench.data.layouts.class_folders import SPLIT_NAMES
from dgbench.data.manage.archives import DISK_BLOCK, Contents, require_room
from dgbench.data.manage.importing import free_bytes, install
from dgbench.data.manage.parquet_layouts import (
    AS_OWN,
    CLASS_COLUMNS,
    PATCH_COLUMNS,
    write_class_folders,
    write_patches,
    write_with_table,
)
from dgbench.data.manage.parquet_rows import Row, Shard
from dgbench.data.manage.source import Source
from dgbench.data.names import name_key
from dgbench.data.readers.manifest import TableOptions

log = logging.getLogger(__name__)

_PATCH_READER = "dgbench.data.readers.camelyon17.read"
_OWN_READER = "dgbench.data.readers.own.read"
#: The columns that each reader's layout needs, beside the images.
_NEEDS = {_PATCH_READER: PATCH_COLUMNS, "dgbench.data.readers.benchmark.read": CLASS_COLUMNS, _OWN_READER: ()}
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
    if reader not in _NEEDS:
        raise UserError(f"{source.name} cannot be imported from Parquet. Import its published archive.")
    shards = [Shard(file) for file in sorted({file.absolute() for file in files})]
    sizes = [shard.size(_NEEDS[reader]) for shard in shards]
    count = sum(rows for rows, _ in sizes)
    if not count:
        raise UserError(f"{files[0]} has no rows. Download it again.")
    require_room(files[0], count, count * DISK_BLOCK + sum(size for _, size in sizes), free_bytes(source.folder))
    columns = TableOptions(source.settings.options.get("columns")).sought_columns()
    titles = {
        shard: {name: shard.titles[place] for name, place in columns.places(shard.titles).items()} for shard in shards
    }
    of_file = _splits_of_files(shards)

    def split_of(shard: Shard, cell: object) -> str | None:
        """A row's own comes before its file's."""
        word = of_file[shard] if cell in (None, "") else str(cell)
        return word if word is None or reader == _OWN_READER else SPLIT_NAMES.get(name_key(word), word)

    splits = {
        split_of(shard, cell)
        for shard, own in titles.items()
        for cell in (shard.values(own["split"]) if "split" in own else [None])
    }
    if reader != _OWN_READER:
        _require_published_form(source, splits, [shard for shard, own in titles.items() if "group" in own])
    is_split = holds_the_split(splits, source)

    def rows() -> Iterator[tuple[Row, str | None]]:
        with counting(f"Unpacking {source.name}", count) as advance:
            for shard in shards:
                for row in shard.rows():
                    cell = row.cells.get(titles[shard].get("split", ""))
                    yield row, split_of(shard, cell) if is_split or reader == _PATCH_READER else None
                    advance(1)

    def unpack(staging: Path) -> None:
        if reader == _PATCH_READER:
            write_patches(rows(), staging / _TOP)
        elif reader == _OWN_READER:
            write_with_table(rows(), staging / _TOP, columns)
        else:
            write_class_folders(rows(), staging / _TOP, list(layout.get("domains", ())), layout.get("lists", {}))

    install(files[0], Contents(count, (_TOP,)), unpack, source)
    if layout.get("lists") and not is_split:
        log.info(
            "These files do not hold the official split of %s. It applies only if its lists, such as %s, are in %s.",
            source.about.title,
            next(iter(layout["lists"].values())).format(domain=next(iter(layout["domains"]))),
            source.folder / "splits",
        )


def holds_the_split(splits: Collection[str | None], source: Source) -> bool:
    """Given those that a copy names. One alone is none, since the hub calls a dataset's only part "train"."""
    lists = source.settings.layout.get("lists")
    return set(splits) == set(lists) if lists else len(splits) > 1


def _splits_of_files(shards: Sequence[Shard]) -> dict[Shard, str | None]:
    """Beside `train-0.parquet`, `extra-0.parquet` is a split too, and must not be mixed into another."""
    if not any(shard.split for shard in shards):
        return dict.fromkeys(shards)
    return {
        shard: shard.split or re.sub(r"[-_]?\d+(-of-.*)?$", "", shard.path.stem) or shard.path.parent.name
        for shard in shards
    }


def _require_published_form(source: Source, splits: Collection[str | None], with_groups: Sequence[Shard]) -> None:
    if with_groups:
        raise UserError(f"{with_groups[0].path} has groups, which {source.name} would not keep together. {AS_OWN}")
    if len(splits) > 1 and (odd := [split or "none" for split in splits if split not in SPLIT_NAMES]):
        raise UserError(f"Some rows have the split {listing(sorted(odd))}, which {source.name} lacks. {AS_OWN}")
