"""A number for each image of a domain, worked out once and kept in the cache."""

import hashlib
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from dgbench.common.console import counting
from dgbench.common.files import write_atomically
from dgbench.data.images.cache import cores
from dgbench.data.images.decode import UnreadableImage
from dgbench.data.images.sources import Images, Pixels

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
