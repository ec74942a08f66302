import os
import pickle

import huggingface_hub
import pytest
import torch
from safetensors.torch import save_file

from dgbench.errors import UserError
from dgbench.models import tiny_cnn
from dgbench.models.weights import choose_weights, fetch_weights

TAGS = ["tv_in1k", "a1_in1k"]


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


def test_auto_prefers_the_papers_weights(hub, tmp_path, caplog):
    hub.update(TAGS)
    assert choose_weights("resnet18", "auto", TAGS, None, tmp_path) == "tv_in1k"
    assert not caplog.records


def test_auto_falls_back_with_a_warning_and_keeps_to_that_choice(hub, tmp_path, caplog):
    hub.add("a1_in1k")
    assert choose_weights("resnet18", "auto", TAGS, None, tmp_path) == "a1_in1k"
    assert "not be comparable with published" in caplog.text
    hub.add("tv_in1k")
    assert choose_weights("resnet18", "auto", TAGS, None, tmp_path) == "a1_in1k"


def test_an_outage_fails_and_fixes_no_choice(hub, tmp_path):
    with pytest.raises(UserError, match="403 Forbidden"):
        choose_weights("resnet18", "auto", TAGS, None, tmp_path)
    hub.update(TAGS)
    assert choose_weights("resnet18", "auto", TAGS, None, tmp_path) == "tv_in1k"


def test_a_named_tag_is_taken_or_fails(hub, tmp_path):
    hub.add("a1_in1k")
    assert choose_weights("resnet18", "tv_in1k", TAGS, "a1_in1k", tmp_path) == "tv_in1k"
    with pytest.raises(UserError, match=r"timm/resnet18\.tv_in1k"):
        fetch_weights("resnet18", "tv_in1k", tmp_path)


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
