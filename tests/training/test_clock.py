"""train.steps, eval_every, patience and batch_per_domain."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgbench import load
from dgbench.common.settings import TrainSettings
from dgbench.data.batches import batches_per_domain
from dgbench.methods.erm import ERM
from dgbench.training.schedule import Clock


def clock_of(length_of_epoch, **train):
    usual = {"batch_size": 1, "optimizer": "sgd", "lr": 1.0, "weight_decay": 0.0, "schedule": "cosine"}
    return Clock.of(TrainSettings(**usual | train), length_of_epoch)


def column(record, name):
    return [line[name] for line in record["history"]]


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(1, 30), st.none() | st.integers(1, 7))
def test_the_clock_agrees_with_counting(lengths, steps, eval_every):
    clock = clock_of(lambda epoch: lengths[epoch % len(lengths)], steps=steps, eval_every=eval_every)
    epochs = [epoch for epoch in range(steps) for _ in range(lengths[epoch % len(lengths)])][:steps]
    assert [clock.epoch_of(step) for step in range(steps)] == epochs
    assert sum(map(clock.ends_an_epoch, range(1, steps + 1))) == clock.epochs == epochs[-1] + 1
    assert sum(map(clock.validates, range(1, steps + 1))) == clock.validations
    assert clock.validates(steps)


def test_a_schedule_per_step_moves_within_an_epoch_and_ends_with_the_run():
    for length in ({"epochs": 3}, {"steps": 6}):
        clock = clock_of(lambda _: 2, schedule_per="step", **length)
        assert [clock.learning_rate(step) for step in (0, 3, 6)] == pytest.approx([1, 0.5, 0])
    assert clock_of(lambda _: 100, schedule_per="step", steps=10).learning_rate(5) == pytest.approx(0.5)


def test_the_step_schedule_divides_by_ten():
    clock = clock_of(lambda _: 1, schedule="step", epochs=50)
    assert [clock.learning_rate(step) for step in (19, 20, 40)] == pytest.approx([1, 0.1, 0.01])


def test_steps_train_as_the_same_number_of_epochs_does(dgbench, small):
    dgbench.train(*small)
    dgbench.train(*(each for each in small if "epochs" not in each), "train.steps=18", "runs_dir=steps")
    assert dgbench.weights("steps") == dgbench.weights()


def test_a_run_in_steps_ends_within_an_epoch_and_is_an_ordinary_run(dgbench, small, monkeypatch):
    seen, loss = [], ERM.loss
    monkeypatch.setattr(ERM, "loss", lambda self, b: seen.append((b.step, self.context.steps)) or loss(self, b))
    small = [each for each in small if "epochs" not in each]
    dgbench.train(
        *small, "train.tie_break=earliest", "method=erm", "train.steps=10", "train.eval_every=4", "eval.oracle=true"
    )
    record = dgbench.record()
    assert seen == [(step, 10) for step in range(10)]
    assert (column(record, "step"), column(record, "epoch")) == ([4, 8, 10], [1, 2, 2])
    for rule, name in (("source_val", "val_accuracy"), ("oracle", "target_accuracy")):
        assert record["scores"][rule]["step"] == [4, 8, 10][np.argmax(column(record, name))]
    assert (record["scores"]["last"]["epoch"], record["scores"]["last"]["step"]) == (2, 10)
    assert "erm" in dgbench.ok("report", "format=html").out
    assert "done" in dgbench.ok("runs").out
    assert load(dgbench.file("model.json").parent).classes == record["classes"]


@pytest.mark.parametrize("method", [["method=conststyle"], ["method=l2a_ot", "method.warmup=0.3"]], ids=lambda m: m[0])
def test_validating_more_often_changes_no_step(dgbench, small, method):
    dgbench.train(*small, *method, "train.epochs=2")
    dgbench.train(*small, *method, "train.epochs=2", "train.eval_every=5", "runs_dir=often")
    assert column(dgbench.record("often"), "step") == [5, 10, 12]
    assert dgbench.weights("often")[1] == dgbench.weights()[1]


def test_patience_ends_a_run_that_no_longer_improves_on_source_validation(dgbench, small):
    command = [*small, "method=erm", "train.epochs=30", "train.patience=2", "train.tie_break=earliest"]
    assert "ended early by train.patience" in dgbench.train(*command).err
    record = dgbench.record()
    best = int(np.argmax(column(record, "val_accuracy"))) + 1
    assert (record["status"], len(record["history"])) == ("done", best + 2)
    assert [record["scores"][rule]["epoch"] for rule in ("source_val", "last")] == [best, best + 2]
    assert dgbench.train(*command).trained == 0


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ("train.steps=5", "exactly one"),
        ("train.patience=2 train.average=swad", "Leave out train.patience"),
        ("train.batch_per_domain=4 train.images_per_class=2", "train.images_per_class=0"),
        ("train.images_per_class=8", "Make train.batch_size 16"),
        ("train.images_per_class=3", "Make train.batch_size 6"),
        ("method=mixstyle method.mix=crossdomain train.batch_size=7", "train.batch_per_domain=4"),
    ],
)
def test_keys_that_clash_are_refused(dgbench, small, arguments, cure):
    assert cure in dgbench.refused("train", *small, *arguments.split())


@given(st.lists(st.integers(1, 20), min_size=1, max_size=4), st.integers(1, 8))
def test_every_batch_has_as_many_images_of_each_domain_and_none_repeats_early(sizes, per_domain):
    domains = np.repeat(np.arange(len(sizes)), sizes)
    batches = batches_per_domain(domains, per_domain, None, np.random.default_rng(0))
    assert len(batches) == max(1, len(domains) // (per_domain * len(sizes)))
    assert all(domains[batch].tolist() == np.repeat(np.arange(len(sizes)), per_domain).tolist() for batch in batches)
    uses = np.bincount(np.concatenate(batches), minlength=len(domains))
    assert all(np.ptp(uses[domains == domain]) <= 1 for domain in range(len(sizes)))


def test_a_method_is_told_its_steps_also_where_epochs_differ_in_length(dgbench):
    dgbench.train("budget=smoke", "target=chalk", "method=mixstyle", "method.mix=crossdomain", "train.epochs=4")
    assert len(set(np.diff([0, *column(dgbench.record(), "step")]))) > 1
    assert load(dgbench.file("model.json").parent).stored.steps == dgbench.record()["history"][-1]["step"]
