import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dgbench.methods import Batch
from dgbench.style import attach
from dgbench.training.assembly import Assembly
from dgbench.training.trainer import Trainer
from tests.support.settings import run_for


@pytest.fixture
def assemble(dgbench, small, tree):
    """The sources train on 9, 2 and 2 images per class in domain a, and on 9, 9 and 2 in b."""
    for folder in ("a/checks", "a/rows", "b/rows"):
        for path in sorted((tree / folder).iterdir())[3:]:
            path.unlink()
    return lambda *overrides: Assembly(run_for(*small, "method=erm", *overrides))


@pytest.mark.parametrize(
    ("balance", "classes", "domains"),
    [
        ("none", [18, 11, 4], [13, 20]),
        ("class", [11, 11, 11], None),
        ("domain", None, [17, 17]),
        ("both", [12] * 3, [18] * 2),
    ],
)
def test_an_epoch_draws_evenly_from_what_is_balanced(assemble, balance, classes, domains):
    assembly = assemble(f"train.balance={balance}", "train.batch_size=1")
    drawn = np.concatenate(assembly.sources.epoch_order(assembly.method(training=True), np.random.default_rng(0)))
    train = assembly.sources.train
    for column, expected in ((train.labels, classes), (train.domains, domains)):
        assert expected is None or list(np.bincount(column[drawn])) == expected


@pytest.mark.parametrize(("setting", "weights"), [("balanced", [1 / 18, 1 / 11, 1 / 4]), ("{Rows:5}", [1, 1, 5])])
def test_class_weights_weight_each_images_loss(assemble, setting, weights):
    method = assemble(f"train.class_weights={setting}").method(training=True).eval()
    batch = Batch(torch.rand(3, 3, 32, 32), torch.arange(3), torch.zeros(3))
    losses = -method(batch.images).log_softmax(1).diagonal().detach().numpy()
    assert method.loss(batch).item() == pytest.approx(np.average(losses, weights=weights), rel=1e-5)


def test_a_frozen_backbone_keeps_its_weights_and_statistics_while_its_layers_work(dgbench, small, assemble):
    initial = assemble().method(training=True).state_dict()
    dgbench.train(*small, "method=conststyle", "train.backbone_lr_scale=0")
    trained = load_file(dgbench.file("last.safetensors"))
    assert {name for name in initial if not initial[name].equal(trained[name])} == {
        "network.head.weight",
        "network.head.bias",
    }
    assert [bool(tensor) for name, tensor in trained.items() if name.endswith("has_unified")] == [True, True]


def test_a_layer_that_is_attached_to_a_frozen_backbone_learns(assemble):
    assembly = assemble("train.backbone_lr_scale=0")
    method, random = assembly.method(training=True), np.random.default_rng(0)
    layer = torch.nn.PReLU()
    attach(method.network.backbone, {"conv": layer})
    before = layer.weight.item()
    trainer = Trainer(method, assembly.sources, assembly.scorer)
    trainer.optimisers.set_learning_rate(0.1)
    trainer.step(next(assembly.sources.batches(assembly.sources.epoch_order(method, random), random)))
    assert layer.weight.item() != before


def test_a_slower_backbone_moves_by_its_share(assemble):
    def first_step(scale):
        assembly = assemble("train.optimizer=sgd", f"train.backbone_lr_scale={scale}")
        method, random = assembly.method(training=True), np.random.default_rng(0)
        watched = [method.network.backbone.conv.weight, method.network.head.weight]
        before = [each.detach().clone() for each in watched]
        trainer = Trainer(method, assembly.sources, assembly.scorer)
        trainer.optimisers.set_learning_rate(0.1)
        trainer.step(next(assembly.sources.batches(assembly.sources.epoch_order(method, random), random)))
        return np.array([(now.detach() - then).norm() for now, then in zip(watched, before, strict=True)])

    np.testing.assert_allclose(first_step(0.1) / first_step(1), [0.1, 1], rtol=1e-3)
