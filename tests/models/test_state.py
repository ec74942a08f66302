"""A weights file loads however it was wrapped, and is refused if it is not quite this network's."""

import argparse
import tarfile

import pytest
import timm
import torch

from dgbench.common.errors import UserError, objections_waived
from dgbench.models import hub, timm_backbone
from dgbench.models.weights import trained_with
from dgbench.training.building import Blueprint
from tests.support.settings import settings_for


def state_of(name="resnet10t", prefix="", **options):
    return {prefix + key: value for key, value in timm.create_model(name, **options).state_dict().items()}


@pytest.fixture
def load(tmp_path):
    def loaded(content, name="resnet10t", size=32):
        torch.save(content, tmp_path / "a.pth")
        return timm_backbone.build(name, (size, size), tmp_path / "a.pth").module.state_dict()

    return loaded


@pytest.mark.parametrize(
    ("prefix", "wrapper"), [("", "model_state_dict"), ("net._orig_mod.", None), ("module.encoder_q.", "model")]
)
def test_a_common_prefix_and_a_wrapper_are_seen_through(load, prefix, wrapper):
    state = state_of(prefix=prefix)
    loaded = load({"epoch": 3, wrapper: state, "optimizer": {0: torch.ones(1)}} if wrapper else state)
    assert all(torch.equal(value, state[prefix + key]) for key, value in loaded.items())


def test_of_two_sets_that_fit_a_key_chooses(dgbench, load, tmp_path):
    content = {"state_dict": state_of(), "state_dict_ema": state_of()}
    with pytest.raises(UserError, match=r"backbone\.weights_prefix=state_dict_ema\."):
        load(content)
    for prefix in ("state_dict", "state_dict_ema."):
        settings = settings_for("backbone=resnet10t", "backbone.weights=a.pth", f"backbone.weights_prefix={prefix}")
        loaded = Blueprint(settings, [], [], tmp_path / "a.pth").backbone().module.state_dict()
        assert torch.equal(loaded["conv1.0.weight"], content[prefix.strip(".")]["conv1.0.weight"])


@pytest.mark.parametrize(
    ("saved", "name", "further"),
    [
        ({"name": "resnet34"}, "resnet18", "layer1.2.conv1"),
        ({"name": "seresnet18"}, "resnet18", "layer1.0.se"),
        ({"name": "test_vit", "init_values": 0.1}, "test_vit", "blocks.0.ls1.gamma"),
    ],
)
def test_weights_of_a_larger_network_are_refused_but_for_a_stored_run(load, saved, name, further):
    state = state_of(**saved)
    with pytest.raises(UserError, match=further):
        load(state, name, 160)
    with objections_waived(True):
        load(state, name, 160)


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_efficientnet", "test_byobnet"])
def test_a_models_own_file_with_its_classifier_loads(load, name):
    load(state_of(name), name, 160)


def test_weights_that_fit_one_image_size_say_so(load):
    with pytest.raises(UserError, match=r"fits images of 224×224, and not of 96×96. Set dataset.image_size=native"):
        load(state_of("levit_128s"), "levit_128s", 96)
    with pytest.raises(UserError, match="does not fit this backbone"):
        load(state_of(), "levit_128s", 96)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: state_of("test_vit"), "names like cls_token"),
        (lambda: dict(list(state_of().items())[5:]), "lacks 5 of"),
        (lambda: state_of() | {"bn1.bias": torch.ones(3)}, r"bn1.bias has the shape \[3\], not \[64\]"),
        (lambda: {"model": state_of(), "args": argparse.Namespace()}, "argparse.Namespace"),
        (lambda: [1, 2], "names no tensors"),
    ],
)
def test_a_file_that_does_not_fit_says_why(load, content, cause):
    with pytest.raises(UserError, match=cause):
        load(content())


def test_the_old_torchvision_file_is_told_its_successor(tmp_path):
    with tarfile.open(tmp_path / "resnet18-5c106cde.pth", "w", format=tarfile.PAX_FORMAT) as archive:
        for name in ("sys_info", "pickle", "tensors", "storages"):
            archive.addfile(tarfile.TarInfo(name))
    with pytest.raises(UserError, match=r"resnet18-f37072fd\.pth"):
        timm_backbone.build("resnet18", (32, 32), tmp_path / "resnet18-5c106cde.pth")


def test_repository_and_normalisation_are_timms_own(tmp_path):
    for model, tag in [("inception_v3", "tv_in1k"), ("vit_base_patch32_clip_224", "laion2b"), ("resnet18", "a1_in1k")]:
        expected = timm.get_pretrained_cfg(f"{model}.{tag}")
        assert hub.published(model, tag, tmp_path).repository == expected.hf_hub_id
        own = trained_with(model, tag, tmp_path)
        assert (own["mean"], own["std"]) == (list(expected.mean), list(expected.std))
    with pytest.raises(UserError, match="Did you mean tv_in1k"):
        hub.published("resnet18", "tv_in1", tmp_path)


def test_the_native_size_is_the_weights_own(dgbench):
    arguments = ["backbone=test_vit", "backbone.weights=none", "dataset.image_size=native", "print_config=true"]
    assert "image_size: 160" in dgbench.ok("train", *arguments).out


def test_a_file_of_any_name_loads(dgbench, small, tmp_path):
    torch.save(state_of(), tmp_path / "model.pth.tar-60")
    dgbench.train(*small, "backbone=resnet10t", "backbone.weights=model.pth.tar-60", "method=erm", "train.epochs=1")


def test_no_border_of_the_image_is_left_unseen(dgbench, small):
    assert settings_for("dataset=pacs", "backbone=vit_small_patch14_dinov2", "budget=laptop").dataset.size == (98, 98)
    backbone = ["backbone=test_vit", "backbone.weights=none", "backbone.options.dynamic_img_size=false"]
    assert "ignore 52% of each image" in dgbench.refused("train", *small, *backbone, "dataset.image_size=46")
