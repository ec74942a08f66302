"""Generated images: the class is the direction of the stripes, and the domain their colour."""

import numpy as np
from PIL import Image

CLASSES = ("bars", "checks", "rows")


def picture(label, domain, random, side=16):
    y, x = np.mgrid[:side, :side] // 2 + random.randint(2)
    pattern = [x % 2, (x + y) % 2, y % 2][label % 3]
    tint = np.random.RandomState(domain).uniform(0.4, 1, 3)
    values = pattern[..., None] * tint * 200 + random.randint(0, 50, (side, side, 3))
    return Image.fromarray(values.astype(np.uint8))


def write_tree(root, domains=("a", "b", "c"), classes=CLASSES, count=10):
    """As BMP, whose bytes are the same everywhere, so that run ids can be pinned."""
    for place, domain in enumerate(domains):
        random = np.random.RandomState(place)
        for label, name in enumerate(classes):
            (root / domain / name).mkdir(parents=True)
            for index in range(count):
                picture(label, place, random).save(root / domain / name / f"{index:02}.bmp")
    return root


def contents(root):
    """Changes if anything under `root` is added, removed or written."""
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in [root, *root.rglob("*")]}
