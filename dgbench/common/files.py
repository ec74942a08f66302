"""Files that survive kills, full disks and concurrent writers, and what a file that will not open really is."""

import errno
import logging
import os
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout, lock_descriptor

from dgbench.common.errors import UserError

log = logging.getLogger(__name__)

_TEMPORARY = ".tmp"
#: How a file system says that it has no `flock`.
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
#: There, the holder keeps touching a file. One on another machine counts as dead after this long a silence.
_LEASE_SECONDS = 120.0


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` with `content`, or leave it exactly as it was."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write into, which replaces `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_TEMPORARY}")
    try:
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.filename in (None, str(temporary)):  # as after a failed write, and a failed opening
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def full_disk(error: Exception) -> str | None:
    """The error in words, if it is for lack of space."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        place = f" at {error.filename}" if error.filename else ""
        return f"the disk is full ({error.strerror}){place}"
    return None


def remove_leftovers(folder: Path) -> None:
    """Delete what killed writers left half-written. The caller must hold the folder's lock."""
    for leftover in folder.rglob(f".*{_TEMPORARY}"):
        leftover.unlink()


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Hold an exclusive lock, which the holder's death frees."""
    lock = _try_to_lock(path)
    if not lock.is_locked:
        log.info("Waiting for another process that is working on %s.", what)
        lock.acquire(poll_interval=0.2)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def locked_if_free(path: Path) -> Iterator[bool]:
    """Like `locked`, but without waiting. Yields whether the lock is held."""
    lock = _try_to_lock(path)
    try:
        yield lock.is_locked
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    """Needs no permission to write. True also if it cannot be told."""
    try:
        # NFS only locks a file that is open for writing. Closing it ends this trial of the lock.
        with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:
            return not lock_descriptor(file.fileno(), blocking=False)
    except FileNotFoundError:
        return False
    except OSError as error:
        return _is_leased(path) if error.errno in _NO_FLOCK else True


def _try_to_lock(path: Path) -> BaseFileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # filelock's own fallback knows only ENOSYS, and waits for ever on an empty lock file or a dead node's.
        return _tried(FileLock(path, fallback_to_soft=False))
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
    return _tried(_lease(path))


def _tried(lock: BaseFileLock) -> BaseFileLock:
    with suppress(Timeout):
        lock.acquire(timeout=0)
    return lock


def _lease(path: Path) -> SoftFileLease:
    return SoftFileLease(f"{path}.lease", lease_duration=_LEASE_SECONDS)


def _is_leased(path: Path) -> bool:
    lease = _lease(path)
    try:
        if time.time() - Path(lease.lock_file).stat().st_mtime > _LEASE_SECONDS:
            return False
        with lease.acquire(timeout=0):  # which succeeds if the holder has died on this machine
            return False
    except OSError as error:  # a Timeout is one too
        return not isinstance(error, FileNotFoundError)


def require_writable(folder: Path, key: str) -> None:
    """Create `folder`, or say which config `key` to change."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to {folder} ({error.strerror}). Set {key}= to a writable folder.") from None


def output_file(path: Path, suffix: str) -> Path:
    """What `output=` names, once it is known to be writable."""
    output = path.expanduser()
    if output.is_dir() or output.suffix.lower() != suffix:
        raise UserError(f"output={path} must name a {suffix} file.")
    require_writable(output.parent, "output")
    return output


_AGAIN = "fetch it again"
_CONVERT = "convert it to JPEG or PNG"
#: Where a mark stands, the mark in lower case, and what it tells.
_MARKS = (
    (0, b"version https://git-lfs", "a Git LFS pointer; run `git lfs pull`"),
    (0, b"<!doctype html", f"a web page; {_AGAIN}"),
    (0, b"<html", f"a web page; {_AGAIN}"),
    (0, b"%pdf", f"a PDF document; {_CONVERT}"),
    (0, b"<svg", f"an SVG drawing; {_CONVERT}"),
    (4, b"ftypheic", f"a HEIC image; {_CONVERT}"),
    (4, b"ftypheix", f"a HEIC image; {_CONVERT}"),
    (4, b"ftypmif1", f"a HEIF image; {_CONVERT}"),
    (4, b"jp  \r\n", f"a JPEG 2000 image; {_CONVERT}"),
    (4, b"jxl \r\n", f"a JPEG XL image; {_CONVERT}"),
    (128, b"dicm", f"a DICOM file; {_CONVERT}"),
)


def first_bytes(path: Path | str) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(1024)


def true_kind(path: Path | str) -> str | None:
    """What it is and what to do, to follow "it is". `None` if it is nothing that is known here."""
    head = first_bytes(path)
    if not head:
        return f"empty; {_AGAIN}"
    for place, mark, kind in _MARKS:
        if head[place:].lstrip().lower().startswith(mark):
            return kind
    return None
