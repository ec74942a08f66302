"""A weights file loads however it was wrapped, and says so if it is not quite this network's."""

import argparse
import tarfile

import pytest
import timm
import torch

from dgbench.cautions import collecting
from dgbench.errors import UserError
from dgbench.models import hub, timm_backbone
from dgbench.models.weights import trained_with


def state_of(name="resnet10t", prefix=""):
    return {prefix + key: value for key, value in timm.create_model(name).state_dict().items()}


@pytest.fixture
def load(tmp_path):
    def loaded(content, name="resnet10t", size=32):
        torch.save(content, tmp_path / "a.pth")
        warnings = []
        with collecting(warnings):
            return timm_backbone.build(name, (size, size), tmp_path / "a.pth").module.state_dict(), warnings

    return loaded


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "net._orig_mod.", "module.encoder_q."])
@pytest.mark.parametrize("wrapper", [None, "model_state_dict"])
def test_a_common_prefix_and_a_wrapper_are_seen_through(load, prefix, wrapper):
    state = state_of(prefix=prefix)
    loaded, warnings = load({"epoch": 3, wrapper: state, "optimizer": {0: torch.ones(1)}} if wrapper else state)
    assert all(torch.equal(value, state[prefix + key]) for key, value in loaded.items())
    assert not warnings


def test_of_two_sets_that_fit_the_one_taken_is_named(load):
    query, key = state_of(prefix="q."), state_of(prefix="k.")
    loaded, (warning,) = load(query | key)
    assert torch.equal(loaded["conv1.0.weight"], query["q.conv1.0.weight"])
    assert "'q.' are taken, and not those under 'k.'" in warning


def test_a_deeper_networks_weights_are_said_to_be(load):
    _, (warning,) = load(state_of("resnet34"), "resnet18")
    assert "layer1.2.conv1" in warning


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "test_efficientnet", "test_byobnet"])
def test_a_models_own_file_with_its_classifier_draws_no_warning(load, name):
    assert load(state_of(name), name, 160)[1] == []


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


def test_a_file_of_any_name_loads_and_an_assumed_normalisation_and_wasted_border_are_said(dgbench, small, tmp_path):
    torch.save(state_of("test_vit"), tmp_path / "model.pth.tar-60")
    backbone = ["backbone=test_vit", "backbone.weights=model.pth.tar-60", "dataset.image_size=46"]
    backbone.append("+backbone.options.dynamic_img_size=false")
    dgbench.train(*small, *backbone, "method=erm", "train.epochs=1")
    said = " ".join(dgbench.record()["warnings"])
    assert "ignores 52% of each image" in said
    assert "backbone.mean" in said
