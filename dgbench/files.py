"""Files that survive kills, full disks and concurrent writers."""

import errno
import logging
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dgbench.errors import UserError

log = logging.getLogger(__name__)

_TEMPORARY = ".tmp"


def write_atomically(path: Path, content: bytes | str) -> None:
    """Replace `path` with `content`, or leave it exactly as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_TEMPORARY}")
    try:
        with temporary.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        error.filename = str(path)  # a failed write names no file, and a failed opening the temporary one
        raise
    finally:
        temporary.unlink(missing_ok=True)


def full_disk(error: Exception) -> str | None:
    """The error in words, if it is for lack of space."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"the disk is full ({error.strerror})" + f" at {error.filename}" * bool(error.filename)
    return None


def remove_leftovers(folder: Path) -> None:
    """Delete what killed writers left half-written. The caller must hold the folder's lock."""
    for leftover in folder.rglob(f".*{_TEMPORARY}"):
        leftover.unlink()


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Hold an exclusive lock, which the system frees if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info("Waiting for another process that is working on %s.", what)
        lock.acquire(poll_interval=0.2)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def locked_if_free(path: Path) -> Iterator[bool]:
    """Like `locked`, but without waiting. Yields whether the lock is held."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    with suppress(Timeout):
        lock.acquire(timeout=0)
    try:
        yield lock.is_locked
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    """Needs no permission to write, and so does without filelock, whose lock is this same `flock`."""
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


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
