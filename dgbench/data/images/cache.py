"""Images decoded and resized once, into memory-mapped uint8 files that all runs share.

An entry is named by the content of its images, so changed files get a new one. It is built by
appending, so a killed build goes on where it stopped, and is renamed into place when whole.
"""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dgbench.console import counting
from dgbench.data.images.decode import UnreadableImage, resized
from dgbench.data.images.sources import Images, Pixels
from dgbench.errors import UserError
from dgbench.files import locked, write_atomically

#: Raise this, and the engine's revision, when decoding gives other pixels.
DECODER_REVISION = 1
_CHUNK_BYTES = 32 << 20
_MAX_CHUNK = 2048


@dataclass(frozen=True)
class Decoded:
    #: N×H×W×3, read-only. An unreadable image is black.
    pixels: Pixels
    #: Index → reason.
    unreadable: dict[int, str]


def decoded(
    images: Images, content_hash: str, size: tuple[int, int], cache_dir: Path, label: str, resample: str = "bilinear"
) -> Decoded:
    if (pixels := images.as_array(size)) is not None:
        return Decoded(pixels, {})
    shape = (len(images), *size, 3)
    path = cache_dir / "images" / f"{content_hash[:24]}-{size[0]}x{size[1]}-{resample}-r{DECODER_REVISION}.u8"
    if not _is_whole(path, shape):
        with locked(path.with_suffix(".lock"), f"the image cache of {label}"):
            if not _is_whole(path, shape):
                _build(images, size, resample, path, label)
    return Decoded(np.memmap(path, np.uint8, "r", shape=shape), _read_unreadable(path))


def _is_whole(path: Path, shape: tuple[int, ...]) -> bool:
    return path.is_file() and path.stat().st_size == np.prod(shape) and path.with_suffix(".json").is_file()


def _read_unreadable(path: Path) -> dict[int, str]:
    return {int(index): reason for index, reason in json.loads(path.with_suffix(".json").read_text()).items()}


def _build(images: Images, size: tuple[int, int], resample: str, path: Path, label: str) -> None:
    partial_path, notes = path.with_suffix(".partial"), path.with_suffix(".json")
    image_bytes = size[0] * size[1] * 3
    resumable = partial_path.is_file() and notes.is_file()
    done = partial_path.stat().st_size // image_bytes if resumable else 0
    unreadable = {index: why for index, why in _read_unreadable(path).items() if index < done} if resumable else {}
    _require_space(path.parent, (len(images) - done) * image_bytes, label)
    write_atomically(notes, json.dumps(unreadable))

    workers = cores()
    chunk = min(_MAX_CHUNK, max(workers, _CHUNK_BYTES // image_bytes))
    # Threads suffice, since Pillow decodes and resizes without the GIL.
    with (
        partial_path.open("ab") as file,
        ThreadPoolExecutor(workers) as pool,
        counting(f"Decoding {label}", len(images) - done) as advance,
    ):
        file.truncate(done * image_bytes)
        for start in range(done, len(images), chunk):
            parts = np.array_split(np.arange(start, min(start + chunk, len(images))), workers)
            for pixels, failed in pool.map(partial(_decode, images, size, resample), (part.tolist() for part in parts)):
                if failed:  # noted before the pixels are, so that a resumed build knows of them
                    unreadable |= failed
                    write_atomically(notes, json.dumps(unreadable))
                file.write(pixels.tobytes())
                advance(len(pixels))
        file.flush()
        os.fsync(file.fileno())
    partial_path.replace(path)


def _decode(images: Images, size: tuple[int, int], resample: str, indices: list[int]) -> tuple[Pixels, dict[int, str]]:
    pixels = np.zeros((len(indices), *size, 3), np.uint8)
    failed = {}
    for row, index in enumerate(indices):
        try:
            pixels[row] = np.asarray(resized(images.open(index), size, resample))
        except UnreadableImage as error:
            failed[index] = str(error)
    return pixels, failed


def _require_space(folder: Path, needed: int, label: str) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"The image cache of {label} needs {needed / 1e6:,.1f} MB, but {folder} has {free / 1e6:,.1f} MB free. "
            "Free some space, set cache_dir to another disk, or lower dataset.image_size."
        )


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
