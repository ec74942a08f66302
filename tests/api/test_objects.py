from functools import partial

import pytest
import torch

from dgbench import UserError, api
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


def test_a_notebooks_classes_train_afresh_at_each_call_and_load(train, trainings):
    names = cell()
    first, again = (train(method=names["Small"], backbone=names["make"])[0] for _ in range(2))
    assert (first.id != again.id, len(trainings)) == (True, 2)
    assert first.record["config"]["method"] == {"name": "Small", "power": 1.0}
    assert first.record["config"]["backbone"]["name"] == "Net"
    assert first.load()(torch.rand(2, 3, 32, 32)).shape == (2, 3)


def test_another_process_is_told_why_it_cannot_load_one(dgbench, train, monkeypatch):
    (run,) = train(method=cell()["Small"])
    monkeypatch.setattr("dgbench.common.plugins._registered", {})
    assert "only that program has" in dgbench.refused("export", f"run={run.id}", "output=model.onnx")
    assert "Python object" in dgbench.refused("analyze", f"run={run.id}")


def test_options_come_from_the_signature_a_partial_or_overrides(train):
    small = cell()["Small"]
    (by_partial,), (by_key,) = train(method=partial(small, power=2.0)), train("method.power=2.0", method=small)
    assert by_partial.record["config"]["method"] == by_key.record["config"]["method"] == {"name": "Small", "power": 2.0}
    with pytest.raises(UserError, match="Did you mean power"):
        train("method.powr=2", method=small)
    with pytest.raises(UserError, match=r"method\.power has no value"):
        train(method=cell(CELL.replace("float = 1.0", "float"))["Small"])


def test_dgbenchs_own_class_is_its_name_and_a_list_may_mix_both(train):
    runs = train(method=[ERM, "erm", cell()["Small"]])
    assert [run.record["method"] for run in runs] == ["erm", "Small"]


def test_a_class_trains_with_what_it_reaches_now(train):
    options = {"scale": 1.0}

    class Scaled(Method):
        def loss(self, batch):
            return super().loss(batch) * options["scale"]

    (first,) = train(method=Scaled)
    options["scale"] = 0.0
    (second,) = train(method=Scaled)
    assert (first.history["train_loss"][0] > 0, second.history["train_loss"][0]) == (True, 0)
    assert first.load().classes == second.load().classes


@pytest.mark.parametrize("test_time", [{}, {"alpha": 0.123}])
def test_load_refuses_a_network_that_a_changed_constant_has_altered(train, test_time):
    names = cell("SLOPE = 0.0\nmake = lambda: nn.Sequential(nn.Conv2d(3, 8, 3), nn.LeakyReLU(SLOPE))", nn=torch.nn)
    (run,) = train("method.positions=[0]", "train.epochs=3", method="conststyle", backbone=names["make"])
    run.load(**test_time)
    names["SLOPE"] = 0.1
    with pytest.raises(UserError, match="has changed since it was trained"):
        run.load(**test_time)


def test_a_factory_that_hands_out_one_module_carries_nothing_into_the_next_run(train):
    net = cell()["Net"]()
    before = net.layers[0].weight.clone()
    (run,) = train(method="dsu", backbone=lambda: net)
    assert (run.status, torch.equal(net.layers[0].weight, before)) == ("done", True)


def test_the_seeds_of_one_call_share_a_row(train):
    train(method=cell()["Small"], seed=[0, 1])
    assert api.results().query("target == 'c'")["n"].tolist() == [2]
