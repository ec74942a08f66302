"""A run goes on from the step of its last checkpoint, and ends as an unbroken one does."""

import pytest

from dgbench.training.trainer import Trainer
from tests.support.commands import wait_until
from tests.support.released import FIXTURES

PLUG_INS = """
import random, time
from pathlib import Path
import numpy as np
import torch
from dgbench.methods import Method
from dgbench.methods.conststyle import ConstStyleMethod

class Watched(ConstStyleMethod):
    def loss(self, batch):
        with open("steps", "a") as steps:
            print(batch.step, file=steps)
        while Path(f"hold-{batch.step}").exists():
            time.sleep(0.02)
        self.log(noise=random.random() + np.random.rand())
        return super().loss(batch)

class Anchored(Method):
    def begin_epoch(self, epoch):
        self.anchor = self.network.head.weight.detach().clone()

    def loss(self, batch):
        return super().loss(batch) + (self.network.head.weight - self.anchor).abs().sum()
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own/method").mkdir(parents=True)
    (tmp_path / "own/within.py").write_text(PLUG_INS)
    (tmp_path / "own/method/watched.yaml").write_text(
        "defaults: [conststyle, _self_]\nname: watched\n_target_: within.Watched"
    )
    (tmp_path / "own/method/anchored.yaml").write_text("name: anchored\n_target_: within.Anchored")
    return ["--config-dir", tmp_path / "own"]


def without_timings(history):
    return [{key: value for key, value in line.items() if "second" not in key} for line in history]


def test_killed_three_times_in_one_epoch_it_repeats_only_the_steps_that_were_cut(dgbench, small, own, tmp_path):
    command = ["train", *small, *own, "method=watched", "train.epochs=2", "train.steps_per_epoch=20"]
    steps = tmp_path / "steps"
    steps.touch()
    for held in (4, 11, 17):  # in the epoch in which ConstStyle collects its styles
        (tmp_path / f"hold-{held}").touch()
        process = dgbench.start(*command, "speed.checkpoint_seconds=0")
        wait_until(lambda: str(held) in steps.read_text().split(), process)  # noqa: B023
        process.kill()
        process.wait()
        (tmp_path / f"hold-{held}").unlink()
    resumed, unbroken = dgbench.finish(dgbench.start(*command)), steps.read_text().split()
    assert "resuming in epoch 1, after step 17" in resumed.err
    assert list(map(int, unbroken)) == sorted([*range(40), 4, 11, 17])
    assert dgbench.finish(dgbench.start(*command, "runs_dir=unbroken")).code == 0
    assert dgbench.weights() == dgbench.weights("unbroken")
    assert without_timings(dgbench.record()["history"]) == without_timings(dgbench.record("unbroken")["history"])
    assert 0 < dgbench.record()["history"][0]["noise"] < 2


@pytest.mark.parametrize(
    ("arguments", "resumes"),
    [
        (
            "method=csu augment=strong train.average=swad train.eval_every=4 eval.oracle=true",
            "in epoch 2, after step 9",
        ),
        ("method=anchored", "in epoch 2, after step 9"),
        ("method=style_drift", "after epoch 1"),
    ],
)
def test_stopped_within_an_epoch_it_ends_as_an_unbroken_run(dgbench, small, own, monkeypatch, arguments, resumes):
    own = ["--config-dir", FIXTURES / "own"] if "style_drift" in arguments else own
    command, step = [*small, *own, *arguments.split(), "speed.checkpoint_seconds=0"], Trainer.step

    def stop(trainer, batch):
        if batch.step == 9:
            raise KeyboardInterrupt
        return step(trainer, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", stop)
        stopped = dgbench("train", *command)
    assert ("cannot hold StyleDrift.means" in stopped.err) == ("style_drift" in arguments)
    assert f"resuming {resumes}" in dgbench.train(*command).err
    dgbench.train(*command, "runs_dir=unbroken", "speed.checkpoint_seconds=60")
    assert dgbench.weights() == dgbench.weights("unbroken")
    assert dgbench.record()["scores"] == dgbench.record("unbroken")["scores"]
