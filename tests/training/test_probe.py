import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression

from dgbench import UserError, load
from dgbench.common.plugins import locate
from dgbench.common.registry import as_import_path
from dgbench.training.assembly import Assembly
from tests.support.pretrained import write_tiny_weights
from tests.support.settings import names, run_for, settings_for

COMPUTING = "Computing the features"


@pytest.fixture
def probe(pretrained):
    return [*pretrained, "recipe=probe", "train.epochs=3", "train.steps_per_epoch=20"]


def test_features_are_computed_once_for_each_domain_weights_and_size(dgbench, probe, tmp_path):
    assert dgbench.train(*probe).err.count(COMPUTING) == 3
    assert COMPUTING not in dgbench.train(*probe, "target=a", "seed=1", "method=irm", "train.weight_decay=0.1").err
    assert dgbench.train(*probe, "dataset.image_size=24").err.count(COMPUTING) == 3
    write_tiny_weights(tmp_path / "tiny.safetensors", seed=1)
    assert dgbench.train(*probe).err.count(COMPUTING) == 3


def test_damaged_features_are_computed_again(dgbench, probe, tmp_path):
    dgbench.train(*probe)
    before, file = dgbench.weights(), next(tmp_path.glob("cache/features/**/*.safetensors"))
    file.write_bytes(file.read_bytes()[:-100] + bytes(100))
    assert dgbench.train(*probe, "rerun=true").err.count(COMPUTING) == 1
    assert dgbench.weights() == before


def test_each_epoch_has_a_weaker_decay_and_validation_picks_one(dgbench, probe):
    assert "with weight decay" in dgbench.train(*probe).err
    assert [line["weight_decay"] for line in dgbench.record()["history"]] == pytest.approx([1, 10**-2.5, 1e-5])
    assert settings_for(*probe, "train.weight_decay=0.1").train.final_weight_decay is None


def test_it_converges_to_logistic_regression(dgbench, pretrained):
    command = [*pretrained, "recipe=probe", "train.weight_decay=0.05", "train.epochs=2", "train.steps_per_epoch=300"]
    dgbench.train(*command)
    train, state = Assembly(run_for(*command)).sources.train, load_file(dgbench.file("last.safetensors"))
    features = np.column_stack([train.gather(np.arange(len(train))), np.ones(len(train))])
    fitted = LogisticRegression(C=1 / (0.05 * len(train)), fit_intercept=False, tol=1e-8).fit(features, train.labels)
    ours = torch.column_stack([state["network.head.weight"], state["network.head.bias"]])
    np.testing.assert_allclose(ours, fitted.coef_, atol=0.02 * abs(fitted.coef_).max())


def test_it_stores_its_head_alone_and_loads_as_a_whole_model(dgbench, probe, tree, tmp_path):
    dgbench.train(*probe)
    run, stored = dgbench.record()["run_id"], np.load(dgbench.file("predictions.npz"))
    assert sorted(load_file(dgbench.file("last.safetensors"))) == ["network.head.bias", "network.head.weight"]
    model = load(run, calibrate=False)
    probabilities = model(torch.stack([model.preprocess(tree / name) for name in stored["images"]])).softmax(1)
    np.testing.assert_allclose(probabilities.detach(), stored["source_val_probabilities"], atol=1e-5)
    write_tiny_weights(tmp_path / "tiny.safetensors", seed=1)
    with pytest.raises(UserError, match="no longer those that this probe was trained on"):
        load(run)


@pytest.mark.slow
def test_it_is_analysed_and_exported_like_any_run(dgbench, probe, tmp_path):
    dgbench.train(*probe)
    dgbench.ok("analyze", f"run={dgbench.record()['run_id']}", "output=figures")
    dgbench.ok("export", f"run={dgbench.record()['run_id']}")
    assert (tmp_path / "figures/styles.png").is_file()
    assert (tmp_path / "model.onnx").is_file()


def test_every_method_trains_it_differently_from_erm_or_says_that_it_needs_the_images(dgbench, probe):
    fit = [name for name in names("method") if locate(as_import_path(name)).runs_on_features]
    assert {"coral", "irm", "groupdro"} <= set(fit)
    dgbench.train("-m", *probe, f"method={','.join(fit)}", "train.epochs=1", "train.batch_per_domain=4")
    heads = {load_file(file)["network.head.weight"].sum().item() for file in dgbench.folder.rglob("last.safetensors")}
    assert len(heads) == len(fit)
    for method in ("csu", "mixup", "coral+mixstyle"):
        assert f"{method.split('+')[-1]} needs the images" in dgbench.refused("train", *probe, f"method={method}")


@pytest.mark.parametrize(
    ("key", "cure"),
    [
        ("augment=strong", "Set augment=none"),
        ("backbone.weights=none", "Set backbone.weights to pretrained"),
        ("train.lora_rank=2", "Set recipe=lora"),
    ],
)
def test_what_a_probe_cannot_do_is_refused(dgbench, probe, key, cure):
    assert cure in dgbench.refused("train", *probe, key)


def test_timms_own_spelling_names_the_same_backbone(dgbench):
    joined, apart = (
        settings_for("recipe=probe", *words, "budget=laptop")
        for words in (["backbone=resnet18.a1_in1k"], ["backbone=resnet18", "backbone.weights=a1_in1k"])
    )
    assert joined.backbone == apart.backbone
    assert joined.train.optimizer == "adam"  # and not the one that comes with those weights
    assert "no tag that timm has for resnet18" in dgbench.refused("train", "backbone=resnet18.a9_in1k")
