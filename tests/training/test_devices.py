"""There is one code path for all devices. On `meta`, FakeTensorMode rejects what would stall or break a GPU."""

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeTensorMode

from dgbench.methods.erm import ERM
from dgbench.style import ConstStyle, StyleLayer
from dgbench.training.assembly import Assembly
from dgbench.training.device import Runtime
from dgbench.training.scoring import Scorer
from dgbench.training.sources import Sources
from dgbench.training.trainer import Trainer
from tests.support.settings import names, run_for

pytestmark = pytest.mark.usefixtures("dgbench")

VARIANTS = [f"method={name}" for name in names("method") if name != "irm"]
VARIANTS += ["method=irm method.weight=1"]  # in so few steps, its usual weight keeps it from learning
VARIANTS += ["method=mixstyle method.mix=crossdomain", "method=conststyle method.variant=domain_label"]
VARIANTS += [f"method=erm augment={name}" for name in names("augment") if name != "trivial"]  # torchvision's may wait
VARIANTS += ["method=erm train.class_weights=balanced train.balance=both train.backbone_lr_scale=0.5"]
VARIANTS += ["method=erm train.triplet=1 train.images_per_class=2 train.steps_per_epoch=12 backbone.head=bn_neck"]
VARIANTS += ["method=erm train.label_smoothing=0.1"]
VARIANTS += ["method=cutmix method.p=1", "method=mixup+conststyle train.average=ema", "method=erm train.average=swad"]


def steps_on_meta(*overrides):
    assembly = Assembly(run_for(*overrides))
    method, settings, meta = assembly.method(training=True), assembly.run.settings, torch.device("meta")
    for layer in method.modules():
        if isinstance(layer, StyleLayer):
            layer.p = 1.0
        if isinstance(layer, ConstStyle):
            layer.set_unified(torch.ones(2 * layer.channels), torch.eye(2 * layer.channels))
    method.to(meta).train()
    random = np.random.default_rng(0)
    with FakeTensorMode(allow_non_fake_inputs=True):
        scorer = Scorer(settings, Runtime(meta))
        sources = Sources(assembly.sources.train, assembly.sources.val, scorer.preprocess, settings.train)
        trainer = Trainer(method, sources, scorer)
        losses = []
        for epoch in (0, settings.train.epochs - 1):  # in the warm-up, and past it
            trainer.begin_epoch(epoch)
            losses += map(trainer.step, sources.batches(sources.epoch_order(method, random)[:1], random))
            if trainer.average:
                trainer.average.after_step()
        return losses


@pytest.mark.parametrize("variant", [*VARIANTS, "method=irm"])
def test_a_step_never_waits_for_the_device(small, variant):
    assert [(loss.shape, loss.device.type) for loss in steps_on_meta(*small, *variant.split())] == [((), "meta")] * 2


@pytest.mark.parametrize(
    ("factor", "error"),
    [(lambda batch: batch.images.mean().item(), DataDependentOutputException), (lambda _: torch.ones(2), RuntimeError)],
    ids=["item", "cpu tensor"],
)
def test_that_check_can_fail(small, monkeypatch, factor, error):
    monkeypatch.setattr(ERM, "loss", lambda self, batch: (self(batch.images)[0, :2] * factor(batch)).sum())
    with pytest.raises(error):
        steps_on_meta(*small, "method=erm")


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        pytest.param("cpu", "fp32", marks=pytest.mark.slow),  # so that a failure on a card is the card's
        pytest.param("cuda", "fp32", marks=pytest.mark.gpu),
        pytest.param("cuda", "bf16", marks=pytest.mark.gpu),
    ],
)
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_learns_on_the_device_that_is_found(dgbench, small, variant, device, precision):
    dgbench.train(*small, *variant.split(), "device=auto", f"precision={precision}", "train.epochs=8")
    assert dgbench.record()["provenance"]["hardware"]["device"] == device
    assert dgbench.record()["scores"]["source_val"]["val_accuracy"] == 100


@pytest.mark.gpu
def test_weights_trained_on_cuda_score_alike_on_the_cpu(dgbench, small):
    dgbench.train(*small, "device=cuda", "train.epochs=8")
    on_cuda = np.load(dgbench.file("predictions.npz"))["last_probabilities"]
    dgbench.file("result.json").unlink()
    assert dgbench.train(*small, "train.epochs=8").trained == 0
    np.testing.assert_allclose(np.load(dgbench.file("predictions.npz"))["last_probabilities"], on_cuda, atol=0.01)
