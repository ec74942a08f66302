"""The recipes robust and robust_distilled, with a tiny network and a tiny CLIP in place of the real ones."""

import huggingface_hub
import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from timm.models import PretrainedCfg, register_model
from timm.models.vision_transformer import VisionTransformer, _create_vision_transformer

from dgbench import load
from dgbench.methods import Batch
from dgbench.models.clip import Teacher
from dgbench.training.building import Blueprint
from tests.support.clip import SIDE, write_tiny_clip
from tests.support.settings import settings_for

TEACHER = "tiny_teacher_clip.made_up"
MEAN, STD = 0.5, 0.25
default_cfgs = timm.models.generate_default_cfgs(
    {
        TEACHER: PretrainedCfg(
            hf_hub_id="made/up",
            input_size=(3, SIDE, SIDE),
            mean=(MEAN,) * 3,
            std=(STD,) * 3,
            num_classes=24,
            notes=("natively QuickGELU",),
            first_conv="patch_embed.proj",
            classifier="head",
        )
    }
)


@register_model
def tiny_teacher_clip(pretrained=False, **options) -> VisionTransformer:
    shape = {"img_size": SIDE, "patch_size": 8, "embed_dim": 64, "depth": 1, "num_heads": 1}
    like_clip = {"pre_norm": True, "norm_layer": torch.nn.LayerNorm}
    return _create_vision_transformer("tiny_teacher_clip", **shape | like_clip | options)


@pytest.fixture
def clip(tmp_path, monkeypatch):
    """OpenCLIP's own model, whose file stands in the hub's cache."""
    model = write_tiny_clip(tmp_path / "clip")
    file = str(tmp_path / "clip/clip.safetensors")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: file)
    return model


@pytest.fixture
def tiny(pretrained):
    return [*pretrained, "train.epochs=3", "train.batch_size=8", "train.lr=0.005", "device=cpu"]


@pytest.fixture
def taught(tiny, clip):
    return [*tiny, "recipe=robust_distilled", f"train.teacher={TEACHER}"]


def test_the_recipe_picks_its_methods_unless_the_command_does():
    settings = settings_for("recipe=robust", "dataset=pacs", "method.conststyle.alpha=0.3")
    assert [part.name for part in settings.method.parts] == ["csu", "conststyle"]
    assert (settings.method.options["conststyle.interval"], settings.method.options["conststyle.alpha"]) == (3, 0.3)
    assert settings_for("recipe=robust", "method=erm").method.name == "erm"


@pytest.mark.filterwarnings("error::FutureWarning")
def test_fitting_the_head_uses_nothing_deprecated(dgbench, tiny):
    dgbench.train(*tiny, "recipe=robust", "method=erm")
    assert dgbench.record()["status"] == "done"


def test_the_teacher_gives_open_clips_own_logits(clip, tmp_path):
    from open_clip import tokenize

    teacher, pixels = Teacher(TEACHER, ("a {}.",), tmp_path), torch.rand(4, 3, SIDE, SIDE)
    with torch.no_grad():
        expected, _ = clip.get_logits((pixels - MEAN) / STD, tokenize(["a cat.", "a dog."]))
    torch.testing.assert_close(teacher.embed(pixels) @ teacher.head(["cat", "dog"]).T, expected, atol=1e-4, rtol=0)


def test_the_loss_is_of_the_labels_the_soft_answers_and_the_embeddings(clip, tmp_path):
    keys = ["backbone=tiny_cnn", "backbone.weights=none", f"dataset.image_size={SIDE}", f"cache_dir={tmp_path}"]
    settings = settings_for("recipe=robust_distilled", f"train.teacher={TEACHER}", "method=erm", *keys)
    method = Blueprint(settings, ["cat", "dog"], ["a"]).method(3, 9, training=True).eval()
    pixels, labels = torch.rand(4, 3, SIDE, SIDE), torch.tensor([0, 1, 1, 0])
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in (settings.backbone.mean, settings.backbone.std))
    images = (pixels - mean) / std

    seen, texts, outputs = (
        method.teacher.embed(pixels),
        method.teacher.head(["cat", "dog"]),
        method.network.outputs(images),
    )
    its, ours = (seen @ texts.T / 3).softmax(1), (outputs.logits / 3).softmax(1)
    soft = 9 * (its * (its / ours).log()).sum(1).mean()
    hard = F.cross_entropy(outputs.logits, labels, label_smoothing=0.1)
    projected = F.normalize(method.projection(outputs.features))
    distance = 1 - (projected * (seen + F.normalize(texts)[labels]) / 2).sum(1).mean()
    torch.testing.assert_close(method.loss(Batch(images, labels, labels)), (soft + hard) / 2 + distance)


def test_a_taught_network_ships_without_its_teacher_and_stands_apart(dgbench, tiny, taught, tmp_path):
    dgbench.train(*taught)
    distances = [line["distance"] for line in dgbench.record()["history"]]
    assert distances[-1] < distances[0]
    stored = load_file(dgbench.file("source_val.safetensors"))
    assert {name.partition(".")[0] for name in stored} == {"network", "projection"}

    (tmp_path / "clip/clip.safetensors").unlink()
    assert load(dgbench.record()["run_id"])(torch.rand(2, 3, 16, 16)).shape == (2, 3)

    dgbench.train(*tiny, "recipe=robust")
    tables = dgbench.ok("report", "rows=recipe").out.split("accuracy on the held-out domain")[1:]
    assert sorted("web-scale data may include the test images" in each for each in tables) == [False, True]


def test_a_broken_run_ends_as_an_unbroken_one(dgbench, taught, monkeypatch):
    dgbench.train(*taught, "runs_dir=whole")
    embed, calls = Teacher.embed, []

    def until_ctrl_c(*arguments):
        calls.append(None)
        if len(calls) == 2 * dgbench.record("whole")["history"][0]["step"]:
            raise KeyboardInterrupt
        return embed(*arguments)

    monkeypatch.setattr(Teacher, "embed", until_ctrl_c)
    assert dgbench("train", *taught).code
    assert not dgbench.train(*taught).trained
    assert dgbench.weights() == dgbench.weights("whole")


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("method=mixup", "mixup and train.teacher each define the training objective"),
        ("train.teacher=clip", "as NAME.TAG"),
        ("train.teacher=resnet19.a1_in1k", "Did you mean resnet18"),
        ("backbone.head=probe", "train.teacher is for a backbone that trains"),
    ],
)
def test_what_cannot_be_taught_is_refused(dgbench, taught, key, said):
    others = [word for word in taught if word.partition("=")[0] != key.partition("=")[0]]
    assert said in dgbench.refused("train", *others, key)
