"""Generated people: each has clothes of their own, and each camera its background, colour cast and exposure."""

import re

import numpy as np
from PIL import Image

MARKET = "market1501/Market-1501-v15.09.15"
DUKE = "dukemtmc-reid/DukeMTMC-reID"
HEIGHT, WIDTH = 64, 32


def photograph(site, identity, camera, random):
    clothes = np.random.RandomState([site, 0, identity]) if identity > 0 else random  # distractors are all strangers
    look = np.random.RandomState([site, 1, camera])
    scenery = look.uniform(0, 1, (4, 4, 3)) + random.normal(0, 0.15, (4, 4, 3))
    pixels = scenery.repeat(HEIGHT // 4, 0).repeat(WIDTH // 4, 1)
    top, left = 8 + random.randint(-3, 4), 9 + random.randint(-3, 4)
    pixels[top : top + 48, left : left + 14] = clothes.uniform(0, 1, (3, 1, 3)).repeat(16, 0)
    pixels = pixels * look.uniform(0.75, 1, 3) + look.uniform(0, 0.08) + random.normal(0, 0.03, pixels.shape)
    return Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))


def write_people(root, market_files):
    """Market-1501 under these names, and a DukeMTMC-reID of the same shape with other people and cameras."""
    for site, folder in enumerate([MARKET, DUKE]):
        random = np.random.RandomState(site)
        for frame, file in enumerate(market_files):
            split, identity, camera = re.match(r"(\w+)/(-?\d+)_c(\d)", file).groups()
            if folder == DUKE and int(identity) < 1:
                continue
            path = root / folder / (f"{split}/{identity}_c{camera}_f{frame:07}.jpg" if folder == DUKE else file)
            path.parent.mkdir(parents=True, exist_ok=True)
            photograph(site, int(identity), int(camera), random).save(path, "JPEG", quality=90)
    return root


def few_files(people=12, cameras=(1, 2, 3)):
    """Names in Market's pattern, with a distractor and a junk image."""
    files = ["bounding_box_test/0000_c1s1_000001_00.jpg", "bounding_box_test/-1_c1s1_000002_00.jpg"]
    for person in range(1, people + 1):
        files.append(f"query/{100 + person:04}_c1s1_000001_00.jpg")
        for camera in cameras:
            files += [f"bounding_box_train/{person:04}_c{camera}s1_00000{frame}_01.jpg" for frame in (1, 2)]
            files.append(f"bounding_box_test/{100 + person:04}_c{camera}s1_000003_01.jpg")
    return files
