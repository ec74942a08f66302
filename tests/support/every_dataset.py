"""A data root with a tiny generated copy of each dataset that the experiments use."""

import numpy as np

from dgbench.data.readers.cifar_c import EXTRA, STANDARD
from tests.support.camelyon17 import made_up_slides, write_camelyon17
from tests.support.cifar import write_official
from tests.support.people import few_files, write_people
from tests.support.trees import picture, write_tree


def write_every_dataset(root):
    write_tree(root / "PACS", ("art_painting", "cartoon", "photo", "sketch"), count=6)
    write_tree(root / "office_home", ("art", "clipart", "product", "real_world"), count=6)
    write_camelyon17(root / "camelyon17_v1.0", made_up_slides())
    write_official(root, 10, [*STANDARD, *EXTRA])
    write_people(root, few_files())
    random = np.random.RandomState(0)
    for place, domain in enumerate(("mnist", "mnist_m", "svhn", "syn", "usps")):
        for split in ("train_images", "test_images"):
            (root / "digit5" / domain / split).mkdir(parents=True)
            for index in range(12):
                picture(index % 3, place, random).save(root / "digit5" / domain / split / f"{index:06}_{index % 3}.png")
    return root
