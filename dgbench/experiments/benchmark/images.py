"""Generated files to time with, since speed does not depend on what an image shows."""

from pathlib import Path

import numpy as np
from PIL import Image

DOMAINS = ("first", "second", "third", "unseen")
_CLASSES = 7


def write_images(folder: Path, per_domain: int, side: int) -> Path:
    """A <domain>/<class>/<image> tree of JPEG files, with smooth blotches and some grain."""
    random = np.random.default_rng(0)
    for domain in DOMAINS:
        for number in range(per_domain if domain != DOMAINS[-1] else 2 * _CLASSES):
            blotches = Image.fromarray(random.integers(0, 240, (6, 6, 3), np.uint8)).resize((side, side))
            pixels = np.asarray(blotches).clip(max=239) + random.integers(0, 16, (side, side, 3), np.uint8)
            path = folder / domain / f"class{number % _CLASSES}" / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(path)
    return folder
