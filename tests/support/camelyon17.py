"""A generated Camelyon17-WILDS, in its true tree."""

import csv

import numpy as np

from tests.support.trees import picture

HEADER = ",patient,node,x_coord,y_coord,tumor,slide,center,split"


def read_slides(path):
    """Hospital, patient, node, patches and tumour patches of each slide in a slide list."""
    with path.open() as file:
        columns = ("center", "patient", "node", "patches", "tumor_patches")
        return [tuple(int(row[name]) for name in columns) for row in csv.DictReader(file)]


def made_up_slides():
    """Three patients per hospital, of whom the first has two slides."""
    return [
        (center, 20 * center + patient, node, 4, 2)
        for center in range(5)
        for patient, node in ((4, 0), (4, 1), (9, 2), (10, 4))
    ]


def scaled_down(slides, divisor):
    """Every slide keeps a patch of each class."""
    return [
        (*slide, max(1, (patches - tumor) // divisor) + max(1, tumor // divisor), max(1, tumor // divisor))
        for *slide, patches, tumor in slides
    ]


def write_camelyon17(root, slides, images=True):
    """Every tenth row has `split` 1."""
    random = np.random.RandomState(0)
    lines = [HEADER]
    for slide, (center, patient, node, patches, tumor_patches) in enumerate(slides):
        name = f"patient_{patient:03}_node_{node}"
        (root / "patches" / name).mkdir(parents=True)
        for index in range(patches):
            row, tumor = len(lines) - 1, int(index < tumor_patches)
            x, y = 3328 + 96 * (index % 250), 21792 + 96 * (index // 250)
            lines.append(f"{row},{patient:03},{node},{x},{y},{tumor},{slide},{center},{int(row % 10 == 9)}")
            if images:
                patch = picture(tumor, center, random, side=96).convert("RGBA")
                patch.save(root / "patches" / name / f"patch_{name}_x_{x}_y_{y}.png", compress_level=1)
    (root / "metadata.csv").write_text("\n".join(lines) + "\n")
    (root / "RELEASE_v1.0.txt").write_text("")
    return root
