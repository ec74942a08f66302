"""What a run has seen is not scored, and is told of: before training, in the record, under the table."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.support.settings import run_for
from tests.support.trees import write_tree


@pytest.fixture
def quick(small):
    return [*small, "method=erm", "train.epochs=1"]


def cautions(record):
    return [each for each in record["warnings"] if "no better than" not in each]


def told(dgbench, *arguments):
    """The one warning, after checking that it reached all three places once."""
    result = dgbench.train(*arguments)
    (warning,) = cautions(dgbench.record())
    assert result.err.count(warning) == 1
    assert result.err.index(warning) < result.err.index("  epoch 1/")
    assert dgbench.ok("report").out.count(warning) == 1
    return warning


def test_a_clean_dataset_draws_none(dgbench, quick):
    dgbench.train(*quick)
    assert not cautions(dgbench.record())
    assert dgbench.record()["counts"].keys() == {"train", "val", "test"}


@pytest.mark.parametrize("duplicate", [shutil.copytree, lambda a, c: c.symlink_to(a)], ids=["copy", "link"])
def test_a_target_that_is_a_source(dgbench, quick, tree, duplicate):
    shutil.rmtree(tree / "c")
    duplicate(tree / "a", tree / "c")
    assert "No held-out image of c is unseen. They are copies" in dgbench.refused("train", *quick)


def leak(tree, count=3):
    for file in sorted(tree.glob("a/*/*"))[:count]:
        shutil.copy(file, tree / "c" / file.parent.name / f"again-{file.name}")


@pytest.mark.parametrize("how", ["eval.oracle=true", "adapt=bn"])
def test_copies_change_no_score_and_no_weight(dgbench, quick, tree, how):
    dgbench.train(*quick, how, "runs_dir=clean")
    leak(tree)
    assert "3 of 33 held-out images are copies" in dgbench.train(*quick, how).err
    record, clean = dgbench.record(), dgbench.record("clean")
    assert (record["scores"], dgbench.weights()) == (clean["scores"], dgbench.weights("clean"))
    assert record["counts"] == clean["counts"] | {"test_copies": 3, "test_left_out": 3}
    assert not any("again" in name for name in np.load(dgbench.file("predictions.npz"))["images"])


def test_a_probe_leaves_them_out_too(dgbench, pretrained, tree):
    leak(tree)
    dgbench.train(*pretrained, "recipe=probe", "method=erm", "train.epochs=1")
    assert dgbench.record()["scores"]["last"]["parts"]["c"]["count"] == 30


def test_a_benchmark_keeps_its_split_and_is_planned_without_decoding(dgbench, quick, tree):
    leak(tree)
    benchmark = [*quick, "dataset.name=vlcs"]
    assert run_for(*benchmark).new_record()
    assert not (dgbench.folder / "cache/images").exists()
    assert "They stay in the score" in told(dgbench, *benchmark)
    assert dgbench.record()["counts"] == {"train": 54, "val": 6, "test": 33, "test_copies": 3}


def test_an_older_score_with_leaks_is_neither_served_nor_pooled(dgbench, quick, tree):
    leak(tree)
    dgbench.train(*quick, "dataset.name=vlcs")  # which is scored as every dataset once was
    old = dgbench.file("result.json")
    old.write_text(json.dumps(json.loads(old.read_text()) | {"dataset": "folder", "format": 1}))
    (dgbench.folder / "runs/vlcs").rename(dgbench.folder / "runs/folder")
    assert not dgbench.train(*quick).trained
    assert sorted(record["counts"]["test"] for record in dgbench.records()) == [30, 33]
    report = dgbench.ok("report").out
    assert "erm code.leaks=scored was scored on images that it had seen" in report
    assert "2 records" not in report


def test_one_image_saved_again_under_another_name_class_and_format(dgbench, quick, tree):
    source, (other_class, *_) = sorted(tree.glob("b/*/*"))[-1], sorted(tree.glob("c/*"))
    Image.open(source).save(other_class / "again.bmp")
    warning = told(dgbench, *quick)
    assert "1 of 31 held-out" in warning
    assert f"c/{other_class.name}/again.bmp and {source.relative_to(tree)}" in warning


def test_blank_images_are_no_copies(dgbench, quick, tree):
    for folder in tree.glob("*/*"):
        Image.new("RGB", (32, 32), (250, 240, 245)).save(folder / "empty.png")
    dgbench.train(*quick)
    assert not cautions(dgbench.record())


def test_validation_that_repeats_training(dgbench, quick, tree):
    for domain in "ab":
        (tree / domain).rename(tree / "moved")
        for split in ("train", "val"):
            shutil.copytree(tree / "moved", tree / domain / split)
        shutil.rmtree(tree / "moved")
    assert "All 60 validation images are copies" in dgbench.refused("train", *quick)

    other = write_tree(tree.parent / "other", domains=("x", "y", "z", "a"), count=2)
    shutil.copytree(other / "a/bars", tree / "a/val/bars/more")
    assert "60 of 62 validation images are copies" in told(dgbench, *quick)
    counts = dgbench.record()["counts"]
    assert (counts["train"], counts["val"], counts["val_left_out"]) == (60, 2, 60)
    assert run_for(*quick, "dataset.name=vlcs").id != dgbench.record()["run_id"]


def test_a_patient_in_the_target_and_in_a_source(dgbench, quick, tree):
    files = sorted(tree.glob("*/*/*"))
    rows = [(file, file.parent.name, file.parts[-3], f"patient {number}") for number, file in enumerate(files)]
    frame = pd.DataFrame(rows, columns=["path", "label", "domain", "group"])
    frame.loc[[88, 89], "group"] = "patient 0"
    frame.to_csv("list.csv", index=False)
    assert "2 of 30 held-out images share their group" in told(dgbench, *quick, "dataset.path=list.csv")
    counts = dgbench.record()["counts"]
    assert (counts["test"], counts["test_shared_groups"]) == (28, 2)
    frame.assign(group=frame.index % 30).to_csv("list.csv", index=False)
    assert "dataset.columns.group=none" in dgbench.refused("train", *quick, "dataset.path=list.csv")


def test_domainbeds_splits_keep_groups_whole(dgbench, quick, tree):
    files = sorted(tree.glob("*/*/*"))
    rows = [(file, file.parent.name, file.parts[-3], f"{file.parts[-3]}{file.stem}") for file in files]
    pd.DataFrame(rows, columns=["path", "label", "domain", "group"]).to_csv("list.csv", index=False)
    trials = set()
    for seed in range(3):
        run = run_for(*quick, "dataset.path=list.csv", "dataset.protocol=domainbed", f"seed={seed}")
        for domain in run.data.domains.values():
            assert (len(domain.train), len(domain.val)) == (24, 6)
            assert set(domain.groups[domain.train]).isdisjoint(domain.groups[domain.val])
        trials.add(tuple(domain.val))
    assert len(trials) > 1


def test_domainbeds_oracle_chooses_by_no_copy(dgbench, quick, tree):
    leak(tree, 30)
    dgbench.train(*quick, "dataset.protocol=domainbed")
    counts = dgbench.record()["counts"]
    assert counts["out_left_out"] + counts["test_left_out"] == 30


def test_a_folder_of_unlabelled_images_in_every_domain(dgbench, quick, tree):
    random = np.random.default_rng(0)
    for domain in "abc":
        (tree / domain).rename(tree / "moved")
        (tree / domain / "val" / "images").mkdir(parents=True)
        (tree / "moved").rename(tree / domain / "train")
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(tree / domain / "val/images/0.png")
    assert "No validation image is of a class" in dgbench.refused("train", *quick)


def test_a_sweep_says_it_once_and_names_the_held_out_domains_concerned(dgbench, quick, tree):
    source = sorted(tree.glob("a/*/*"))[0]
    shutil.copy(source, tree / "c" / source.parent.name / "again.png")
    result = dgbench.train("-m", *quick, "target=b,c", "seed=0,1")
    assert result.err.count("are copies") == 1
    (note,) = [line for line in result.out.splitlines() if "are copies" in line]
    assert note.strip().startswith("c: 1 of 31")


@pytest.mark.slow
def test_workers_do_not_repeat_it(dgbench, quick, tree):
    shutil.copy(sorted(tree.glob("a/*/*"))[0], sorted(tree.glob("c/*"))[0] / "again.png")
    output = dgbench.finish(dgbench.start("train", "-m", *quick, "seed=0,1", "hydra/launcher=joblib")).out
    assert output.count("Warning: 1 of 31") == 1
    assert all(cautions(record) for record in dgbench.records())


def test_the_log_and_the_table_show_the_metric_that_selected_the_epoch(dgbench, quick, tree):
    for file in sorted(sorted(tree.glob("c/*"))[0].iterdir())[1:]:
        file.unlink()
    result = dgbench.train(*quick, "eval.metric=balanced_accuracy", "train.lr=1e-9")
    score = dgbench.record()["scores"]["source_val"]
    balanced, plain = f"{score['metrics']['balanced_accuracy']:.1f}", f"{score['accuracy']:.1f}"
    assert f"held out balanced_accuracy {balanced}%" in result.err
    assert "val balanced_accuracy " in result.err
    for table in (result.out, dgbench.ok("report").out):
        assert f" {balanced} " in table
        assert f" {plain} " not in table
    assert f" {plain} " in dgbench.ok("report", "metric=accuracy").out
