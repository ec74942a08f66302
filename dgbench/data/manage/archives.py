"""Reading zip and tar files that may be damaged, or made to do harm."""

import html
import lzma
import math
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath

from dgbench.common.console import counting
from dgbench.common.errors import UserError
from dgbench.common.files import true_kind
from dgbench.common.text import printable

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


def web_page_title(file: Path) -> str | None:
    """None if the file is not a web page."""
    with file.open(encoding="utf-8-sig", errors="replace") as opened:
        start = opened.read(100_000).lstrip()
    if not start.lower().startswith(("<!doctype", "<html", "<head", "<?xml")):
        return None
    title = re.search(r"<title>([^<]{0,300})", start, re.IGNORECASE)
    return " ".join(html.unescape(title[1]).split()) if title else ""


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
    except RuntimeError as error:  # zipfile's, for a password or an unknown compression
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
    if not archive.stat().st_size:
        fault = "is empty"
    elif web_page_title(archive) is not None:
        fault = "is a web page, not an archive"
    elif kind := true_kind(archive):
        fault = f"is {kind}"
    else:
        fault = "is damaged or cut short, or is not a zip or tar file"
    raise BadArchive(archive, fault, "Download it again, or unpack it yourself.")


def _zip_members(archive: Path) -> Iterator[_Member]:
    with archive.open("rb") as file:  # ZipFile would first list every member, which takes a minute for millions
        stated = zipfile._EndRecData(file)[zipfile._ECD_ENTRIES_TOTAL]  # type: ignore[attr-defined]
    require_room(archive, stated, 0, math.inf)
    try:  # many tools write UTF-8 names without saying so
        opened = zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        opened = zipfile.ZipFile(archive)
    with opened:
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
