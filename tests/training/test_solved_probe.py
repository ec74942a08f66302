"""ERM's probe is solved for, and may be pulled toward CLIP's embeddings of the class names."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression

from dgbench import api, load
from tests.support.clip import SIDE, write_tiny_clip


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    return folder, write_tiny_clip(folder)


@pytest.fixture
def on_clip(dgbench, clip, tree):
    data = ["dataset=folder", f"dataset.path={tree}", f"dataset.image_size={SIDE}", "target=c"]
    return [*data, "backbone=tiny_clip", f"--config-dir={clip[0]}"]


def batch_of(model, files):
    return torch.stack([model.preprocess(file) for file in files])


@pytest.mark.parametrize("decay", [0.1, 0.001])
@torch.no_grad()
def test_it_is_scikit_learns_logistic_regression(dgbench, pretrained, tree, decay):
    files = sorted(tree.glob("[ab]/*/*"))
    rows = [f"{file},{file.parent.name},{file.parts[-3]},train" for file in files]
    rows += [
        f"{file},{file.parent.name},{'ab'[place % 2]},val" for place, file in enumerate(sorted(tree.glob("c/*/*")))
    ]
    (listed := tree.parent / "list.csv").write_text("\n".join(["path,label,domain,split", *rows]))
    (run,) = api.train(
        *pretrained, f"dataset.path={listed}", "target=none", "recipe=probe", f"train.weight_decay={decay}"
    )
    model = run.load(calibrate=False)
    images = batch_of(model, files)
    features = model.method.network.backbone((images - model.mean) / model.std).double()
    expected = LogisticRegression(C=1 / (decay * len(files)), tol=1e-10, max_iter=10_000)
    expected.fit(features, [file.parent.name for file in files])
    np.testing.assert_allclose(model(images).softmax(1), expected.predict_proba(features), atol=2e-3)


def test_the_held_out_domain_has_no_say_in_the_strength(dgbench, pretrained, tree):
    (before,) = api.train(*pretrained, "recipe=probe")
    (tree / "c/bars").rename(tree / "c/swapped")
    (tree / "c/rows").rename(tree / "c/bars")
    (tree / "c/swapped").rename(tree / "c/rows")
    (after,) = api.train(*pretrained, "recipe=probe", "runs_dir=again", "cache_dir=cache_again")
    assert after.accuracy != before.accuracy
    assert after.record["diagnostics"] == before.record["diagnostics"]
    assert dgbench.weights("again") == dgbench.weights()


def test_a_key_of_the_steps_or_another_method_takes_steps(dgbench, pretrained):
    def is_solved(*words):
        return "solve: true" in dgbench.train(*pretrained, "recipe=probe", "print_config=true", *words).out

    assert is_solved("train.class_weights=balanced")
    assert not any(map(is_solved, ["train.epochs=3", "method=coral", "train.solve=false"]))
    assert "Leave out train.lr" in dgbench.refused(
        "train", *pretrained, "recipe=probe", "train.solve=true", "train.lr=1"
    )
    assert "method=erm" in dgbench.refused("train", *pretrained, "recipe=zero_shot", "method=coral")


@torch.no_grad()
def test_zero_shot_gives_open_clips_own_logits(on_clip, clip, tree):
    from open_clip import tokenize

    (run,) = api.train(*on_clip, recipe="zero_shot", overrides={"train.prompts": ["a {}.", "some {}"]})
    model, theirs = run.load(calibrate=False), clip[1]
    images = batch_of(model, sorted(tree.glob("c/*/00.*")))
    texts = [
        theirs.encode_text(tokenize([f"a {name}.", f"some {name}"]), normalize=True).mean(0) for name in model.classes
    ]
    similarity = theirs.encode_image((images - 0.5) / 0.25, normalize=True) @ F.normalize(torch.stack(texts)).T
    torch.testing.assert_close(model(images), theirs.logit_scale.exp() * similarity, atol=1e-4, rtol=1e-4)
    assert run.record["config"]["train"]["prompts"] == ["a {}.", "some {}"]


def test_a_strong_anchor_is_zero_shot_and_names_without_meaning_are_outgrown(on_clip):
    (zero_shot,) = api.train(*on_clip, recipe="zero_shot")
    (held,) = api.train(*on_clip, "train.weight_decay=1000", recipe="anchored_probe")
    (chosen,) = api.train(*on_clip, recipe="anchored_probe")
    heads = [run.load().method.network.head for run in (zero_shot, held)]
    torch.testing.assert_close(heads[1].state_dict(), heads[0].state_dict(), atol=1e-3, rtol=0)
    assert chosen.val_accuracy > zero_shot.val_accuracy + 20


def test_the_spelling_of_a_class_is_part_of_the_run_only_with_prompts(on_clip, tree):
    def ids():
        return [api.train(*on_clip, recipe=recipe)[0].id for recipe in ("probe", "zero_shot")]

    before = ids()
    for folder in tree.glob("*/checks"):
        folder.rename(folder.with_name("che cks"))
    assert [now == then for now, then in zip(ids(), before, strict=True)] == [True, False]


def test_weights_without_a_text_tower_are_refused(dgbench, pretrained):
    words = [*pretrained, "recipe=probe", "train.prompts=['a {}']"]
    assert "backbone.projected=true" in dgbench.refused("train", *words)


def test_an_images_features_are_computed_once_whatever_it_comes_in(dgbench, pretrained, tree):
    words = [*pretrained, "recipe=probe"]
    assert "Computing the features" in dgbench.train(*words, "dataset.share=0.5").err
    assert dgbench.train(*words).err.count("Computing the features") == 3
    shutil.copytree(tree, "other", ignore=shutil.ignore_patterns("00.*"))
    assert "Computing" not in dgbench.train(*words, "dataset.path=other").err


@pytest.mark.slow
@torch.no_grad()
def test_the_real_clip_gives_open_clips_embeddings(dgbench, tree):
    import open_clip

    (run,) = api.train("dataset=folder", f"dataset.path={tree}", "dataset.limit=3", "target=c", recipe="zero_shot")
    model, theirs = (
        load(run.path, calibrate=False),
        open_clip.create_model("hf-hub:timm/vit_base_patch32_clip_224.openai"),
    )
    images, prompts = batch_of(model, sorted(tree.glob("c/*/00.*"))), run.record["config"]["train"]["prompts"]
    tokens = [open_clip.tokenize([each.format(name) for each in prompts]) for name in model.classes]
    texts = F.normalize(torch.stack([theirs.eval().encode_text(each, normalize=True).mean(0) for each in tokens]))
    similarity = theirs.encode_image((images - model.mean) / model.std, normalize=True) @ texts.T
    torch.testing.assert_close(model(images), 100 * similarity, atol=2e-3, rtol=0)
