import os
import shutil

import pytest

from dgbench.data.names import name_key
from dgbench.training.assembly import Assembly
from tests.support.settings import run_for
from tests.support.trees import write_tree


@pytest.fixture
def fingerprints(dgbench, small):
    def read(*overrides):
        data = run_for(*small, *overrides).data
        return [data.fingerprint(name) for name in data.domains]

    return read


def add_clutter(tree):
    shutil.copytree(tree / "a", tree / "__MACOSX/a")
    shutil.copytree(tree / "a/bars", tree / "a/.ipynb_checkpoints")
    for name in (".DS_Store", "a/Thumbs.db", "a/bars/._00.bmp", "a/bars/desktop.ini", "notes.txt"):
        (tree / name).write_text("clutter")
    (tree / "New folder").mkdir()
    (tree / "b/untitled").mkdir()


def wrap_in_a_folder(tree):
    inner = tree.rename(tree.with_name("inner"))
    tree.mkdir()
    inner.rename(tree / "inner")


def respell(tree):
    (tree / "a/bars").rename(tree / "a/BARS")
    (tree / "b/checks").rename(tree / "b/Checks ")
    for path in list((tree / "b").rglob("*.bmp")):
        path.rename(path.with_suffix(".BMP"))


def use_links(tree):
    for name in ("a", "b/rows", "c/bars/00.bmp"):
        moved = (tree / name).rename(tree.parent / f"moved-{name.replace('/', '-')}")
        (tree / name).symlink_to(moved)
    (tree / "c/rows/loop").symlink_to(tree / "c/rows")


@pytest.mark.parametrize("untidy", [add_clutter, wrap_in_a_folder, respell, use_links])
def test_an_untidy_tree_reads_like_a_clean_one(tree, fingerprints, untidy):
    clean = fingerprints()
    untidy(tree)
    assert fingerprints() == clean


def test_a_class_missing_in_one_domain_shifts_no_label(dgbench, small, tree):
    shutil.rmtree(tree / "a/bars")
    shutil.rmtree(tree / "c/bars")
    result = dgbench.train(*small, "method=erm")
    assert "The domain a has no images of the class bars" in result.err
    assert dgbench.record()["classes"] == ["bars", "checks", "rows"]
    run = run_for(*small)
    for images in (Assembly(run).sources.train, Assembly(run).target):
        assert [run.classes[label] for label in images.labels] == [name.split("/")[1] for name in images.names()]


@pytest.mark.parametrize(("size", "domain", "count"), [(0, "a", "train"), (300, "c", "test")])
def test_a_broken_image_is_named_and_skipped_only_on_request(dgbench, small, tree, size, domain, count):
    path = tree / domain / "rows/04.bmp"
    path.write_bytes(path.read_bytes()[:size])
    assert f"{domain}/rows/04.bmp" in dgbench.refused("train", *small)
    dgbench.train(*small, "dataset.skip_unreadable=true")
    expected = {"train": 54, "val": 6, "test": 30, "skipped": 1}
    assert dgbench.record()["counts"] == expected | {count: expected[count] - 1}


@pytest.mark.parametrize(
    ("path", "hint"),
    [("null", "needs dataset.path"), ("nowhere", "<domain>/<class>/<image>"), ("images/a", "target=none")],
)
def test_a_wrong_path_is_refused(dgbench, small, path, hint):
    assert hint in dgbench.refused("train", *small, f"dataset.path={path}")


def test_split_folders_may_stand_above_the_domains_or_above_the_classes(tmp_path, fingerprints, caplog):
    inner = write_tree(tmp_path / "inner", [f"{domain}/{split}" for domain in "abc" for split in ("train", "val")])
    for folder in inner.glob("*/*"):
        shutil.copytree(folder, tmp_path / "outer" / folder.name / folder.parent.name)
    shutil.copytree(inner / "a/val/bars", inner / "a/test")  # unlabelled, as in a competition
    assert fingerprints("dataset.path=inner") == fingerprints("dataset.path=outer")
    assert "The 10 images in a/test have no labels" in caplog.text


@pytest.mark.parametrize(
    ("domains", "hint"),
    [(["train", "val"], "target=none"), (["full/a", "full/c", "thumbs/a", "thumbs/c"], "one level too deep")],
)
def test_a_tree_whose_levels_would_be_misread_is_refused(dgbench, small, tmp_path, domains, hint):
    write_tree(tmp_path / "other", domains, count=2)
    assert hint in dgbench.refused("train", *small, "dataset.path=other", "target=all")


def test_a_source_without_training_images_is_refused(dgbench, small, tree):
    write_tree(tree, ["d/test"])
    assert "The source d has no readable training images" in dgbench.refused("train", *small)


def test_odd_folder_names_train(dgbench, small, tmp_path):
    write_tree(tmp_path / "odd", ["2019_01", "1.10", "true"], classes=["train", os.fsdecode(b"caf\xe9"), "x"])
    assert "dataset.encoding" in dgbench.refused("train", *small, "dataset.path=odd", "target=true")
    dgbench.train(
        *small, "dataset.path=odd", "target=[2019_01, true]", "sources=1.10", "method=erm", "dataset.encoding=cp1252"
    )
    assert (dgbench.record()["targets"], dgbench.record()["classes"]) == (["2019_01", "true"], ["café", "train", "x"])


def test_spelling_conventions_are_one_name_but_other_differences_are_not():
    assert len({name_key(name) for name in ("Real World", "real_world", "RealWorld", "REAL-WORLD ")}) == 1
    assert name_key("caf\u00e9") == name_key("cafe\u0301")
    distinct = ("1", "-1", "12", "1-2", "1.2", "C", "C++", "A-", "A+", "猫", "犬", "_")
    assert len({name_key(name) for name in distinct}) == len(distinct)
