import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dgbench import UserError, api
from tests.support.commands import CHECKOUT


def test_it_sees_source_validation_only_and_changes_nothing(train):
    seen = []

    def watch(line):
        seen.append(line)
        torch.rand(1)
        return 1

    words = "method=dsu", "train.epochs=2", "eval.oracle=true"
    (watched,), (alone,) = train(*words, on_evaluation=watch), train(*words, runs_dir="alone")
    assert "target_accuracy" in watched.history
    assert not [key for line in seen for key in line if "target" in key]
    assert [(line["run_id"], line["val_loss"]) for line in seen] == [(alone.id, v) for v in alone.history["val_loss"]]


def test_what_it_raises_reaches_the_caller_and_the_run_is_stopped_and_can_go_on(dgbench, train):
    def prune(line):
        if line["epoch"] == 2:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        train("train.epochs=3", on_evaluation=prune)
    assert "1 stopped" in dgbench.ok("runs").out
    assert dgbench.record()["error"].startswith("stopped by a callback (TimeoutError)")
    assert not list(dgbench.folder.rglob("traceback.txt"))
    (repeat,), (unbroken,) = train("train.epochs=3"), train("train.epochs=3", runs_dir="unbroken")
    assert list(repeat.history["train_loss"]) == list(unbroken.history["train_loss"])


def test_true_ends_the_training_which_is_scored_but_never_taken_for_the_whole_run(dgbench, train):
    words = "method=conststyle", "method.alpha=0,1", "train.epochs=3"
    short = train(*words, on_evaluation=lambda line: line["epoch"] == 2)
    assert [(run.status, len(run.history), run.accuracy is None) for run in short] == [("stopped", 2, False)] * 2
    assert short[0].load().classes == ["bars", "checks", "rows"]
    assert "1 stopped" in dgbench.ok("runs").out
    assert api.results()["mean"].isna().all()

    whole, unbroken = train(*words), train(*words, runs_dir="unbroken")
    assert [(run.status, len(run.history)) for run in whole] == [("done", 3)] * 2
    assert list(whole[0].history["train_loss"]) == list(unbroken[0].history["train_loss"])
    with pytest.raises(UserError, match="replaced"):
        short[0].load()


def test_true_after_the_last_validation_cuts_nothing_short(train):
    assert train(on_evaluation=lambda line: True)[0].status == "done"


def test_counted_in_steps_it_stops_within_an_epoch_and_a_repeat_goes_further(dgbench, small):
    """From a thread, with a method that logs: the callback and TensorBoard get each line once."""
    words = [
        *small,
        "method=irm",
        "train.epochs=null",
        "train.steps=6",
        "train.eval_every=1",
        "train.batch_per_domain=2",
    ]
    seen = []

    def from_the_second_step(line):
        seen.append(line)
        return line["step"] >= 2

    keys = {"config_dir": CHECKOUT / "examples/own_method", "logger": "tensorboard"}
    with ThreadPoolExecutor(1) as thread:
        for steps_done in (2, 3):
            (run,) = thread.submit(api.train, *words, on_evaluation=from_the_second_step, **keys).result()
            assert (run.status, len(run.history)) == ("stopped", steps_done)
    assert [(line["epoch"], line["step"]) for line in seen] == [(1, 1), (1, 2), (1, 3)]
    assert re.search("stopped +3/6 steps", dgbench.ok("runs").out)
    points = EventAccumulator(str(run.path.parents[2] / "tensorboard")).Reload().Scalars("penalty")
    assert [point.value for point in points] == pytest.approx([line["penalty"] for line in seen])
