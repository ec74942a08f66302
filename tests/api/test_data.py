import re

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset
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
    digits = TensorDataset(torch.rand(24, 1, 8, 8), torch.arange(24) % 12)
    (run,) = train(dataset={"a": digits, "c": digits})
    assert [int(name) for name in run.load().classes] == list(range(12))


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
