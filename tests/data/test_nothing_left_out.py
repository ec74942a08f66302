"""No image of a tree goes missing, and no class is joined with another or split in two."""

import shutil

import pytest

from dgbench.common.errors import UserError
from dgbench.data.table import class_union
from dgbench.training.assembly import Assembly
from tests.support.manifests import columns_for, domains_of, labels_of, touch, write_csv
from tests.support.settings import dataset_for, run_for
from tests.support.trees import write_tree


def classes_of(root, folders, **options):
    touch(root, [f"{folder}/{number}.png" for number, folder in enumerate(folders.split())])
    return class_union(list(domains_of(root, **options).values()))


@pytest.mark.parametrize(
    ("folders", "classes"),
    [
        ("a/0 a/1 b/0.0 b/1.0 b/1", ["0", "1"]),
        ("a/1.1 a/1.10 b/1.1", ["1.1", "1.10"]),
        ("a/AA a/Aa a/aa b/Aa", ["AA", "Aa", "aa"]),
        ("a/A a/a b/a", ["A", "a"]),
        ("a/OK a/Real-World b/ok b/real_world", ["OK", "Real-World"]),
        ("a/train/AA a/val/aa b/train/aa", ["AA"]),
        ("a/cat a/cat\u200b b/cat", ["cat"]),
    ],
)
def test_class_folders_that_look_alike(tmp_path, folders, classes):
    assert classes_of(tmp_path, folders) == classes


@pytest.mark.parametrize("folders", ["a/Cardigan a/cardigan b/cardigan", "a/01 b/1"])
def test_where_looks_do_not_tell_the_key_does(tmp_path, folders):
    with pytest.raises(UserError, match=r"dataset\.lookalikes=join or dataset\.lookalikes=apart"):
        classes_of(tmp_path, folders)
    assert [len(classes_of(tmp_path, folders, lookalikes=choice)) for choice in ("join", "apart")] == [1, 2]


def test_siblings_that_no_source_would_tell_apart_are_refused(tmp_path):
    with pytest.raises(UserError, match="AA and Aa stand side by side in one domain only"):
        classes_of(tmp_path, "a/AA b/Aa c/AA c/Aa")


def test_labels_that_look_alike(tmp_path):
    path = write_csv(
        tmp_path / "m.csv", columns_for(tmp_path, ["Benign", "benign", "1", "1.0", "1.000e+00", "AA", "Aa"])
    )
    assert labels_of(path) == (["Benign", "Benign", "1", "1", "1", "AA", "Aa"], [])


def test_siblings_keep_their_labels_where_a_domain_lacks_one(dgbench, small, tmp_path):
    root = write_tree(tmp_path / "genes", classes=("AA", "Aa", "bb"), count=3)
    shutil.rmtree(root / "a/AA")
    shutil.rmtree(root / "c/AA")
    run = run_for(*small, "dataset.path=genes")
    assert run.classes == ["AA", "Aa", "bb"]
    for images in (Assembly(run).sources.train, Assembly(run).target):
        assert [run.classes[label] for label in images.labels] == [name.split("/")[1] for name in images.names()]

    shutil.copytree(root / "b", root / "d")  # a second domain that tells the two apart
    before = run_for(*small, "dataset.path=genes").score_id
    (root / "c/Aa").rename(root / "c/AA")
    assert run_for(*small, "dataset.path=genes").score_id != before


@pytest.mark.parametrize("place", ["d", "clinic.org", "a/more", "a/rows/more"])
def test_a_dangling_link_is_refused(tree, place):
    (tree / place).symlink_to("/not/mounted")
    with pytest.raises(UserError, match="is a link to something that is not there"):
        domains_of(tree)
    assert len(domains_of(tree, ignore=[place])) == 3
    assert len(domains_of(tree, wanted=("b", "c"))) == 2


@pytest.mark.parametrize("stray", ["unsorted/1.png", "a/1.png", "b/extra/x/1.png", "b/val/1.png"])
def test_images_outside_the_layout_are_left_out_only_on_request(dgbench, tmp_path, stray):
    root = touch(tmp_path / "own", ["a/x/0.png", "a/y/0.png", "b/train/x/0.png", "b/val/y/0.png", stray])
    with pytest.raises(UserError, match=r"dataset\.ignore") as refusal:
        domains_of(root)
    setting = str(refusal.value).rpartition(": ")[2].strip("'")
    domains = dataset_for("dataset=folder", f"dataset.path={root}", setting).domains
    assert [len(domain.labels) for domain in domains.values()] == [2, 2]


def test_a_split_folder_may_have_any_name(tmp_path):
    touch(tmp_path, [f"a/{split}/{label}/0.png" for split in ("train", "later") for label in "xy"])
    domain = domains_of(tmp_path, splits={"val": ["later"]})["a"]
    assert {domain.images.name(index).split("/")[1] for index in domain.val} == {"later"}


def test_images_of_any_format_or_none_are_listed(tmp_path):
    touch(tmp_path, ["a/x/1.avif", "a/x/3.heic", "a/y/4.CR2", "a/y/4.jpg", "a/y/README"])
    (tmp_path / "a/y/download").write_bytes(b"\xff\xd8\xff\xe0")
    names = {file[4:] for file in domains_of(tmp_path)["a"].images.files}
    assert names == {"1.avif", "3.heic", "4.jpg", "download"}


def test_one_domain_trains_when_nothing_is_held_out(dgbench, small, tree):
    dgbench.train(*small, f"dataset.path={tree / 'a'}", "target=none", "method=erm", "train.epochs=1")
    assert (dgbench.record()["sources"], dgbench.record()["counts"]["train"]) == (["a"], 27)


def test_folders_past_the_limit_of_depth_are_refused(tree):
    (tree / "a/bars" / ("d/" * 51)).mkdir(parents=True)
    with pytest.raises(UserError, match="over the limit of 50 deep"):
        domains_of(tree)
