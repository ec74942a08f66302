"""A number for each decoded image, which is equal for equal pixels."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from dgbench.console import counting
from dgbench.data.images.sources import Pixels
from dgbench.files import write_atomically

Digests = NDArray[np.int64]
#: Stands for an image of one colour. Those are alike by chance, as the empty patches of two slides are.
BLANK = 0


def digests_of(pixels: Pixels, file: Path, label: str) -> Digests:
    """They are kept in `file`, whose name must change with the pixels."""
    try:
        return load_file(file)["digests"]
    except (FileNotFoundError, SafetensorError):
        pass
    digests = np.empty(len(pixels), np.int64)
    with counting(f"Looking for copies in {label}", len(pixels)) as advance:
        for index, image in enumerate(pixels):
            digests[index] = _digest(image.tobytes())
            advance(1)
    write_atomically(file, save({"digests": digests}))
    return digests


def _digest(image: bytes) -> int:
    if image == image[:3] * (len(image) // 3):
        return BLANK
    return int.from_bytes(hashlib.sha256(image).digest()[:8], signed=True)
