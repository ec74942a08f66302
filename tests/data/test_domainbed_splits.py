"""Against values that DomainBed's own code gave."""

import numpy as np
import pytest
import torch
from torchvision.datasets import ImageFolder
from torchvision.transforms import RandomResizedCrop

from dgbench.common.hashing import seed_hash
from dgbench.data import augment
from tests.support.settings import run_for
from tests.support.trees import write_tree


def names_in(domain, split):
    return {"/".join(domain.images.name(index).split("/")[-2:]) for index in getattr(domain, split)}


def dealt_by_domainbed(folder, trial, number):
    files = ["/".join(path.split("/")[-2:]) for path, _ in ImageFolder(folder).samples]
    order = np.random.RandomState(seed_hash(trial, number)).permutation(len(files))
    return [[files[index] for index in part] for part in np.split(order, [len(files) // 5])]


def test_the_hash():
    assert [seed_hash(0, 0), seed_hash(1, 3)] == [894182419, 1739848239]


@pytest.mark.parametrize("trial", [0, 2])
def test_a_folder_is_sorted_by_code_point_and_dealt_anew_in_each_trial(dgbench, tmp_path, trial):
    root = write_tree(tmp_path / "images", domains=("b", "C", "a"), classes=("Table", "TV", "axe"))
    (root / "a/TV/03.bmp").rename(root / "a/TV/Z.bmp")
    (root / "a/TV/04.bmp").rename(root / "a/TV/a.bmp")
    run = run_for(
        "dataset=folder",
        f"dataset.path={root}",
        "recipe=domainbed",
        "target=a",
        f"seed={trial}",
        "backbone.weights=none",
    )
    for number, name in enumerate(["C", "a", "b"]):
        out, inside = map(set, dealt_by_domainbed(root / name, trial, number))
        assert [names_in(run.data.domains[name], split) for split in ("val", "train", "test")] == [out, inside, inside]


def test_pacs_is_dealt_with_the_sketch_that_dgbench_leaves_out(dgbench, real_data):
    run = run_for(
        "dataset=pacs", f"dataset.path={real_data('pacs')}", "recipe=domainbed", "target=photo", "backbone.weights=none"
    )
    first_of_out = {
        "art_painting": "elephant/pic_172.jpg",
        "cartoon": "horse/pic_181.jpg",
        "photo": "person/253_0204.jpg",
        "sketch": "guitar/n03272010_7092-1.png",
    }
    assert [len(run.data.domains[name].val) for name in first_of_out] == [409, 468, 334, 785]
    assert all(file in names_in(run.data.domains[name], "val") for name, file in first_of_out.items())
    # DomainBed numbers the sketches with that one, at 264.
    sketch = run.data.domains["sketch"]
    in_order = sorted(names_in(sketch, "val") | names_in(sketch, "train"))
    numbers = [2743, 2083, 2744, 3449, 1159, 1137, 3817, 1555, 1114, 3206]
    assert {in_order[number - 1] for number in numbers} <= names_in(sketch, "val")


@pytest.mark.parametrize("width", [120, 300, 420, 900])
def test_crops_are_drawn_on_the_originals_shape_as_torchvision_draws_them(monkeypatch, width):
    torch.manual_seed(0)
    image = torch.empty(3, 300, width)
    boxes = np.array([RandomResizedCrop.get_params(image, (0.7, 1), (3 / 4, 4 / 3)) for _ in range(2000)])
    theirs = boxes[:, [1, 0, 3, 2]] / [width, 300, width, 300]
    monkeypatch.setattr(augment, "_window", lambda corner, extent: np.hstack([corner, extent]))
    ours = augment.resized_crop(2000, 0.7, np.random.default_rng(0), np.full(2000, width / 300))
    np.testing.assert_allclose([ours.mean(0), ours.std(0)], [theirs.mean(0), theirs.std(0)], atol=0.01)
