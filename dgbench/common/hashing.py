"""Content hashes, equal on every machine."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from dgbench.common.files import write_atomically


def hash_value(value: object) -> str:
    """The SHA-256 of a JSON-like value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def hash_file(path: Path | str) -> str:
    with open(path, "rb") as file:  # noqa: PTH123 (a Path per file is slow for half a million files)
        return hashlib.file_digest(file, "sha256").hexdigest()


def stat_signature(paths: Iterable[Path | str]) -> str:
    """Changes whenever one of the files may have, without reading any."""
    signature = hashlib.sha256()
    for path in paths:
        try:
            stat = os.stat(path)  # noqa: PTH116
            # ctime catches the edits that put the modification time back.
            state = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        except OSError:
            state = "absent"
        signature.update(os.fsencode(f"{path}\0{state}\0"))
    return signature.hexdigest()


def remembered(cache_dir: Path, signature: str, compute: Callable[[], str]) -> str:
    """What `compute` gave the last time for this signature, such as the hash of files that have not changed."""
    memo = cache_dir / "hashes" / signature
    known = memo.read_bytes() if memo.is_file() else b""
    if known and known.isascii() and known.decode().isprintable():  # a crash may leave the file empty, or full of zeros
        return known.decode()
    digest = compute()
    write_atomically(memo, digest)
    return digest


def seed_hash(*parts: int | str | list[int]) -> int:
    """Of the text that Python prints for the tuple, so the numbers must be Python's own and not NumPy's."""
    return int(hashlib.md5(str(parts).encode(), usedforsecurity=False).hexdigest(), 16) % 2**31
