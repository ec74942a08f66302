import shutil
from pathlib import Path

import pytest
from PIL import Image

from dgbench.data.manage.check import LEFT, LINE, PITCH
from tests.support.trees import contents, write_tree


@pytest.fixture
def root(tmp_path):
    return write_tree(tmp_path / "data" / "toy", domains=("a", "b"))


def words(text):
    return " ".join(text.split())


def test_a_whole_dataset_has_no_findings_and_is_not_touched(dgbench, toy, root):
    before = contents(root.parent)
    result = dgbench.ok("data", "check", *toy())
    assert "a 27 3 30 30" in words(result.out)
    assert "bars 10 10" in words(result.out)
    assert result.out.count(": none") == 5
    assert Path("cache/sheets/toy.png").is_file()
    assert contents(root.parent) == before


def test_counts_are_compared_with_the_official_ones(dgbench, toy, root):
    (root / "b/rows/00.bmp").unlink()
    counts = {"a": {"train": 5, "all": 30}, "b": {"all": 30}}  # `train` is of a split that this copy lacks
    result = dgbench.ok("data", "check", *toy(classes=4, counts=counts))
    assert "counts: 2 classes: 3, officially 4 images in b: 29, officially 30" in words(result.out)


def test_unreadable_files_are_named_and_fail_the_check(dgbench, toy, root):
    (root / "a/bars/[red].png").write_bytes(b"")
    (root / "b/rows/03.bmp").write_bytes(b"")
    result = dgbench("data", "check", *toy())
    assert result.code == 1
    assert "a/bars/[red].png (it is empty; fetch it again)" in result.out
    assert "b/rows/03.bmp" in result.out
    assert "Images in several domains: none" in result.out


def test_duplicates_are_found_by_their_pixels(dgbench, toy, root):
    Image.open(root / "a/bars/00.bmp").save(root / "b/rows/copy.png")
    write_tree(root.parent / "split", domains=("train", "val"))
    shutil.copy(root.parent / "split/val/bars/01.bmp", root.parent / "split/val/bars/same side.bmp")
    shutil.copy(root.parent / "split/train/rows/02.bmp", root.parent / "split/val/rows/leak.bmp")
    assert "domains: 1 a/bars/00.bmp = b/rows/copy.png (in different classes)" in words(
        dgbench.ok("data", "check", *toy()).out
    )
    shutil.rmtree(root / "a")
    (root.parent / "split").rename(root / "a")
    result = dgbench.ok("data", "check", *toy(), "dataset.domains=[a]")
    assert "train and val: 1 a/train/rows/02.bmp = a/val/rows/leak.bmp" in words(result.out)


def test_the_sheet_shows_each_class_in_its_place(dgbench, toy, root):
    shutil.rmtree(root / "a/bars")
    for file in (root / "b/rows").iterdir():
        Image.new("RGB", (9, 20), "red").save(file)
    dgbench.ok("data", "check", *toy(), "output=my sheets/é.png")
    with Image.open("my sheets/é.png") as sheet:
        assert sheet.getpixel((LEFT + 2 * PITCH + 9, 2 * LINE + PITCH + 9)) == (255, 0, 0)
        assert sheet.getpixel((LEFT + 9, 2 * LINE + 9)) == sheet.getpixel((0, 0))


@pytest.mark.parametrize(("output", "message"), [("data/toy/a/x.png", "read as data"), ("x.txt", "PNG")])
def test_the_sheet_is_not_written_just_anywhere(dgbench, toy, root, output, message):
    assert message in dgbench.refused("data", "check", *toy(), f"output={output}")
    assert not Path(output).exists()
