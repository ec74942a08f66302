import shutil

import numpy as np
import pytest

from dgbench.data.batches import batches_by_class
from dgbench.data.splits import GALLERY, QUERY
from tests.support.people import DUKE, MARKET, few_files, write_people
from tests.support.settings import dataset_for, run_for

TRAIN = ["train", "dataset=reid", "backbone=tiny_cnn", "budget=smoke", "method=erm"]


@pytest.fixture
def people(dgbench, tmp_path):
    return write_people(tmp_path / "data", few_files())


def test_junk_is_dropped_and_distractors_stay(people):
    market = dataset_for("dataset=reid").domains["market1501"]
    roles = {market.images.name(index): market.roles[index] for index in market.test}
    assert roles["bounding_box_test/0000_c1s1_000001_00.jpg"] == GALLERY
    assert sorted(roles.values()) == [QUERY] * 12 + [GALLERY] * 37


def test_validation_people_are_held_out_whole_and_are_no_classes(people):
    run = run_for("dataset=reid", "backbone=tiny_cnn", "target=dukemtmc")
    market = run.data.domains["market1501"]
    train, val = ({market.classes[label] for label in market.labels[each]} for each in (market.train, market.val))
    assert (len(train), len(val), train & val) == (10, 2, set())
    assert run.classes == sorted(train)


@pytest.mark.parametrize(
    ("market", "duke"), [("market1501", "dukemtmc/DukeMTMC-reID"), ("reid/Market-1501-v15.09.15", "reid/DukeMTMC-reID")]
)
def test_other_trees_give_the_same_run(people, tmp_path, market, duke):
    shutil.copytree(people / MARKET, tmp_path / "other" / market)
    shutil.copytree(people / DUKE, tmp_path / "other" / duke)
    (tmp_path / "other" / market / "query" / "Thumbs.db").write_bytes(b"0")
    shutil.copytree(people / MARKET / "query", tmp_path / "other" / market / "gt_bbox")
    runs = [
        run_for(*TRAIN[1:], "target=dukemtmc", where) for where in ("seed=0", "data_root=other", "dataset.path=other")
    ]
    assert len({(run.id, run.score_id) for run in runs}) == 1


def test_archives_are_imported_one_after_the_other(dgbench, people, tmp_path):
    for folder in (people / MARKET, people / DUKE):
        archive = shutil.make_archive(tmp_path / folder.name, "zip", folder.parent, folder.name)
        dgbench.ok("data", "import", archive, "dataset=reid", "data_root=new")
    assert list(dataset_for("dataset=reid", "data_root=new").domains) == ["market1501", "dukemtmc"]


def test_check_counts_images_by_camera(dgbench, people):
    assert "camera 3" in dgbench.ok("data", "check", "reid").out


def test_duke_is_offered_no_download_and_the_reason_is_given(dgbench, people):
    shutil.rmtree(people / "dukemtmc-reid")
    assert "withdrawn" in dgbench.refused(*TRAIN)
    result = dgbench("data", "download", "reid")
    assert (result.code, "withdrawn" in result.out) == (2, True)


@pytest.mark.parametrize(
    ("removed", "cause"),
    [
        ("bounding_box_test/*_c[23]*", "test images of market1501, no query has a match from another camera"),
        ("bounding_box_train/*_c[23]*", "two of whom have a match from another camera"),
        ("query/*", "no images in query/"),
    ],
)
def test_what_cannot_be_scored_is_diagnosed_before_training(dgbench, people, removed, cause):
    for path in (people / MARKET).glob(removed):
        path.unlink()
    assert cause in dgbench.refused(*TRAIN)


def test_a_file_that_names_no_person_is_named(dgbench, people):
    shutil.copy(next((people / MARKET / "query").iterdir()), people / MARKET / "query" / "holiday.jpg")
    assert "holiday.jpg is not named" in dgbench.refused(*TRAIN)


def test_a_metric_of_the_other_task_is_refused(dgbench, people):
    assert "Choose from: accuracy, mAP" in dgbench.refused(*TRAIN, "eval.metric=auroc")
    assert "does not apply to the task classification" in dgbench.refused("train", "eval.metric=mAP")


def test_batches_hold_each_person_once_with_other_cameras_than_the_anchors():
    labels, cameras = np.repeat(np.arange(9), 8), np.tile([1, 1, 1, 1, 2, 2, 3, 3], 9)
    cameras[labels == 0] = 1
    groups = np.concatenate(batches_by_class(labels, cameras, 12, 4, np.random.default_rng(0))).reshape(-1, 4)
    assert sorted(labels[groups].tolist()) == [[person] * 4 for person in range(9)]
    for anchor, *others in groups:
        assert len({anchor, *others}) == 4
        assert labels[anchor] == 0 or cameras[anchor] not in cameras[others]
