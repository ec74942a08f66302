import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dgbench.methods.erm import ERM
from dgbench.training.execute import execute_together
from dgbench.training.tracking.base import Outline, Tracker, Trackers
from dgbench.training.tracking.progress import ConsoleTracker
from dgbench.training.tracking.tensorboard import TensorBoardTracker
from tests.support.settings import run_for
from tests.support.tracking import LINES, follow_resumed_run


class Pruned(Exception):
    pass


class Listener(Tracker):
    def __init__(self, prune_at=None):
        self.heard, self.prune_at = [], prune_at

    def began(self, outline: Outline):
        self.outline = outline

    def stepped(self, step, images, mean_loss):
        self.heard.append(step)
        self.loss = mean_loss()

    def evaluated(self, line):
        assert (line["step"], line["train_loss"]) == (self.heard[-1], self.loss)
        if line["epoch"] == self.prune_at:
            raise Pruned

    def ended(self, record):
        self.heard.append(record.status)

    def close(self, interrupted):
        self.heard.append("interrupted" if interrupted else "closed")


def curves(folder):
    """Every point on disk, also those that TensorBoard would hide as doubled."""
    events = EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
    return {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_a_callers_tracker_hears_everything_also_in_a_thread(dgbench, small):
    run, listener = run_for(*small, "method=erm"), Listener()
    with ThreadPoolExecutor() as pool:
        pool.submit(execute_together, [run], 0, trackers=[listener]).result()
    assert listener.heard == [*range(1, listener.outline.clock.steps + 1), "done", "closed"]


def test_what_a_callers_tracker_raises_stops_the_run_and_reaches_the_caller(dgbench, small):
    run, pruner, listener = run_for(*small, "method=erm"), Listener(prune_at=2), Listener()
    with pytest.raises(Pruned):
        execute_together([run], 0, trackers=[pruner])
    assert pruner.heard[-1] == "interrupted"
    assert dgbench.record()["error"].startswith("stopped by a callback (Pruned)")
    assert not list(dgbench.folder.rglob("traceback.txt"))
    execute_together([run], 0, trackers=[listener])
    assert listener.heard == [
        *range(listener.outline.first_step + 1, listener.outline.clock.steps + 1),
        "done",
        "closed",
    ]


def test_any_tracker_may_ask_to_stop_and_the_others_still_hear_the_line():
    class Impatient(Tracker):
        def evaluated(self, line):
            heard.append(line)
            return True

    heard = []
    assert Trackers([Impatient(), Tracker(), Impatient()]).evaluated(LINES[0])
    assert heard == [LINES[0]] * 2
    assert not Trackers([Tracker()]).evaluated(LINES[0])


def test_the_console_counts_steps_and_shows_what_the_method_logs(dgbench, small, caplog):
    caplog.set_level(logging.INFO)
    follow_resumed_run(ConsoleTracker(), run_for(*small).settings)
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
