"""The shapes that images had before they were resized."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from dgbench.console import counting
from dgbench.data.images.cache import cores
from dgbench.data.images.decode import UnreadableImage
from dgbench.data.images.sources import Images
from dgbench.files import write_atomically

Aspects = NDArray[np.float64]


def aspects_of(images: Images, file: Path, label: str) -> Aspects:
    """Width over height. They are kept in `file`, whose name must change with the images."""
    try:
        return load_file(file)["aspects"]
    except (FileNotFoundError, SafetensorError):
        pass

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
    write_atomically(file, save({"aspects": aspects}))
    return aspects
