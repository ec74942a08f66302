"""Reading zip and tar files that may be damaged, or made to do harm."""

import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from dgbench.console import counting
from dgbench.errors import UserError
from dgbench.plain_text import printable

MAX_MEMBERS = 2_000_000
MAX_BYTES = 200 * 10**9

#: What even the smallest file takes of a usual disk.
_DISK_BLOCK = 4096
_MAX_TAR_PADDING = 16 << 20
_ZIP_STARTS = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED_STARTS = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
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
    open: Callable[[], Any]


def survey(archive: Path, free_bytes: int) -> Contents:
    """Check every member's name and the limits, writing nothing."""
    files = needed = 0
    names = set()
    with _reading(archive):
        for count, member in enumerate(_members(archive), start=1):
            path = _safe_path(archive, member)
            needed += max(1, -(-member.size // _DISK_BLOCK)) * _DISK_BLOCK
            if count > MAX_MEMBERS or needed > MAX_BYTES:
                limit = f"{MAX_MEMBERS:,} members" if count > MAX_MEMBERS else f"{MAX_BYTES / 1e9:g} GB unpacked"
                raise UserError(f"{archive} passes the limit of {limit}. If you trust it, unpack it yourself.")
            if needed > free_bytes:
                raise UserError(
                    f"{archive} unpacks to more than the {free_bytes / 1e9:.2f} GB that are free. "
                    "Free some space, or set data_root to another disk."
                )
            if path is not None:
                files += 1
                names.add(path.parts[0])
    if not files:
        raise BadArchive(archive, "holds no files", "Download it again.")
    return Contents(files, tuple(sorted(names)))


def unpack(archive: Path, contents: Contents, folder: Path) -> None:
    """Into an empty folder. Only content is taken: no owner, mode or time."""
    with _reading(archive), counting(f"Unpacking {archive.name}", contents.files) as advance:
        for member in _members(archive):
            if (path := _safe_path(archive, member)) is None:
                continue
            try:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with member.open() as content, (folder / path).open("xb") as file:
                    shutil.copyfileobj(content, file)
            except (FileExistsError, NotADirectoryError):
                raise BadArchive(archive, f"holds {path} twice", "Unpack it yourself.") from None
            advance(1)


def is_web_page(start: bytes) -> bool:
    return start.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html", b"<head", b"<?xml"))


def _safe_path(archive: Path, member: _Member) -> PurePosixPath | None:
    """Where a file goes, or None for a member that is not unpacked."""
    path = PurePosixPath(member.name.replace("\\", "/"))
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
    except NotImplementedError as error:
        raise UserError(f"{archive} cannot be unpacked here ({error}). Unpack it with another tool.") from None
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise  # the system's own, such as a full disk; gzip and bz2 raise theirs without a number
        reason = str(error).partition("\n")[0].rstrip(":")
        raise BadArchive(archive, f"is damaged or cut short ({reason})", "Download it again.") from None


def _members(archive: Path) -> Iterator[_Member]:
    """The format is told by the content, since downloads get all kinds of names."""
    with archive.open("rb") as file:
        start = file.read(tarfile.BLOCKSIZE)
    if start.startswith(_ZIP_STARTS):
        return _zip_members(archive)
    if start.startswith(_COMPRESSED_STARTS) or start[257:262] == b"ustar" or tarfile.is_tarfile(archive):
        return _tar_members(archive)
    fault = "is a web page, not an archive" if is_web_page(start) else "is not a zip or tar file"
    raise BadArchive(archive, fault if start else "is empty", "Download it again, or unpack it yourself.")


def _zip_members(archive: Path) -> Iterator[_Member]:
    if not zipfile.is_zipfile(archive):
        raise zipfile.BadZipFile("the index at its end is missing")
    with zipfile.ZipFile(archive) as opened:
        for info in opened.infolist():
            if info.flag_bits & _ZIP_ENCRYPTED:
                raise NotImplementedError("it needs a password")
            name = _zip_name(info)
            is_special = stat.S_IFMT(info.external_attr >> 16) not in (0, stat.S_IFREG, stat.S_IFDIR)
            yield _Member(name, info.file_size, name.endswith(("/", "\\")), is_special, partial(opened.open, info))


def _zip_name(info: zipfile.ZipInfo) -> str:
    """Many tools write UTF-8 without saying so, which zipfile then reads as the DOS code page."""
    try:
        return info.filename if info.flag_bits & _ZIP_UTF8 else info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename


def _tar_members(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive) as opened:
        while (info := opened.next()) is not None:
            is_special = not (info.isfile() or info.isdir())
            yield _Member(info.name, info.size, info.isdir(), is_special, partial(opened.extractfile, info))
            opened.members.clear()  # type: ignore[attr-defined]  # else it keeps every header in memory
        _require_tar_end(opened.fileobj)  # type: ignore[arg-type]


def _require_tar_end(stream: IO[bytes]) -> None:
    """tarfile takes a missing or garbled header for the end. Reading on also verifies a compressed file's CRC."""
    padding = stream.read(_MAX_TAR_PADDING)
    if not padding or padding.strip(b"\0"):
        raise tarfile.ReadError("it has no proper end")
