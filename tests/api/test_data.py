import re

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset
from torchvision.datasets import ImageFolder
from torchvision.transforms.functional import pil_to_tensor, to_tensor

from dgbench import UserError


@pytest.fixture
def frame(tree, tmp_path):
    files = sorted(path.relative_to(tmp_path) for path in tree.glob("*/*/*"))
    return pd.DataFrame({"path": files, "label": [f.parts[2] for f in files], "domain": [f.parts[1] for f in files]})


def test_a_dataframe_is_the_run_of_the_equal_manifest(dgbench, small, train, frame):
    (run,) = train(dataset=frame.sample(frac=1, random_state=0))
    frame.to_csv("list.csv", index=False)
    assert dgbench.train(*small, "dataset.path=list.csv", "method=erm", "train.epochs=1").trained == 0
    assert run.id == dgbench.record()["run_id"]
    assert f"{run.accuracy:.1f}" in dgbench.ok("evaluate", f"run={run.id}").out


@pytest.mark.slow
def test_a_dataframe_reaches_a_launchers_jobs(train, frame):
    assert [run.status for run in train("hydra/launcher=joblib", dataset=frame, seed=[0, 1])] == ["done", "done"]


def test_a_dataframes_mistakes_are_named(train, frame):
    with pytest.raises(UserError, match=r"DataFrame.*domain"):
        train(dataset=frame.drop(columns="domain"))
    frame.loc[4, "label"] = None
    assert "no label" in train(dataset=frame)[0].record["warnings"][0]
    frame.loc[4, "label"] = ""
    with pytest.raises(UserError, match=r"row 4: .* no label"):
        train(dataset=frame)


def test_images_arrays_and_tensors_are_the_same_run_and_other_pixels_another(train, tree, trainings):
    def run_with(transform):
        domains = {name: Subset(ImageFolder(tree / name, transform), range(30)) for name in "cab"}
        return train(dataset=domains)[0]

    runs = [run_with(each) for each in (None, np.asarray, pil_to_tensor, to_tensor)]
    assert (len({run.id for run in runs}), len(trainings)) == (1, 1)
    assert runs[0].load().classes == ["bars", "checks", "rows"]
    assert run_with(lambda image: image.convert("L")).id != runs[0].id


def test_numbered_classes_keep_their_order(train):
    (run,) = train(dataset={name: TensorDataset(torch.rand(24, 1, 8, 8), torch.arange(24) % 12) for name in "ac"})
    assert [int(name) for name in run.load().classes] == list(range(12))


class Backwards(ImageFolder):
    def find_classes(self, directory):
        names, _ = super().find_classes(directory)
        return names, {name: number for number, name in enumerate(reversed(names))}


def test_each_part_of_a_dataset_says_what_its_numbers_mean(train, tree):
    def mixed(name):
        both = ConcatDataset([Backwards(tree / name), ImageFolder(tree / name, target_transform=torch.tensor)])
        return Subset(both, [index + 30 * (index % 2) for index in range(30)])

    (plain,) = train(dataset={name: ImageFolder(tree / name) for name in "abc"})
    for make in (lambda name: Backwards(tree / name), mixed):
        (run,) = train(dataset={name: make(name) for name in "abc"})
        assert run.path == plain.path


def test_numbers_without_names_are_refused_where_the_others_disagree(train, tree):
    sites = {"a": ImageFolder(tree / "a"), "b": Backwards(tree / "b"), "c": list(ImageFolder(tree / "c"))}
    with pytest.raises(UserError, match=r"c does not say.*class_to_idx"):
        train(dataset=sites)
    sites["b"] = ImageFolder(tree / "b", target_transform=lambda number: 2 - number)
    assert train(dataset=sites)[0].record["classes"] == ["0", "1", "2"]


IMAGE = torch.zeros(3, 8, 8)


@pytest.mark.parametrize(
    ("items", "hint"),
    [
        ([(IMAGE - 2, 0)], "Leave out any Normalize"),
        ([(IMAGE * torch.nan, 0)], "floats from 0 to 1"),
        ([(IMAGE.long(), 0)], "Give uint8"),
        ([(torch.zeros(5, 8, 8), 0)], "1, 3 or 4 channels"),
        ([("a.png", 0)], "a PIL image, an array or a tensor"),
        ([(IMAGE, 0), (IMAGE, 0, 0)], "Item 1 of the dataset a is no pair"),
        ([(IMAGE, 0.5)], "has the label 0.5"),
        ([], "at least one"),
        (DataLoader([(IMAGE, 0)]), "give its .dataset"),
    ],
)
def test_what_is_refused_is_said(train, items, hint):
    with pytest.raises(UserError, match=re.escape(hint)):
        train(dataset={"a": items, "c": items})


def test_deep_pictures_need_their_range(train):
    random = np.random.default_rng(0)
    items = [(Image.fromarray(random.integers(0, 2**14, (8, 8), np.uint16)), number % 2) for number in range(24)]
    with pytest.raises(UserError, match=r"more than 8 bits.*dataset\.value_range"):
        train(dataset={"a": items[:12], "c": items[12:]})
