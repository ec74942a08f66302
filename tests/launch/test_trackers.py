import logging
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dgbench.methods.erm import ERM
from dgbench.training.tracking.progress import ConsoleTracker, Queue
from dgbench.training.tracking.tensorboard import TensorBoardTracker
from tests.support.settings import run_for
from tests.support.tracking import follow_resumed_run


def curves(folder):
    """Every point on disk, also those that TensorBoard would hide as doubled."""
    events = EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
    return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_the_console_counts_steps_and_shows_what_the_method_logs(dgbench, small, caplog):
    caplog.set_level(logging.INFO)
    follow_resumed_run(ConsoleTracker(Queue()), run_for(*small).settings)
    assert "10 steps, batch 8" in caplog.text
    assert "resuming in epoch 1, after step 3" in caplog.text
    assert "epoch 2/2, step 10/10: loss 0.500, penalty 0.125, val 70.0%, " in caplog.text


def test_tensorboard_gets_what_the_method_logs_and_no_point_twice(dgbench, small):
    run = run_for(*small)
    for _ in range(2):  # the first attempt's later points are in no checkpoint
        follow_resumed_run(TensorBoardTracker(run.settings, run.folder), run.settings)
    assert curves(run.folder.tensorboard)["penalty"] == [(3, 0.5), (6, 0.25), (10, 0.125)]


def test_tensorboard_follows_a_resumed_run(dgbench, small, monkeypatch):
    def fail(method, epoch):
        assert epoch == 0, "broken"

    command = ["train", *small, "method=erm", "logger=tensorboard"]
    with monkeypatch.context() as patch:
        patch.setattr(ERM, "end_epoch", fail)
        assert dgbench(*command).code == 1
    dgbench.ok(*command)
    record, points = dgbench.record(), curves(dgbench.file("tensorboard"))
    assert points["train_loss"] == [(line["step"], pytest.approx(line["train_loss"])) for line in record["history"]]
    assert [value for _, value in points["last/accuracy"]] == [pytest.approx(record["scores"]["last"]["accuracy"])]


def test_a_finished_run_reaches_tensorboard_later_and_keeps_every_score(dgbench, small):
    dgbench.train(*small, "method.alpha=0")
    assert not list(dgbench.folder.rglob("tensorboard"))
    for alpha in (0, 1):
        assert dgbench.train(*small, f"method.alpha={alpha}", "logger=tensorboard").trained == 0
        assert len(curves(dgbench.file("tensorboard"))["val_accuracy"]) == 3
    events = dgbench.file("events.*")
    assert {"alpha=0.0/last/accuracy", "alpha=1.0/last/accuracy"} <= set(curves(events.parent))
    dgbench.train(*small, "method.alpha=0", "logger=tensorboard")
    assert dgbench.file("events.*") == events


def test_an_absent_tensorboard_is_named_before_training(dgbench, small, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    assert "pip install tensorboard" in dgbench.refused("train", *small, "logger=tensorboard")
