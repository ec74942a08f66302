import re

import numpy as np
import pytest

from dgbench.common.errors import UserError
from dgbench.data.readers.camelyon17 import CENTERS, read
from dgbench.data.table import Request
from tests.support.camelyon17 import made_up_slides, read_slides, scaled_down, write_camelyon17
from tests.support.settings import settings_for
from tests.support.trees import contents

SMOKE = ("dataset=camelyon17", "budget=smoke")


def read_at(path, split="patients", domains=None):
    return read(Request("camelyon17", path, path, path, domains), ["camelyon17_v1.0"], split)


def summary(path):
    return [
        (domain.name, domain.images.files, domain.split_hash())
        for split in ("patients", "wilds")
        for domain in read_at(path, split).domains
    ]


def patients(domain, split):
    return {domain.images.name(index).split("_")[1] for index in split}


@pytest.fixture
def slides(real_data):
    return read_slides(real_data("file-lists") / "camelyon17_slides.csv")


@pytest.fixture
def metadata(tmp_path):
    return write_camelyon17(tmp_path / "camelyon17_v1.0", made_up_slides(), images=False) / "metadata.csv"


def test_the_real_slides_validate_on_whole_patients_with_balanced_classes(dgbench, tmp_path, slides):
    dataset = read_at(write_camelyon17(tmp_path / "whole", slides, images=False))
    counts = settings_for("dataset=camelyon17", "backbone.weights=none").dataset.about.counts
    assert {domain.name: len(domain.test) for domain in dataset.domains} == {c: counts[c]["all"] for c in CENTERS}
    assert [sorted(patients(domain, domain.val)) for domain in dataset.domains] == [
        ["015"],
        ["021", "034"],
        ["042"],
        ["064", "075"],
        ["092"],
    ]
    for domain in dataset.domains:
        assert not patients(domain, domain.val) & patients(domain, domain.train)
        assert len(domain.train) + len(domain.val) == len(domain.test)
        assert 0.08 < len(domain.val) / len(domain.test) < 0.2
        assert 0.35 < domain.labels[domain.val].mean() < 0.65
        assert 0.45 < domain.labels[domain.train].mean() < 0.55
        assert not domain.official_split


def test_the_wilds_split_trains_on_split_0_of_three_hospitals(metadata):
    dataset = read_at(metadata, "wilds")
    assert dataset.sources == ("center_0", "center_1", "center_3", "center_4")
    sizes = [[len(split) for split in domain.splits] for domain in dataset.domains]
    assert sizes == [[15, 0, 16], [0, 16, 16], [0, 0, 16], [14, 0, 16], [14, 0, 16]]
    first = dataset.domains[0]
    (left_out,) = np.setdiff1d(first.test, first.train)
    assert first.images.name(left_out) == "patches/patient_009_node_2/patch_patient_009_node_2_x_3424_y_21792.png"
    assert first.classes[first.labels[left_out]] == "tumor"
    assert all(domain.official_split for domain in dataset.domains)
    with pytest.raises(UserError, match="validates on center_1"):
        read_at(metadata, "wilds", domains=("center_0", "center_2", "center_3"))


def reordered(text):
    header, *rows = (",".join(reversed(line.split(","))) for line in text.splitlines())
    return "\n".join([header, *reversed(rows)])


SAVED = {
    "spreadsheet": lambda text: "\ufeff" + re.sub(r",0+(\d)", r",\1", text).replace(",", ";").replace("\n", "\r\n"),
    "decimals": lambda text: re.sub(r"(\d+)", r"\1.0", text),
    "grouped digits": lambda text: text.replace(",21792,", ',"21,792",').replace(",3328,", ",3.328,"),
    "reordered": reordered,
    "joined": lambda text: text * 2,
}


@pytest.mark.parametrize("form", SAVED)
def test_metadata_saved_another_way_reads_the_same(metadata, form):
    clean = summary(metadata)
    metadata.write_bytes(SAVED[form](metadata.read_text()).encode())
    assert summary(metadata) == clean


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("80,004,0,1,1,2,0,0,0", "tumor is '2', but must be a whole number from 0 to 1"),
        ("80,004,0,1,1,0,0,5,0", "center is '5', but must be a whole number from 0 to 4"),
        ("80,004,0,1.5,1,0,0,0,0", "x_coord is '1.5'"),
        ("80,004,0,33", "'80,004,0,33' has no y_coord"),
        ("80,004,0,3328,21792,0,0,0,0", "tumor is 0, but line 2 gives the same patch 1"),
        ("80,004,3,1,1,0,0,1,0", "center is 1, but line 9 gives the same patient 0"),
    ],
)
def test_a_wrong_row_is_named(metadata, row, message):
    metadata.write_text(metadata.read_text() + row)
    with pytest.raises(UserError, match=f"metadata.csv, line 82: {message}"):
        read_at(metadata)


def test_the_file_its_folder_and_the_one_above_all_lead_to_it(metadata):
    assert summary(metadata) == summary(metadata.parent) == summary(metadata.parents[1])


def test_what_is_missing_is_named(metadata):
    metadata.write_text("\n".join(metadata.read_text().splitlines()[:-16]))
    with pytest.raises(UserError, match="no patches of center_4"):
        read_at(metadata)
    assert len(read_at(metadata, domains=CENTERS[:4]).domains) == 4
    metadata.with_name("patches").rename(metadata.with_name("elsewhere"))
    with pytest.raises(UserError, match="no folder patches beside it"):
        read_at(metadata)
    metadata.unlink()
    with pytest.raises(UserError, match=r"camelyon17_v1.0/\{metadata.csv,patches/"):
        read_at(metadata.parent)


def test_an_unknown_split_is_refused(dgbench):
    assert "'patients' or 'wilds'" in dgbench.refused("train", *SMOKE, "backbone=tiny_cnn", "dataset.split=official")


def test_each_hospital_is_held_out_in_turn(dgbench, tmp_path):
    write_camelyon17(tmp_path / "data/camelyon17_v1.0", made_up_slides())
    before = contents(tmp_path / "data")
    dgbench.train(*SMOKE, "backbone=tiny_cnn", "method=erm", "train.epochs=1")
    counts = {record["targets"][0]: record["counts"] for record in dgbench.records()}
    assert counts == {name: {"train": 48, "val": 16, "test": 16} for name in CENTERS}
    assert contents(tmp_path / "data") == before


@pytest.mark.parametrize(
    ("arguments", "split"),
    [
        (["method=csu", "backbone.weights=none", "train.epochs=1", "dataset.limit=8", "target=center_2"], "unofficial"),
        (["method=conststyle", "backbone=tiny_cnn", "dataset.split=wilds"], "official"),
    ],
    ids=["patients", "wilds"],
)
def test_the_real_tree_trains(dgbench, tmp_path, slides, arguments, split):
    write_camelyon17(tmp_path / "data/camelyon17_v1.0", scaled_down(slides, 2000))
    dgbench.train(*SMOKE, *arguments)
    record = dgbench.record()
    assert (record["status"], record["targets"], record["provenance"]["split"]) == ("done", ["center_2"], split)
    assert (record["classes"], record["config"]["recipe"]) == (["normal", "tumor"], "csu_camelyon17")
