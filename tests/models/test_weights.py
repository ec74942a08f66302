import os
import pickle

import huggingface_hub
import pytest
import timm
import torch
from safetensors.torch import save_file

from dgbench.models import tiny_cnn
from dgbench.models.weights import fetch_weights
from dgbench.training.building import Blueprint
from tests.support.settings import settings_for


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The tags that a stand-in for the hub serves."""
    served = set()

    def download(repository, name, revision):
        if repository.rpartition(".")[2] not in served:
            raise OSError("403 Forbidden")
        return tmp_path / name

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: ["model.safetensors"])
    return served


@pytest.mark.parametrize("recipe", ["csu_pacs", "finetune"])
def test_a_recipes_weights_and_optimiser_are_not_swapped_for_those_at_hand(dgbench, hub, tree, recipe):
    hub.add("a1_in1k")
    command = ["dataset=folder", f"dataset.path={tree}", f"recipe={recipe}"]
    assert settings_for(*command).as_config() == settings_for(*command, "backbone.weights=tv_in1k").as_config()
    message = dgbench.refused("train", *command)
    assert all(each in message for each in ("timm/resnet18.tv_in1k", "403 Forbidden", "backbone.weights=FILE"))


def test_a_backbones_file_is_right_about_its_tags(dgbench):
    for name in ("resnet18", "resnet50", "vit_small_patch14_dinov2"):
        for budget in ("paper", "laptop"):
            backbone = settings_for(f"backbone={name}", f"budget={budget}").backbone
            published = timm.get_pretrained_cfg(f"{name}.{backbone.weights}")
            assert (backbone.mean, backbone.std) == (published.mean, published.std)


@pytest.mark.parametrize(
    ("backbone", "activation"),
    [
        ("vit_base_patch32_clip_224.openai", "QuickGELU"),
        ("vit_base_patch32_clip_quickgelu_224.openai", "QuickGELU"),
        ("vit_base_patch32_clip_224.laion2b", "GELU"),
        ("vit_base_patch32_clip_224.openai_ft_in1k", "GELU"),
    ],
)
def test_weights_get_the_activation_that_they_were_trained_with(dgbench, backbone, activation):
    settings = settings_for(f"backbone={backbone}", "backbone.options.depth=1", "dataset.image_size=32")
    assert type(Blueprint(settings, [], []).backbone().module.blocks[0].mlp.act).__name__ == activation


@pytest.mark.parametrize("written", ["backbone.options.a=1", "+backbone.options.a=1", "backbone.options={a:1}"])
def test_a_backbones_options_need_no_plus(dgbench, written):
    assert settings_for(written).backbone.options == {"a": 1}


@pytest.mark.parametrize("taken", range(3))
def test_any_safetensors_file_comes_before_the_pickle(hub, monkeypatch, tmp_path, taken):
    files = ["model.safetensors", "open_clip_model.safetensors", "pytorch_model.bin"][taken:]

    def download(repository, name, revision):
        (tmp_path / name).write_text(name)
        return tmp_path / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: files[::-1])
    assert fetch_weights("vit_base_patch32_clip_quickgelu_224", "openai", tmp_path).file.name == files[0]


def test_a_file_counts_by_its_content(dgbench, small):
    for name, seed, trained in [("a.safetensors", 0, 1), ("moved.safetensors", 0, 0), ("a.safetensors", 1, 1)]:
        torch.manual_seed(seed)
        save_file(tiny_cnn.build("tiny_cnn", (32, 32), None).module.state_dict(), name)
        assert dgbench.train(*small, "method=erm", f"backbone.weights={name}").trained == trained


@pytest.mark.parametrize("backbone", ["tiny_cnn", "resnet18"])
def test_weights_of_another_model_are_refused(dgbench, small, backbone):
    torch.save(torch.nn.Linear(2, 2).state_dict(), "other.pth")
    message = dgbench.refused("train", *small, f"backbone={backbone}", "backbone.weights=other.pth")
    assert "conv" in message


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_code_in_a_weights_file_is_never_run(dgbench, small, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "w.pth").write_bytes(pickle.dumps(Payload()))
    assert "only plain tensors" in dgbench.refused("train", *small, "backbone.weights=w.pth")
    assert not (tmp_path / "ran").exists()


def test_a_weights_file_must_come_with_its_normalisation_where_that_varies(dgbench, small, tmp_path):
    save_file(timm.create_model("test_vit").state_dict(), "vit.safetensors")
    command = [*small, "method=erm", "train.epochs=1", "backbone=test_vit", "backbone.weights=vit.safetensors"]
    assert "Set backbone.mean and backbone.std" in dgbench.refused("train", *command)
    dgbench.train(*command, "backbone.mean=[0.485,0.456,0.406]")

    (tmp_path / "own/experiment").mkdir(parents=True)
    (tmp_path / "own/experiment/mine.yaml").write_text("# @package _global_\nbackbone: {mean: [0.485, 0.456, 0.406]}")
    assert "already done" in dgbench.train(*command, "--config-dir=own", "+experiment=mine").err
