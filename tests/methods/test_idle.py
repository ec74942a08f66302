"""No run is plain training under another method's name."""

import pytest
import torch

from dgbench import load
from dgbench.common.errors import UserError
from dgbench.training.assembly import Assembly
from tests.support.methods import build
from tests.support.settings import run_for, settings_for

COMPARE_DOMAINS = "cdann coral crossgrad dann domain_mixup eqrm fish groupdro irm l2a_ot mldg mmd vrex".split()  # noqa: SIM905
SCHEDULES = [("irm", "anneal"), ("vrex", "anneal"), ("eqrm", "burn_in")]


@pytest.mark.parametrize("name", COMPARE_DOMAINS)
def test_a_method_that_compares_domains_needs_two_but_a_stored_run_still_loads(name):
    with pytest.raises(UserError, match=r"compares source domains.*sources"):
        build(name, domains=1)
    build(name, domains=1, training=False)


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ("method=dsu+coral sources=a", "name more in sources"),
        ("method=mmd train.backbone_lr_scale=0", "train.backbone_lr_scale above 0"),
        ("method=mixup train.batch_size=1", "Raise train.batch_size"),
        ("method=coral train.batch_per_domain=1", "Raise train.batch_per_domain"),
        ("method=irm method.anneal=18", "Lower method.anneal"),
        ("method=dsu+eqrm method.eqrm.burn_in=99", "Lower method.eqrm.burn_in"),
    ],
)
def test_a_run_in_which_the_method_would_not_act_is_refused(dgbench, small, arguments, cure):
    assert cure in dgbench.refused("train", *small, *arguments.split())


@pytest.mark.parametrize(("name", "option"), SCHEDULES)
def test_the_default_schedule_scales_to_the_run(name, option):
    share = 2 if name == "eqrm" else 10
    for steps in (1, 20, 5001):
        method = build(name, steps=steps)
        assert getattr(method, option) == method.warmup_steps == steps // share


@pytest.mark.parametrize(("name", "option"), SCHEDULES)
def test_no_validation_from_before_the_schedule_starts_is_selected(dgbench, small, monkeypatch, name, option):
    curve = iter([99, 98, 60, 50, 40, 30])
    scripted = lambda *_: {"val_accuracy": next(curve), "val_loss": 1.0}  # noqa: E731
    monkeypatch.setattr("dgbench.training.trainer.Trainer.validate", scripted)
    dgbench.train(*small, f"method={name}", f"method.{option}=6", "train.eval_every=3")
    assert dgbench.record()["scores"]["source_val"]["epoch"] == 2


def test_domainbeds_recipe_keeps_its_schedules_even_those_drawn_too_long(dgbench, small):
    domainbed = ["recipe=domainbed", "backbone=tiny_cnn", "backbone.weights=none", "dataset.image_size=16"]
    options = settings_for(*domainbed, "method=eqrm").method.options
    assert options == {"quantile": 0.75, "burn_in": 2500, "lr": 1e-6, "select_early": True}
    irm = [*small[:2], "target=c", *domainbed, "method=irm"]
    draw = next(f"draw={n}" for n in range(1, 99) if settings_for(*irm, f"draw={n}").method.options["anneal"] > 4801)
    Assembly(run_for(*irm, draw)).method(training=True)
    assert settings_for(*irm, draw, "budget=laptop").method.options["anneal"] == 30
    assert "Lower method.anneal" in dgbench.refused("train", *irm, "train.steps=100")


def test_a_tiny_source_may_not_cut_every_epoch_short(dgbench, small, tree):
    for folder in tree.glob("b/*"):
        for file in sorted(folder.iterdir())[2:]:
            file.unlink()
    command = [*small, "method=mixstyle", "method.mix=crossdomain"]
    assert "The source b has only 3 training images" in dgbench.refused("train", *command)
    dgbench.train(*command, "train.batch_per_domain=4")


@pytest.mark.parametrize(("stated", "is_frozen"), [([], True), (["train.freeze_bn=false"], False)])
def test_miro_keeps_pretrained_batch_norm_statistics_unless_told(dgbench, pretrained, stated, is_frozen):
    command = [*pretrained, "method=miro", "train.epochs=1", *stated]
    before = Assembly(run_for(*command)).method(training=True).network.backbone.norm.running_mean
    dgbench.train(*command)
    after = next(
        buffer
        for name, buffer in load(dgbench.record()["run_id"]).named_buffers()
        if name.endswith("network.backbone.norm.running_mean")
    )
    assert torch.equal(before, after) == is_frozen


def test_miro_measures_statistics_from_scratch():
    assert build("miro").train().network.backbone.norm.training
