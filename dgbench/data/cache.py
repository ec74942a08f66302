"""Images decoded and resized once, into memory-mapped uint8 files that all runs share.

An entry is named by the content of its images, so changed files get a new one. It is built by
appending, so a killed build goes on where it stopped, and is renamed into place when whole. Its notes
hold a checksum of the pixels, so a damaged entry is built again.
"""

import hashlib
import io
import os
import shutil
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from dgbench.common.console import counting
from dgbench.common.errors import UserError
from dgbench.common.files import locked, write_atomically
from dgbench.data.decoder import Reading, UnreadableImage, reading_of, resized
from dgbench.data.findings import Findings
from dgbench.data.images import Images, Pixels

#: Raise this when decoding gives other pixels or notes. It is part of the id of a run on any but ordinary images, so
#: raise the engine's revision only if those change.
DECODER_REVISION = 3
_CHUNK_BYTES = 32 << 20
_MAX_CHUNK = 2048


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
    if partial_path.stat().st_size < findings.count * image_bytes or _can_be_read_now(images, findings):
        findings = _Notes()
    os.truncate(partial_path, findings.count * image_bytes)
    if _checksum(partial_path) != findings.checksum:
        findings = _Notes()
        os.truncate(partial_path, 0)
    _require_space(path.parent, (len(images) - findings.count) * image_bytes, label)

    workers = cores()
    chunk = min(_MAX_CHUNK, max(workers, _CHUNK_BYTES // image_bytes))
    decode = partial(_decode, images, size, resample)
    # Threads suffice, since Pillow decodes and resizes without the GIL.
    with (
        partial_path.open("ab") as file,
        ThreadPoolExecutor(workers) as pool,
        counting(f"Decoding {label}", len(images) - findings.count) as advance,
    ):
        for start in range(findings.count, len(images), chunk):
            parts = np.array_split(np.arange(start, min(start + chunk, len(images))), workers)
            for pixels, outcomes in pool.map(decode, (part.tolist() for part in parts)):
                file.write(pixels.tobytes())
                findings.checksum = zlib.crc32(pixels.data, findings.checksum)
                for outcome in outcomes:
                    findings.add(outcome)
                advance(len(pixels))
            file.flush()
            write_atomically(path.with_suffix(".json"), findings.model_dump_json())
        os.fsync(file.fileno())
    partial_path.replace(path)
    return Decoded(_mapped(path, (len(images), *size, 3)), findings)


def _decode(
    images: Images, size: tuple[int, int], resample: str, indices: list[int]
) -> tuple[Pixels, list[Reading | str]]:
    pixels = np.zeros((len(indices), *size, 3), np.uint8)
    outcomes: list[Reading | str] = []
    for row, index in enumerate(indices):
        try:
            image = images.open(index)
        except UnreadableImage as error:
            outcomes.append(str(error))
        else:
            pixels[row] = np.asarray(resized(image, size, resample))
            outcomes.append(reading_of(image))
    return pixels, outcomes


def _require_space(folder: Path, needed: int, label: str) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"The image cache of {label} needs {needed / 1e6:,.1f} MB, but {folder} has {free / 1e6:,.1f} MB free. "
            "Free some space, set cache_dir to another disk, or lower dataset.image_size."
        )


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


Aspects = NDArray[np.float64]
Digests = NDArray[np.int64]
#: The digest of an image of one colour. Those are alike by chance, as the empty patches of two slides are.
BLANK = 0


def kept(file: Path, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """The name of `file` must change with the result."""
    if arrays := load_arrays(file, "values"):
        return arrays[0]
    values = compute()
    save_arrays(file, values=values)
    return values


def save_arrays(file: Path, **arrays: np.ndarray) -> None:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    write_atomically(file, content.getvalue())


def load_arrays(file: Path, *names: str) -> list[np.ndarray] | None:
    """None if the file is absent or damaged. It is a zip archive, which has a checksum for each array."""
    try:
        with np.load(io.BytesIO(file.read_bytes())) as arrays:
            return None if arrays.zip.testzip() else [arrays[name] for name in names]
    except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
        return None


def digests_of(pixels: Pixels, label: str) -> Digests:
    """They are equal for equal pixels."""
    digests = np.empty(len(pixels), np.int64)
    with counting(f"Looking for copies in {label}", len(pixels)) as advance:
        for index, image in enumerate(pixels):
            digests[index] = _digest(image.tobytes())
            advance(1)
    return digests


def _digest(image: bytes) -> int:
    if image == image[:3] * (len(image) // 3):
        return BLANK
    return int.from_bytes(hashlib.sha256(image).digest()[:8], signed=True)


def aspects_of(images: Images, label: str) -> Aspects:
    """Width over height, before resizing."""

    def aspect(index: int) -> float:
        try:
            width, height = images.open(index).size
        except UnreadableImage:
            return 1.0
        return width / height

    aspects = np.empty(len(images))
    with ThreadPoolExecutor(cores()) as pool, counting(f"Measuring {label}", len(images)) as advance:
        for index, value in enumerate(pool.map(aspect, range(len(images)))):
            aspects[index] = value
            advance(1)
    return aspects
