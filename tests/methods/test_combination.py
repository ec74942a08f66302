import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dgbench import load
from dgbench.style import CSU, ConstStyle, StyleLayer
from dgbench.training.assembly import Assembly
from tests.support.settings import names, run_for, settings_for

OBJECTIVES = "manifold_mixup crossgrad rsc jigen sagnet ridg l2a_ot coral".split()  # noqa: SIM905


@pytest.mark.parametrize("method", names("method"))
def test_every_method_trains_and_loads_as_the_model_that_was_scored(dgbench, small, tree, method):
    dgbench.train(*small, f"method={method}", "train.steps_per_epoch=2")
    record, stored = dgbench.record(), np.load(dgbench.file("predictions.npz"))
    assert (record["method"], record["status"]) == (method, "done")
    assert "method_source" not in record["provenance"]["code"]
    model = load(record["run_id"], rule="last", calibrate=False)
    logits = model(torch.stack([model.preprocess(tree / name) for name in stored["images"]]))
    np.testing.assert_allclose(logits.detach().softmax(1), stored["last_probabilities"], atol=1e-5)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_conststyle_joins_every_objective(dgbench, small, objective):
    options = ["method.conststyle.variant=domain_label", "method.conststyle.positions=1", "train.steps_per_epoch=2"]
    dgbench.train(*small, f"method=conststyle+{objective}", *options)
    state = load_file(dgbench.file("last.safetensors"))
    assert [(name.split(".")[0], bool(state[name])) for name in state if name.endswith("has_unified")] == [
        ("network", True)
    ]
    assert not any(name.startswith("add_ons") for name in state)


def test_a_style_layer_changes_an_objectives_training_and_an_empty_part_does_not(dgbench, small):
    dgbench.train("-m", *small, "method=mixup,mixup+erm,mixup+mixstyle")
    losses = {each["method"]: each["history"][-1]["train_loss"] for each in dgbench.records()}
    assert losses["mixup"] == losses["mixup+erm"] != losses["mixup+mixstyle"]


def test_layers_at_one_position_run_in_the_order_named(dgbench, small):
    for name, order in [("csu+conststyle", [CSU, ConstStyle]), ("conststyle+csu", [ConstStyle, CSU])]:
        method = Assembly(run_for(*small, f"method={name}")).method(training=True)
        assert [type(each) for each in method.modules() if isinstance(each, StyleLayer)] == order * 2
        assert method.warmup_epochs == 1


def test_each_part_gets_its_own_block_of_the_recipe(dgbench):
    arguments = ["dataset=pacs", "backbone.weights=none", "method=csu+conststyle", "method.csu.p=1"]
    options = settings_for(*arguments).method.options
    assert [options[key] for key in ("csu.alpha", "csu.p", "conststyle.alpha", "conststyle.p")] == [0.1, 1, 0.6, 0.5]


def test_a_sweep_over_a_parts_alpha_trains_once(dgbench, small):
    result = dgbench.train("-m", *small, "method=csu+conststyle", "method.conststyle.alpha=0,1")
    assert (result.trained, len(dgbench.records())) == (1, 2)
    assert "csu+conststyle conststyle.alpha=1" in result.out
    assert dgbench.records()[0]["diagnostics"] == {"failed_eigendecompositions": 0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("method=mixup+rsc", "mixup and rsc each define the training objective"),
        ("method=csu+mixpu", "Did you mean mixup?"),
        ("method=csu+csu", "names a method twice"),
        ("method=csu+dsu method.p=1", "method.csu.p or method.dsu.p"),
        ("method=csu+dsu method.dsu.alpha=1", "method.dsu.alpha is not an option of dsu"),
        ("method=csu+dsu method.dsu.p=2", "method.dsu.p=2 is not allowed"),
        ("method=l2a_ot sources=a", "this run has one"),
        ("method=l2a_ot train.epochs=1", "would never leave its warm-up"),
        ("method=sagnet method.position=9", "Set method.position from"),
    ],
)
def test_mistakes_are_named(dgbench, small, arguments, message):
    assert message in dgbench.refused("train", *small, *arguments.split())


def test_a_parts_changed_option_is_recorded(dgbench, small):
    assert "method.csu.p" in settings_for(*small, "method=csu+mixup", "method.csu.p=0.9").changed
    assert "method.csu.p" not in settings_for(*small, "method=csu+mixup", "method.csu.p=0.5").changed


def test_a_longer_warm_up_of_another_part_leaves_l2a_ots_schedule(dgbench, small):
    run = run_for(*small, "method=l2a_ot+conststyle", "train.epochs=10", "method.conststyle.warmup=6")
    method = Assembly(run).method(training=True)
    method.begin_epoch(2)
    assert (method.generating, method.warmup_epochs) == (True, 6)
