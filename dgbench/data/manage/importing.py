"""`dgbench data import`.

An archive is unpacked into a hidden folder, which readers ignore, and comes into view by one rename.
So at no moment is half of it there.
"""

import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from dgbench.common.errors import UserError, listing
from dgbench.common.files import locked, require_writable, write_atomically
from dgbench.common.text import printable
from dgbench.data.manage.archives import Contents, survey, unpack
from dgbench.data.manage.source import Source
from dgbench.data.names import name_key

log = logging.getLogger(__name__)


class AlreadyThere(UserError):
    """Importing would replace files."""


def import_archive(archive: Path, source: Source) -> None:
    if not archive.is_file():
        hint = "A folder needs no import: pass it as dataset.path." if archive.is_dir() else "Check the path."
        raise UserError(f"{archive} is not a file. {hint}")
    log.info("Reading %s.", archive)
    contents = survey(archive, free_bytes(source.folder))
    install(archive, contents, partial(unpack, archive, contents), source)


def install(archive: Path, contents: Contents, unpack_into: Callable[[Path], None], source: Source) -> None:
    folder = source.folder
    if os.path.lexists(folder) and not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Move it away, or set data_root to another place.")
    beside = workplace(source)
    with locked(beside / "import.lock", str(folder)):
        inside, outside = folder / ".dgbench-unpacking", beside / "unpacking"
        for leftover in (inside, outside):  # of an import that was killed
            shutil.rmtree(leftover, ignore_errors=True)
        # A rename cannot cross disks, and an existing folder may be a link to another.
        staging = inside if folder.exists() else outside
        unpacked, target = _final_rename(archive, contents, staging, folder)
        try:
            staging.mkdir()
            unpack_into(staging)
            _require_vacant(archive, [target])
            unpacked.rename(target)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        placed = contents.names if target == folder else [target.name]
        write_atomically(_receipt(source, archive.name), json.dumps(placed))
    log.info("Unpacked %s files into %s.", f"{contents.files:,}", printable(str(target)))


def is_imported(source: Source, file_name: str) -> bool:
    """Whether an archive of this name was imported, and what it brought is still there."""
    try:
        placed = json.loads(_receipt(source, file_name).read_bytes())
    except (FileNotFoundError, ValueError):  # a crash may leave it empty
        return False
    return all((source.folder / name).exists() for name in placed)


def datasets_named_by(archive: Path, sources: Sequence[Source]) -> list[Source]:
    """Those that go by the archive's name, or publish a file of that name."""

    def names(source: Source) -> list[str]:
        files = [_stem(download.file) for download in source.about.downloads]
        return [source.name, source.about.title, *source.settings.layout.get("folders", []), *files]

    wanted = name_key(_stem(archive.name))
    return [source for source in sources if source.published and wanted in map(name_key, names(source))]


def workplace(source: Source) -> Path:
    """A hidden folder beside the dataset's, for locks and unfinished work."""
    folder = _hidden(source)
    require_writable(folder, "dataset.path" if source.settings.path else "data_root")
    return folder


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free


def _final_rename(archive: Path, contents: Contents, staging: Path, folder: Path) -> tuple[Path, Path]:
    if not folder.exists():
        return staging, folder
    _require_vacant(archive, [folder / name for name in contents.names])
    if len(contents.names) == 1:
        return staging / contents.names[0], folder / contents.names[0]
    # Several names cannot appear at once, so they get a folder of their own. Readers look into it.
    wrapper = folder / (_stem(archive.name).lstrip(".") or "archive")
    _require_vacant(archive, [wrapper])
    return staging, wrapper


def _require_vacant(archive: Path, places: Sequence[Path]) -> None:
    if taken := [printable(str(place)) for place in places if os.path.lexists(place)]:
        raise AlreadyThere(
            f"{archive} would replace {listing(taken)}, so nothing was imported. To import it afresh, move that away."
        )


def _hidden(source: Source) -> Path:
    return source.folder.parent / ".dgbench" / source.folder.name


def _receipt(source: Source, file_name: str) -> Path:
    return _hidden(source) / f"{file_name}.imported"


def _stem(file_name: str) -> str:
    """Without extensions, or the number that a browser gives a second copy."""
    return re.sub(r"( ?\(\d+\)|\.(parquet|zip|tar|tgz|gz|bz2|xz))+$", "", file_name, flags=re.IGNORECASE)
