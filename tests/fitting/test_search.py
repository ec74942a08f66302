"""How `fit` chooses, on stand-ins for its candidates."""

import json
import shutil

import pandas as pd
import pytest

from dgbench import UserError, api, load
from dgbench.training.launch import Launch
from tests.support.trees import write_tree


def answer(dgbench, folder="model"):
    return json.loads((dgbench.folder / folder / "fit.json").read_text())


def card(dgbench):
    return (dgbench.folder / "model/card.html").read_text()


def frame_of(tree):
    files = sorted(tree.glob("*/*/*"))
    return pd.DataFrame({"path": files, "label": [file.parent.name for file in files]})


def test_a_repeat_does_nothing_and_a_longer_budget_trains_nothing_twice(dgbench, quickly, tree):
    dgbench.ok(*quickly, f"images={tree}")
    first, records = answer(dgbench), dgbench.records()
    assert "already fitted" in dgbench.ok(*quickly, f"images={tree}").err
    dgbench.ok(*quickly, f"images={tree}", "minutes=20")
    assert dgbench.records() == records
    assert answer(dgbench)["domains"] == first["domains"]

    shutil.copytree(tree, "others")
    assert "other images" in dgbench.refused(*quickly, "images=others")
    assert "no folder that fit wrote" in dgbench.refused(*quickly, f"images={tree}", "output=others")


def test_with_no_time_there_is_still_a_model_calibrated_on_held_out_sites(dgbench, quickly, tree):
    dgbench.ok(*quickly, f"images={tree}", "minutes=0.001")
    assert [each["name"] for each in answer(dgbench)["candidates"]] == ["weak CNN"]
    (final,) = (each for each in dgbench.records() if not each["targets"])
    assert final["sources"] == ["a", "b", "c"]
    assert load("model").temperature != load(final["run_id"]).temperature
    assert 0.01 <= load("model").temperature <= 100


@pytest.fixture
def on_half(monkeypatch):
    monkeypatch.setattr("dgbench.fitting.search.Search._share_for_the_core", lambda _: 0.5)


def test_a_winner_that_trains_on_more_images_is_scored_on_as_many(dgbench, quickly, tree, on_half):
    dgbench.ok(*quickly, f"images={tree}")
    fit = answer(dgbench)
    assert (fit["compared_share"], fit["trained_share"]) == (0.5, 1)
    on_all = [each for each in dgbench.records() if each["targets"] and each["config"]["dataset"]["share"] == 1]
    assert fit["domains"] == {each["targets"][0]: each["scores"]["source_val"]["accuracy"] for each in on_all}
    assert sum(fit["counts"].values()) == fit["images"]


def test_if_that_training_fails_the_model_of_the_subset_is_shipped(dgbench, quickly, tree, on_half, monkeypatch):
    def fail_on_all(runs):
        if runs[0].settings.dataset.share == 1:
            raise UserError("The disk is full.")
        return Launch(runs)

    monkeypatch.setattr("dgbench.fitting.search.Launch", fail_on_all)
    assert "The disk is full." in dgbench.ok(*quickly, f"images={tree}").err
    assert (answer(dgbench)["trained_share"], answer(dgbench)["is_complete"]) == (0.5, False)
    assert load("model").classes == ["bars", "checks", "rows"]


