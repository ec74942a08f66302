"""Images decoded and resized once, into memory-mapped uint8 files that all runs share.

An entry is named by the content of its images, so changed files get a new one. It is built by
appending, so a killed build goes on where it stopped, and is renamed into place when whole. Its notes
hold a checksum of the pixels, so a damaged entry is built again.
"""

import io
import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np
from PIL import Image
from pydantic import ValidationError

from dgbench.common.console import counting
from dgbench.common.errors import UserError
from dgbench.common.files import locked, replacing, write_atomically
from dgbench.data.decoder import Reading, UnreadableImage, reading_of, resized
from dgbench.data.findings import Findings
from dgbench.data.images import Images, Pixels

#: Raise this when decoding gives other pixels or notes. It is part of the id of a run on any but ordinary images, so
#: raise the engine's revision only if those change.
DECODER_REVISION = 3
_CHUNK_BYTES = 32 << 20
_MAX_CHUNK = 2048
_MAX_FULL_SIZE_IMAGES = 8

T = TypeVar("T")


@dataclass(frozen=True)
class Decoded:
    #: N×H×W×3, read-only. An unreadable image is black.
    pixels: Pixels
    findings: Findings = field(default_factory=Findings)

    @property
    def unreadable(self) -> dict[int, str]:
        return self.findings.unreadable


class _Notes(Findings):
    #: The CRC-32 of the pixels of the first `count` images.
    checksum: int = 0


def decoded(
    images: Images,
    content_hash: str,
    size: tuple[int, int],
    cache_dir: Path,
    label: str,
    resample: str = "bilinear",
    *,
    findings_only: bool = False,
) -> Decoded:
    """`content_hash` must change with anything else that changes the pixels.

    `findings_only` promises not to use the pixels, which spares reading them all for their checksum.
    """
    if (pixels := images.as_array(size)) is not None:
        return Decoded(pixels, Findings(count=len(images)))
    path = cache_dir / "images" / f"{content_hash[:24]}-{size[0]}x{size[1]}-{resample}-r{DECODER_REVISION}.u8"
    if entry := _entry(images, size, path, findings_only):
        return entry
    with locked(path.with_suffix(".lock"), f"the image cache of {label}"):
        return _entry(images, size, path, findings_only) or _build(images, size, resample, path, label)


def _entry(images: Images, size: tuple[int, int], path: Path, findings_only: bool) -> Decoded | None:
    """`None` unless it is whole and still true."""
    shape = (len(images), *size, 3)
    if not path.is_file() or path.stat().st_size != np.prod(shape):
        return None
    findings = _notes(path)
    if findings.count != len(images) or _can_be_read_now(images, findings):
        return None
    if not findings_only and _checksum(path) != findings.checksum:
        return None
    return Decoded(_mapped(path, shape), findings)


def _checksum(path: Path) -> int:
    """A bad disk changes neither size nor time, so all is read."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _notes(path: Path) -> _Notes:
    try:
        return _Notes.model_validate_json(path.with_suffix(".json").read_bytes())
    except (FileNotFoundError, ValidationError):  # a crash may leave the file empty
        return _Notes()


def _can_be_read_now(images: Images, findings: Findings) -> bool:
    """Any of the unreadable images, as when their disk was away for a moment."""
    for index in findings.unreadable:
        try:
            images.open(index)
        except UnreadableImage:
            continue
        return True
    return False


def _mapped(path: Path, shape: tuple[int, ...]) -> Pixels:
    """NumPy's own map would keep a file open for each domain, and macOS allows 256."""
    import pyarrow

    with pyarrow.memory_map(os.fsdecode(path)) as file:
        return np.frombuffer(file.read_buffer(), np.uint8).reshape(shape)


def _build(images: Images, size: tuple[int, int], resample: str, path: Path, label: str) -> Decoded:
    path.unlink(missing_ok=True)
    partial_path, image_bytes = path.with_suffix(".partial"), size[0] * size[1] * 3
    findings = _notes(path)
    partial_path.touch()
    os.truncate(partial_path, min(partial_path.stat().st_size, findings.count * image_bytes))
    is_whole = partial_path.stat().st_size == findings.count * image_bytes
    if not is_whole or _checksum(partial_path) != findings.checksum or _can_be_read_now(images, findings):
        findings = _Notes()
        os.truncate(partial_path, 0)
    needed, free = (len(images) - findings.count) * image_bytes, shutil.disk_usage(path.parent).free
    if needed > free:
        raise UserError(
            f"The image cache of {label} needs {needed / 1e6:,.1f} MB, but {path.parent} has {free / 1e6:,.1f} MB "
            "free. Free some space, set cache_dir to another disk, or lower dataset.image_size."
        )

    def pixels_of(image: Image.Image) -> bytes:
        return resized(image, size, resample).tobytes()

    black, chunk = bytes(image_bytes), min(_MAX_CHUNK, max(cores(), _CHUNK_BYTES // image_bytes))
    with partial_path.open("ab") as file:
        for decoded_images in open_all(images, pixels_of, black, findings, f"Decoding {label}", chunk, cores()):
            for pixels in decoded_images:
                file.write(pixels)
                findings.checksum = zlib.crc32(pixels, findings.checksum)
            file.flush()
            write_atomically(path.with_suffix(".json"), findings.model_dump_json())
        os.fsync(file.fileno())
    partial_path.replace(path)
    return Decoded(_mapped(path, (len(images), *size, 3)), findings)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_all(
    images: Images, use: Callable[[Image.Image], T], blank: T, findings: Findings, title: str, chunk: int, threads: int
) -> Iterator[list[T]]:
    """Chunk by chunk, what `use` makes of each image that `findings` lacks, or `blank` if it is unreadable."""

    def open_one(index: int) -> tuple[T, Reading | str]:
        try:
            image = images.open(index)
        except UnreadableImage as error:
            return blank, str(error)
        return use(image), reading_of(image)

    # Threads suffice, since Pillow decodes and resizes without the GIL.
    with ThreadPoolExecutor(threads) as pool, counting(title, len(images) - findings.count) as advance:
        for start in range(findings.count, len(images), chunk):
            shares = np.array_split(np.arange(start, min(start + chunk, len(images))), threads)
            opened = list(chain.from_iterable(pool.map(lambda share: list(map(open_one, share.tolist())), shares)))
            for _, outcome in opened:
                findings.add(outcome)
            advance(len(opened))
            yield [result for result, _ in opened]


def measured(images: Images, measure: Callable[[Image.Image], T], blank: T, title: str) -> tuple[np.ndarray, Findings]:
    """A number for each image, from the image at its own size."""
    findings, threads = Findings(), min(cores(), _MAX_FULL_SIZE_IMAGES)
    chunks = open_all(images, measure, blank, findings, title, 32 * threads, threads)
    return np.array(list(chain.from_iterable(chunks))), findings


def cached_array(file: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The name of `file` must change with the result."""
    if arrays := load_arrays(file, "values"):
        return arrays[0]
    values = compute()
    save_arrays(file, values=values)
    return values


def save_arrays(file: Path, **arrays: np.ndarray) -> None:
    with replacing(file) as opened:
        np.savez(opened, allow_pickle=False, **arrays)


def load_arrays(file: Path, *names: str) -> list[np.ndarray] | None:
    """None if the file is absent or damaged. It is a zip archive, which has a checksum for each array."""
    try:
        with np.load(io.BytesIO(file.read_bytes())) as arrays:
            return None if arrays.zip.testzip() else [arrays[name] for name in names]
    except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
        return None
