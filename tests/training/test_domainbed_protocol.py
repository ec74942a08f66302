import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dgbench.training.assembly import Assembly
from tests.support.methods import batch_of, build
from tests.support.reports import lines
from tests.support.settings import run_for
from tests.support.trees import write_tree


@pytest.fixture
def protocol(tree):
    return [
        *["dataset=folder", f"dataset.path={tree}", "recipe=domainbed", "backbone=tiny_cnn", "backbone.weights=none"],
        *["dataset.image_size=16", "train.steps=9", "train.eval_every=4", "train.batch_per_domain=4", "method=erm"],
    ]


def test_the_published_run_validates_after_the_steps_that_domainbed_does(dgbench, tree):
    run = run_for(
        "dataset=folder",
        f"dataset.path={tree}",
        "recipe=domainbed",
        "target=c",
        "backbone=tiny_cnn",
        "backbone.weights=none",
    )
    clock = Assembly(run).clock(None)
    assert [done - 1 for done in range(1, clock.steps + 1) if clock.validates(done)] == list(range(0, 5000, 300))
    assert clock.validations == 17


def test_a_run_is_scored_on_the_targets_in_split_and_keeps_batchnorms_statistics(dgbench, protocol):
    dgbench.train(*protocol, "target=c")
    record, state = dgbench.record(), load_file(dgbench.file("last.safetensors"))
    assert record["counts"] == {"train": 48, "val": 12, "test": 24}
    assert len(np.load(dgbench.file("predictions.npz"))["labels"]) == 24
    assert [line["step"] for line in record["history"]] == [1, 5, 9]
    assert record["target_out_accuracy"] * 6 / 100 == pytest.approx(round(record["target_out_accuracy"] * 6 / 100))
    assert (state["network.backbone.norm.running_var"] == 1).all()
    assert (state["network.backbone.norm.weight"] != 1).any()


def test_batches_are_drawn_from_each_source_with_replacement(dgbench, protocol):
    sources = Assembly(run_for(*protocol, "target=c", "train.batch_per_domain=20")).sources
    (rows,) = sources.epoch_order(build("erm"), np.random.default_rng(0))
    assert sources.train.domains[rows].tolist() == [0] * 20 + [1] * 20
    assert len(set(rows)) < 40


def test_validation_counts_each_source_alike(dgbench, protocol, tree):
    write_tree(tree, domains=["large"], count=50)
    command = [*protocol, "target=c", "train.val_augmented=false"]
    dgbench.train(*command)
    assembly = Assembly(run_for(*command))
    method, val = assembly.method(training=False), assembly.sources.val
    method.load_state_dict(load_file(dgbench.file("last.safetensors")))
    right = 100 * (assembly.scorer.answers(method, val).argmax(1) == val.labels)
    expected = np.mean([right[val.domains == domain].mean() for domain in range(3)])
    assert dgbench.record()["history"][-1]["val_accuracy"] == pytest.approx(expected)
    assert expected != pytest.approx(right.mean())


def test_dropout_acts_on_the_features_in_training_only():
    network, images = build("erm").network, batch_of().images
    plain = network.eval()(images)
    network.dropout = 0.5
    assert torch.equal(network(images), plain)
    assert not torch.equal(network.train()(images), network(images))


def test_a_search_ends_in_one_row_under_each_rule(dgbench, protocol):
    dgbench.train("-m", *protocol, "draw=0,1", "seed=0,1", "target=c,[c,a],[c,b]", "eval.oracle=true")
    single = [record for record in dgbench.records() if record["targets"] == ["c"]]
    assert len({record["config"]["train"]["lr"] for record in single}) == 3
    for rule in ("training_domain", "leave_one_domain_out", "test_domain"):
        (cell,) = lines(dgbench, f"rule={rule}")
        assert (cell["method"], cell["target"], cell["rule"], cell["n"]) == ("erm", "c", rule, "2")
    assert "selected on test data" in dgbench.ok("report", "rule=test_domain", "format=markdown").out
    assert "selected among 2 draws" in dgbench.ok("report", "rule=training_domain", "format=markdown").out


def test_leaving_one_out_says_which_runs_it_lacks(dgbench, protocol):
    dgbench.train(*protocol, "target=c")
    assert "holdout=1,2 eval.oracle=true" in dgbench.ok("report", "rule=leave_one_domain_out", "format=markdown").out


def test_domainbeds_rules_need_its_splits(dgbench, small):
    dgbench.train(*small)
    assert "is for runs of recipe=domainbed" in dgbench.refused("report", "rule=training_domain")
