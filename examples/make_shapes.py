"""Draws shapes at four sites with different light, and lists them in FOLDER/shapes.csv with labels for every task."""

import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from dgbench.data.readers.lighting import LIGHTS

SIDE, IMAGES_PER_SITE = 48, 120
SHAPES = ("circle", "square", "triangle")


def draw_mask(shapes: list[str], random: np.random.RandomState) -> Image.Image:
    """Each shape lies in a quarter of its own, and has its number as its value."""
    mask = Image.new("L", (SIDE, SIDE))
    pen = ImageDraw.Draw(mask)
    for shape, quarter in zip(shapes, random.permutation(4), strict=False):
        x, y = (SIDE // 4 + SIDE // 2 * np.array(divmod(quarter, 2)) + random.randint(-2, 3, 2)).tolist()
        radius, value = random.randint(6, 11), 1 + SHAPES.index(shape)
        if shape == "circle":
            pen.circle((x, y), radius, value)
        else:
            pen.regular_polygon((x, y, radius), 4 if shape == "square" else 3, fill=value)
    return mask


folder, random = Path(sys.argv[1]), np.random.RandomState(0)
rows: list[list[object]] = [["path", "domain", *SHAPES, "area", "mask"]]
for site, light in LIGHTS.items():
    for kind in ("images", "masks"):
        (folder / site / kind).mkdir(parents=True, exist_ok=True)
    for index in range(IMAGES_PER_SITE):
        shapes = [shape for shape in SHAPES if random.rand() < 0.6]
        mask = draw_mask(shapes, random)
        is_shape = np.asarray(mask)[..., None] > 0
        scene = np.where(is_shape, random.uniform(0.05, 0.3, 3), random.uniform(0.7, 1, 3))
        lit = (scene + scene * light.gain + light.haze) / 2  # half as strong as the demo's light
        photo = lit * random.uniform(0.6, 1.1) + random.normal(0, 0.02, scene.shape)
        path, mask_path = f"{site}/images/{index:03}.png", f"{site}/masks/{index:03}.png"
        Image.fromarray((255 * photo.clip(0, 1)).astype(np.uint8)).save(folder / path)
        mask.save(folder / mask_path)
        rows.append([path, site, *(int(shape in shapes) for shape in SHAPES), is_shape.sum(), mask_path])
with (folder / "shapes.csv").open("w", newline="") as file:
    csv.writer(file).writerows(rows)
print(f"Wrote {folder / 'shapes.csv'}.")