def test_ctrl_c_leaves_the_best_model_yet(dgbench, quickly, tree, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("dgbench.training.probing.zero_shot_head", interrupt)
    assert dgbench(*quickly, f"images={tree}").code == 130
    assert (answer(dgbench)["chosen"], answer(dgbench)["is_complete"]) == ("weak CNN", False)
    assert load("model").classes == ["bars", "checks", "rows"]


def test_ctrl_c_replaces_no_better_model(dgbench, quickly, tree, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    dgbench.ok(*quickly, f"images={tree}")
    first = answer(dgbench)
    assert first["chosen"] != "weak CNN"
    monkeypatch.setattr("dgbench.training.probing.zero_shot_head", interrupt)
    assert dgbench(*quickly, f"images={tree}", "minutes=20", "runs_dir=others", "cache_dir=empty").code == 130
    assert answer(dgbench) == first


def test_a_changed_list_of_candidates_is_tried(dgbench, quickly, config_dir, tree):
    own = shutil.copytree(config_dir, dgbench.folder / "own")
    dgbench.ok("fit", "--config-dir", own, f"images={tree}")
    (own / "fit.yaml").write_text((own / "fit.yaml").read_text().replace("far too dear", "a new one"))
    dgbench.ok("fit", "--config-dir", own, f"images={tree}")
    assert "a new one" in answer(dgbench)["missed"]


def test_weights_that_are_absent_or_restricted_are_named_and_passed_over(dgbench, quickly, config_dir, tree):
    own = shutil.copytree(config_dir, dgbench.folder / "own")
    file = own / "backbone/tiny_clip.yaml"
    file.write_text(file.read_text().replace("clip.safetensors", "absent.safetensors"))
    assert "no such file" in dgbench.ok("fit", "--config-dir", own, f"images={tree}").err
    assert {"zero-shot", "anchored <probe>"} < answer(dgbench)["missed"].keys()
    dgbench.ok(*quickly, f"images={tree}", "unrestricted=true")
    assert "makers limit" in answer(dgbench)["missed"]["zero-shot"]


def test_without_domains_groups_make_folds_and_no_site_is_promised(dgbench, quickly, config_dir, tree):
    frame = frame_of(tree).assign(group=lambda rows: [f"patient {place // 3}" for place in rows.index])
    record = api.fit(frame, output="model", config_dir=config_dir, minutes=0.001)
    assert list(record.domains) == [f"fold {number}" for number in range(1, 6)]
    assert (record.covers_new_domains, record.estimate_error) == (False, None)
    assert "says nothing of a new site" in card(dgbench)
    held_out = [each for each in dgbench.records() if each["targets"]]
    assert sum(each["counts"]["test"] for each in held_out) == len(frame)  # none was left out for a shared group
    with pytest.raises(UserError, match=r"dataset\.columns\.domain"):
        api.fit(frame.assign(hospital="x"), output="model", config_dir=config_dir)


def test_a_rare_class_of_one_site_is_kept_named_and_balanced(dgbench, quickly, tree):
    write_tree(dgbench.folder / "more", domains=("z", "y", "x", "a"), classes=("rare",), count=4)
    shutil.move("more/a/rare", tree / "a")
    dgbench.ok(*quickly, f"images={tree}", "minutes=0.001")
    assert answer(dgbench)["metric"] == "balanced_accuracy"
    assert "rare" in load("model").classes
    assert "Only one site has the class rare" in card(dgbench)


def test_sites_of_one_class_each_cannot_be_held_out(dgbench, quickly, tree):
    for domain, kept in zip("abc", ("bars", "checks", "rows"), strict=True):
        for folder in (tree / domain).iterdir():
            if folder.name != kept:
                shutil.rmtree(folder)
    assert "cannot be held out" in dgbench.refused(*quickly, f"images={tree}")


def test_a_site_with_the_only_positives_is_not_left_out_of_the_promise(dgbench, quickly, tree):
    for folder in [*tree.glob("[bc]/checks"), *tree.glob("*/rows")]:
        shutil.rmtree(folder)
    assert "a cannot be held out" in dgbench.refused(*quickly, f"images={tree}")


def test_bad_input_gets_the_message_that_train_gives(dgbench, quickly, tree):
    def errors(*words):
        return dgbench.refused(*words).partition("Error")[2]

    (tree / "b/bars/00.bmp").write_bytes(b"")
    frame_of(tree).assign(domain="a", patient_id=1).to_csv("list.csv", index=False)
    for images in (tree, "list.csv"):
        assert errors(*quickly, f"images={images}") == errors(
            "train", "dataset=folder", f"dataset.path={images}", "recipe=demo"
        )
    assert not (dgbench.folder / "model").exists()
    assert "Did you mean minutes?" in dgbench.refused(*quickly, f"images={tree}", "minute=3")
    assert "images=FOLDER" in dgbench.refused("fit")


@pytest.mark.parametrize(("task", "kind"), [("classification", "class"), ("segmentation", "mask")])
def test_the_shipped_candidates_have_valid_keys(dgbench, task, kind):
    from dgbench.fitting.candidates import Catalogue

    candidates = Catalogue.load([], kind).candidates
    for candidate in candidates:
        api.train(dataset="folder", task=task, overrides=candidate.keys, print_config=True)
    assert dgbench.capsys.readouterr().out.count("\nrecipe:") == len(candidates)
