"""Whole commands on a device that is not the CPU, and what a machine with a real one needs to run its tests."""

import csv
import json
import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from torch.utils import backend_registration

from tests.support.commands import CHECKOUT
from tests.support.trees import write_tree

#: DSU and dropout draw on the device, and ConstStyle keeps statistics there.
PROGRAM = """
import sys, pytest, torch
from dgbench import api
from dgbench.__main__ import main

with pytest.raises(RuntimeError, match="of the card and of the CPU"):
    torch.ones(2, device="card") + torch.ones(2)
with pytest.raises(TypeError):
    torch.ones(2, device="card").numpy()

def train(folder, changes={}, **keys):
    given = {"dataset.path": "images", "train.epochs": 3, "train.batch_size": 16, "train.dropout": 0.2} | changes
    given["train.eval_every"] = 5  # within an epoch, since each epoch seeds the generators anew
    keys |= {"method": "dsu+conststyle", "dataset": "folder", "recipe": "demo", "target": "c", "runs_dir": folder}
    return api.train(overrides=given, **keys)[0]

run = train("unbroken")
train("resumed", on_evaluation=lambda line: line["epoch"] == 2)
train("resumed")
train("averaged", {"train.average": "ema"})
for words in (
    ["predict", "images=images/c", "output=card.csv"],
    ["predict", "images=images/c", "output=cpu.csv", "device=cpu"],
    ["export", "output=model.onnx"],
):
    sys.argv = ["dgbench", *words, f"run={run.path}"]
    main()
"""


def run_python(*words, folder, path=()):
    places = {"PYTHONPATH": os.pathsep.join(map(str, [*path, CHECKOUT])), "DGBENCH_CACHE": str(folder / "cache")}
    done = subprocess.run([sys.executable, *words], cwd=folder, env=os.environ | places, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    """The program's folder, and what it printed."""
    if not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"):
        pytest.skip("this PyTorch cannot add a device from Python")
    folder = tmp_path_factory.mktemp("card")
    write_tree(folder / "images")
    (folder / "program.py").write_text(PROGRAM)
    return folder, run_python("-m", "tests.support.card", "program.py", folder=folder)


def record(folder):
    return json.loads(next(folder.rglob("result.json")).read_text())


@pytest.mark.slow
def test_a_run_trains_resumes_predicts_and_exports_on_a_card(after):
    folder, printed = after
    unbroken, resumed, averaged = (record(folder / name) for name in ("unbroken", "resumed", "averaged"))
    assert (unbroken["status"], unbroken["provenance"]["hardware"]["device"]) == ("done", "card")

    assert "resuming in epoch 2, after step 5" in printed
    assert resumed["provenance"]["weights_hash"] == unbroken["provenance"]["weights_hash"]

    # Averaging must not take the card's random numbers from training.
    assert [line["train_loss"] for line in averaged["history"]] == [line["train_loss"] for line in unbroken["history"]]

    on_card, on_cpu = ([*csv.DictReader((folder / name).read_text().splitlines())] for name in ("card.csv", "cpu.csv"))
    assert [row["prediction"] for row in on_card] == [row["prediction"] for row in on_cpu]
    assert len({row["prediction"] for row in on_card}) > 1

    session = onnxruntime.InferenceSession(folder / "model.onnx")
    pictures = [Image.open(folder / "images/c" / row["image"]).resize((32, 32), Image.BILINEAR) for row in on_card]
    images = np.stack(pictures).transpose(0, 3, 1, 2).astype(np.float32) / 255
    logits = session.run(None, {session.get_inputs()[0].name: images})[0]
    assert [unbroken["classes"][label] for label in logits.argmax(1)] == [row["prediction"] for row in on_card]


@pytest.mark.slow
def test_the_gpu_tests_are_collected_without_the_other_tests_libraries(tmp_path):
    for name in [
        "hypothesis",
        "imagecodecs",
        "nbclient",
        "nbformat",
        "onnx",
        "onnxruntime",
        "optuna",
        "selenium",
        "tensorboard",
        "wandb",
    ]:
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    collecting = [
        "-m",
        "pytest",
        "-q",
        "-m",
        "gpu",
        "--collect-only",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:hypothesispytest",
    ]
    collected = run_python(*collecting, str(CHECKOUT / "tests"), folder=tmp_path, path=[tmp_path])
    assert "test_cuda_agrees_with_the_cpu" in collected
    assert "test_the_gpu_preset_trains_as_the_default_does" in collected  # whose mark is on a parameter
