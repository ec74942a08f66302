import os
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from dgbench import UserError
from dgbench.calls.fingerprint import fingerprint
from dgbench.methods import Method
from dgbench.methods.erm import ERM

CELL = """
import torch
from torch import nn
from dgbench.methods import Method

WEIGHT = 0.1

def penalty(features):
    return WEIGHT * features.square().mean()

class Small(Method):
    def __init__(self, context, power: float = 1.0):
        super().__init__(context)
        self.power = power

    def loss(self, batch):
        outputs = self.network.outputs(batch.images)
        return self.image_losses(outputs, batch.labels).mean() + penalty(outputs.features) ** self.power

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*[nn.Conv2d(n, 8, 3, 2) for n in (3, 8, 8)])

    def forward(self, images):
        return self.layers(images)

make = lambda: Net()
"""


def cell(text=CELL, **more):
    """As a notebook runs it: without a file."""
    exec(text, names := {"__name__": "__main__", **more})
    return names


def test_a_notebooks_classes_train_load_and_are_known_again(dgbench, train, trainings):
    first, again = (train(method=each["Small"], backbone=each["make"])[0] for each in (cell(), cell("\n" + CELL)))
    assert (first.id, len(trainings)) == (again.id, 1)
    assert first.record["config"]["method"] == {"name": "Small", "power": 1.0}
    assert first.record["config"]["backbone"]["name"] == "Net"
    assert first.load()(torch.rand(2, 3, 32, 32)).shape == (2, 3)

    edited = cell(CELL.replace("0.1", "0.2"))
    assert train(method=edited["Small"], backbone=edited["make"])[0].id != first.id
    assert "Python objects" in dgbench.refused("analyze", f"run={first.id}")


def test_another_process_is_told_why_it_cannot_load_one(dgbench, train, monkeypatch):
    (run,) = train(method=cell()["Small"])
    monkeypatch.setattr("dgbench.plugins._registered", {})
    assert "only that program has" in dgbench.refused("export", f"run={run.id}", "output=model.onnx")


def test_options_come_from_the_signature_a_partial_or_overrides(train):
    small = cell()["Small"]
    (by_partial,), (by_key,) = train(method=partial(small, power=2.0)), train("method.power=2.0", method=small)
    assert (by_partial.id, by_key.record["config"]["method"]["power"]) == (by_key.id, 2.0)
    with pytest.raises(UserError, match="Did you mean power"):
        train("method.powr=2", method=small)
    with pytest.raises(UserError, match=r"method\.power has no value"):
        train(method=cell(CELL.replace("float = 1.0", "float"))["Small"])


def test_dgbenchs_own_class_is_its_name_and_a_list_may_mix_both(train):
    runs = train(method=[ERM, "erm", cell()["Small"]])
    assert [run.record["method"] for run in runs] == ["erm", "Small"]


def test_what_cannot_be_fingerprinted_is_trained_afresh(train):
    options = {"scale": 1.0}

    class Scaled(Method):
        def loss(self, batch):
            return super().loss(batch) * options["scale"]

    (first,) = train(method=Scaled)
    options["scale"] = 0.0
    (second,) = train(method=Scaled)
    assert (first.history["train_loss"][0] > 0, second.history["train_loss"][0]) == (True, 0)
    assert first.load().classes == second.load().classes


def test_a_factory_that_hands_out_one_module_carries_nothing_into_the_next_run(train):
    net = cell()["Net"]()
    before = net.layers[0].weight.clone()
    (run,) = train(method="dsu", backbone=lambda: net)
    assert (run.status, torch.equal(net.layers[0].weight, before)) == ("done", True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("WEIGHT = 0.1", "WEIGHT = 0.2"),
        ("square()", "abs()"),
        ("** self.power", "* self.power"),
        ("= 1.0", "= 2.0"),
        ("class Small(Method):", "class Small(Method):\n    warmup_epochs = 1"),
        ("class Net", "Small.loss = Method.loss\nclass Net"),
    ],
)
def test_any_change_that_a_class_can_reach_changes_its_fingerprint(old, new):
    assert fingerprint(cell(CELL.replace(old, new))["Small"]) not in (None, fingerprint(cell()["Small"]))


def test_a_closure_counts():
    def factory(width):
        return lambda: nn.Conv2d(3, width, 3)

    assert None is not fingerprint(factory(4)) == fingerprint(factory(4)) != fingerprint(factory(8))


@pytest.mark.parametrize(
    "body",
    [
        "return table['a']",
        "return array[0]",
        "return os.environ",
        "return torch.load(name)",
        "return fetch(name)",
        "return open(name)",
        "return globals()[name]",
        "import helpers",
        "return later",
        "global name; name += 'a'",
        f"return np.genfromtxt({__file__!r})",
    ],
)
def test_when_in_doubt_there_is_no_fingerprint(body):
    names = {"table": {}, "array": np.ones(1), "os": os, "np": np, "torch": torch, "fetch": torch.load, "name": "a"}
    assert fingerprint(cell(f"def f():\n    {body}", **names)["f"]) is None
