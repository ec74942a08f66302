"""A score that would not mean what its heading says is told of: before training, in the record, under the table."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image


@pytest.fixture
def quick(small):
    return [*small, "method=erm", "train.epochs=1"]


def doubts(record):
    return [each for each in record["warnings"] if "no better than" not in each]


def told(dgbench, *arguments):
    """The one warning, after checking that it reached all three places once."""
    result = dgbench.train(*arguments)
    (warning,) = doubts(dgbench.record())
    assert result.err.count(warning) == 1
    assert result.err.index(warning) < result.err.index("  epoch 1/")
    assert dgbench.ok("report").out.count(warning) == 1
    return warning


def test_a_clean_dataset_draws_none(dgbench, quick):
    dgbench.train(*quick)
    assert not doubts(dgbench.record())
    assert dgbench.record()["counts"].keys() == {"train", "val", "test"}


@pytest.mark.parametrize("duplicate", [shutil.copytree, lambda a, c: c.symlink_to(a)], ids=["copy", "link"])
def test_a_target_that_is_a_source(dgbench, quick, tree, duplicate):
    shutil.rmtree(tree / "c")
    duplicate(tree / "a", tree / "c")
    assert "30 of 30 held-out images are copies" in told(dgbench, *quick)
    assert dgbench.record()["counts"]["test_copies"] == 30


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
    assert not doubts(dgbench.record())


def test_validation_that_repeats_training(dgbench, quick, tree):
    for domain in "ab":
        (tree / domain).rename(tree / "moved")
        for split in ("train", "val"):
            shutil.copytree(tree / "moved", tree / domain / split)
        shutil.rmtree(tree / "moved")
    assert "60 of 60 validation images are copies" in told(dgbench, *quick)
    assert dgbench.record()["counts"]["val_copies"] == 60


def test_a_patient_in_the_target_and_in_a_source(dgbench, quick, tree):
    files = sorted(tree.glob("*/*/*"))
    rows = [(file, file.parent.name, file.parts[-3], f"patient {number}") for number, file in enumerate(files)]
    frame = pd.DataFrame(rows, columns=["path", "label", "domain", "group"])
    frame.loc[[88, 89], "group"] = "patient 0"
    frame.to_csv("list.csv", index=False)
    assert "2 of 30 held-out images share their group" in told(dgbench, *quick, "dataset.path=list.csv")
    assert dgbench.record()["counts"]["test_shared_groups"] == 2


def test_a_folder_of_unlabelled_images_in_every_domain(dgbench, quick, tree):
    random = np.random.default_rng(0)
    for domain in "abc":
        (tree / domain).rename(tree / "moved")
        (tree / domain / "val" / "images").mkdir(parents=True)
        (tree / "moved").rename(tree / domain / "train")
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(tree / domain / "val/images/0.png")
    assert "No training image has the class images" in told(dgbench, *quick)


def test_a_tiny_source_that_cuts_the_epoch_short_and_its_cure(dgbench, quick, tree):
    for folder in tree.glob("b/*"):
        for file in sorted(folder.iterdir())[2:]:
            file.unlink()
    command = [*quick, "method=mixstyle", "method.mix=crossdomain"]
    warning = told(dgbench, *command)
    assert "The source b has only 3 training images" in warning
    assert "train.batch_per_domain=4" in warning
    dgbench.train(*command, "train.batch_per_domain=4", "runs_dir=cured")
    assert not doubts(dgbench.record("cured"))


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
    assert all(doubts(record) for record in dgbench.records())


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
