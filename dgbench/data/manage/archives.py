"""`dgbench data import`.

An archive is unpacked into a hidden folder, which readers ignore, and comes into view by one rename.
So at no moment is half of it there.
"""

import json
import logging
import lzma
import math
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from dgbench.common.console import counting
from dgbench.common.errors import UserError, listing
from dgbench.common.files import locked, true_kind, write_atomically
from dgbench.common.text import printable
from dgbench.data.manage.source import Source
from dgbench.data.names import name_key

log = logging.getLogger(__name__)

MAX_MEMBERS = 2_000_000
MAX_BYTES = 200 * 10**9

#: What even the smallest file takes of a usual disk.
DISK_BLOCK = 4096
_MAX_TAR_PADDING = 16 << 20
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, ValueError)


class BadArchive(UserError):
    """The fault lies in the file, so keeping it is of no use."""

    def __init__(self, archive: Path, fault: str, cure: str) -> None:
        self.fault = printable(fault)
        super().__init__(f"{archive} {self.fault}. Nothing was imported. {cure}")


@dataclass(frozen=True)
class Contents:
    files: int
    #: The files and folders at its top.
    names: tuple[str, ...]


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    is_folder: bool
    #: A link, a device or a pipe.
    is_special: bool
    #: Unpacks it into the folder that it is given.
    extract: Callable[[Path], object]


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
    beside = source.workplace()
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


def _receipt(source: Source, file_name: str) -> Path:
    return source.hidden_folder / f"{file_name}.imported"


def _stem(file_name: str) -> str:
    """Without extensions, or the number that a browser gives a second copy."""
    return re.sub(r"( ?\(\d+\)|\.(parquet|zip|tar|tgz|gz|bz2|xz))+$", "", file_name, flags=re.IGNORECASE)


def survey(archive: Path, free_bytes: int) -> Contents:
    """Check every member's name and the limits, writing nothing."""
    files = needed = 0
    names = set()
    with _reading(archive):
        for count, member in enumerate(_members(archive), start=1):
            path = _safe_path(archive, member)
            needed += max(1, math.ceil(member.size / DISK_BLOCK)) * DISK_BLOCK
            require_room(archive, count, needed, free_bytes)
            if path is not None:
                files += 1
                names.add(path.parts[0])
    if not files:
        raise BadArchive(archive, "holds no files", "Download it again.")
    return Contents(files, tuple(sorted(names)))


def require_room(archive: Path, members: int, needed: int, free_bytes: float) -> None:
    if members > MAX_MEMBERS or needed > MAX_BYTES:
        limit = f"{MAX_MEMBERS:,} members" if members > MAX_MEMBERS else f"{MAX_BYTES / 1e9:g} GB unpacked"
        raise UserError(f"{archive} passes the limit of {limit}. If you trust it, unpack it yourself.")
    if needed > free_bytes:
        raise UserError(
            f"{archive} unpacks to more than the {free_bytes / 1e9:.2f} GB that are free. "
            "Free some space, or set data_root to another disk."
        )


def unpack(archive: Path, contents: Contents, folder: Path) -> None:
    """Into an empty folder. Only content is taken: no owner, mode or time."""
    with _reading(archive), counting(f"Unpacking {archive.name}", contents.files) as advance:
        for member in _members(archive):
            if (path := _safe_path(archive, member)) is None:
                continue
            try:
                if (folder / path).exists():  # the libraries would replace it without a word
                    raise FileExistsError
                member.extract(folder)
            except (FileExistsError, NotADirectoryError):
                raise BadArchive(archive, f"holds {path} twice", "Unpack it yourself.") from None
            advance(1)


def _safe_path(archive: Path, member: _Member) -> PurePosixPath | None:
    """Where a file goes, or None for a member that is not unpacked. zipfile would bend a bad name without a word."""
    path = PurePosixPath(member.name)
    distrust = "Get the dataset from another source."
    if PureWindowsPath(member.name).anchor or ".." in path.parts:
        raise BadArchive(archive, f"holds {member.name}, which would land outside the dataset's folder", distrust)
    if member.is_special or member.size < 0:
        raise BadArchive(archive, f"holds {member.name}, which is a link or a device, not a file", distrust)
    if member.is_folder or not path.parts or path.parts[0] == "__MACOSX" or path.name.startswith(("._", ".DS_Store")):
        return None
    return path


@contextmanager
def _reading(archive: Path) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, UnicodeDecodeError) as error:  # for a password, an unknown compression, or names not in UTF-8
        raise UserError(f"{archive} cannot be unpacked here ({error}). Unpack it with another tool.") from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise  # the system's own, such as a full disk; gzip and bz2 raise theirs without a number
        reason = str(error).partition("\n")[0].rstrip(":")
        raise BadArchive(archive, f"is damaged or cut short ({reason})", "Download it again.") from None


def _members(archive: Path) -> Iterator[_Member]:
    """The format is told by the content, since downloads get all kinds of names."""
    if tarfile.is_tarfile(archive):
        return _tar_members(archive)
    if zipfile.is_zipfile(archive):
        return _zip_members(archive)
    kind = true_kind(archive) or "damaged or cut short, or is not a zip or tar file"
    raise BadArchive(archive, f"is {kind}", "Download it again, or unpack it yourself.")


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive, metadata_encoding="utf-8") as opened:  # many tools write UTF-8 without saying so
        for info in opened.infolist():
            info.filename = info.filename.replace("\\", "/")
            is_special = stat.S_IFMT(info.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR)
            yield _Member(info.filename, info.file_size, info.is_dir(), is_special, partial(opened.extract, info))


def _tar_members(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive) as opened:
        # As filter="data", which Debian 12's Python 3.11.2 does not know. There `_safe_path` is the only guard.
        opened.extraction_filter = getattr(tarfile, "data_filter", None)
        while (info := opened.next()) is not None:
            info.name = info.name.replace("\\", "/")
            is_special = not (info.isfile() or info.isdir())
            extract = partial(opened.extract, info, set_attrs=False)
            yield _Member(info.name, info.size, info.isdir(), is_special, extract)
            opened.members.clear()  # type: ignore[attr-defined]  # else it keeps every header in memory
        # tarfile takes a missing or garbled header for the end. Reading on also verifies a compressed file's CRC.
        padding = opened.fileobj.read(_MAX_TAR_PADDING)  # type: ignore[union-attr]
        if not padding or padding.strip(b"\0"):
            raise tarfile.ReadError("it has no proper end")
