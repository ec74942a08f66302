"""The datasets of class folders, in each of their published layouts, around generated images."""

from pathlib import Path

import pytest

from tests.support.settings import dataset_for
from tests.support.trees import CLASSES, write_tree

QUICK = ["budget=smoke", "backbone=tiny_cnn", "method=erm", "train.epochs=1"]
DOMAINNET = ("clipart", "infograph", "painting", "quickdraw", "real", "sketch")

# Dataset, root folder, domain folders, split folders, and the counts with the last domain held out.
LAYOUTS = [
    ("pacs", "PACS/kfold", ("art_painting", "cartoon", "photo", "sketch"), [""], (18, 9, 9)),
    ("digits_dg", "digits_dg", ("mnist", "mnist_m", "svhn", "syn"), ["train", "val"], (27, 27, 18)),
    ("vlcs", "VLCS", ("Caltech101", "LabelMe", "VOC2007", "SUN09"), [""], (18, 9, 9)),
    ("vlcs", "VLCS", ("CALTECH", "LABELME", "PASCAL", "SUN"), ["train", "crossval", "test"], (27, 27, 9)),
    ("terra_incognita", "terra_incognita", [f"location_{n}" for n in (38, 43, 46, 100)], [""], (18, 9, 9)),
    ("domainnet", "domain_net", DOMAINNET, [""], (30, 15, 9)),
]


def train_on(dgbench, name, *arguments):
    target = list(dataset_for(f"dataset={name}", *arguments).domains)[-1]
    dgbench.train(f"dataset={name}", f"target={target}", *QUICK, *arguments)
    return tuple(dgbench.records()[-1]["counts"][split] for split in ("train", "val", "test"))


@pytest.mark.parametrize(("name", "root", "domains", "splits", "counts"), LAYOUTS, ids=[each[1] for each in LAYOUTS])
def test_each_layout_trains(dgbench, tmp_path, name, root, domains, splits, counts):
    write_tree(tmp_path / "data" / root, [f"{domain}/{split}" for domain in domains for split in splits], count=3)
    assert train_on(dgbench, name) == counts


def test_domainnet_with_dassls_lists_scores_only_the_test_list(dgbench, tmp_path):
    root = write_tree(tmp_path / "data/domainnet", DOMAINNET, count=4)
    (root / "splits").mkdir()
    for domain in DOMAINNET:
        for split, indices in {"train": (0, 1, 2), "test": (3,)}.items():
            lines = [f"{domain}/{name}/{i:02}.bmp {label}\n" for label, name in enumerate(CLASSES) for i in indices]
            (root / f"splits/{domain}_{split}.txt").write_text("".join(lines))
    assert train_on(dgbench, "domainnet") == (30, 15, 3)


def test_office_homes_layouts_give_the_same_samples(dgbench, tmp_path, real_data):
    paths = (real_data("file-lists") / "office_home.txt").read_text().splitlines()
    for place, path in enumerate(paths):
        domain, below = path.split("/", 1)
        split = "val" if place % 10 == 0 else "train"
        dassl = f"dassl/office_home_dg/{domain.lower().replace(' ', '_')}/{split}/{below}"
        for file in (tmp_path / "original/OfficeHomeDataset_10072016" / path, tmp_path / dassl):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()

    def samples(domain):
        return [(Path(domain.images.name(i)).parts[-2:], domain.labels[i]) for i in domain.test]

    original, dassl = (dataset_for("dataset=office_home", f"data_root={root}") for root in ("original", "dassl"))
    assert [len(domain.test) for domain in original.domains.values()] == [2427, 4365, 4439, 4357]
    assert {len(domain.classes) for domain in original.domains.values()} == {65}
    assert list(map(samples, original.domains.values())) == list(map(samples, dassl.domains.values()))
    assert (original.official_split, dassl.official_split, original.table_notes) == (False, True, [])
