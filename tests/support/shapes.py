"""Generated images with a label for every task: a bright square, a grey bar, both or neither."""

import numpy as np
import pandas as pd
from PIL import Image

SIDE = 24
TASKS = {
    "multilabel": ["task=multilabel", "dataset.columns.label=[square,bar]"],
    "regression": ["task=regression", "dataset.columns.label=area"],
    "segmentation": ["task=segmentation"],
}


def write_shapes(root, domains=("a", "b", "c"), count=40):
    """Returns the table that it also saves, as list.csv."""
    rows, random = [], np.random.RandomState(0)
    for domain in domains:
        for kind in ("images", "masks"):
            (root / domain / kind).mkdir(parents=True)
        for index in range(count):
            mask, has_square, has_bar = np.zeros((SIDE, SIDE), np.uint8), index % 4 in (0, 1), index % 4 in (1, 2)
            top, left, side = random.randint(4), random.randint(12), random.randint(5, 11)
            mask[top : top + side, left : left + side] = has_square
            mask[17:21, left : left + 12] = 2 * has_bar
            pixels = np.array([[0, 0, 0], [200, 40, 40], [40, 40, 200]])[mask] + random.randint(
                40, size=(*mask.shape, 3)
            )
            path, mask_path = (f"{domain}/{kind}/{index:02}.png" for kind in ("images", "masks"))
            Image.fromarray(pixels.astype(np.uint8)).save(root / path)
            Image.fromarray(mask).save(root / mask_path)
            rows.append([path, domain, int(has_square), int(has_bar), 1000 + int((mask > 0).sum()), mask_path])
    table = pd.DataFrame(rows, columns=["path", "domain", "square", "bar", "area", "mask"])
    table.to_csv(root / "list.csv", index=False)
    return table


def quick(path, epochs=2):
    return [
        *("dataset=folder", f"dataset.path={path}", "backbone=tiny_cnn", f"dataset.image_size={SIDE}", "target=c"),
        *(f"train.epochs={epochs}", "train.batch_size=8", "train.lr=0.01", "train.backbone_lr_scale=1.0", "method=erm"),
    ]
