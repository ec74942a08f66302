import pytest
import torch

from dgbench import UserError, api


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
