import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import Resize

from dgbench.common.errors import UserError
from dgbench.data import cache
from dgbench.data.copies import digests
from dgbench.data.images import ImageFiles
from dgbench.data.loaded import LoadedDataset
from tests.support.settings import settings_for


@pytest.fixture
def images(tree):
    return ImageFiles(tree, sorted(path.relative_to(tree).as_posix() for path in tree.rglob("*.bmp")))


@pytest.fixture
def load(tmp_path):
    return lambda images: cache.decoded(
        images, images.content_hash(tmp_path / "cache"), (12, 10), tmp_path / "cache", "a"
    )


@pytest.fixture
def opened(monkeypatch):
    indices, original = [], ImageFiles.open
    monkeypatch.setattr(ImageFiles, "open", lambda self, index: (indices.append(index), original(self, index))[1])
    return indices


def expected(images):
    return np.stack([Resize((12, 10))(Image.open(images.path(index))) for index in range(len(images))])


def test_concurrent_starts_decode_each_image_once_as_torchvision_would(images, load, opened):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(load, [images] * 4))
    assert sorted(opened) == list(range(len(images)))
    for result in results:
        np.testing.assert_array_equal(result.pixels, expected(images))


def test_an_edit_is_noticed_even_with_the_same_size_and_time(images, load):
    load(images)
    stat = os.stat(images.path(3))  # noqa: PTH116
    Image.new("RGB", (16, 16), "red").save(images.path(3))
    os.utime(images.path(3), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    np.testing.assert_array_equal(load(images).pixels, expected(images))


def test_a_copy_elsewhere_shares_the_cache(images, load, opened, tmp_path):
    load(images)
    load(ImageFiles(shutil.copytree(images.root, tmp_path / "copy"), images.files))
    assert len(opened) == len(images)


def test_a_damaged_entry_is_rebuilt(images, load, tmp_path):
    load(images)
    os.truncate(next(tmp_path.rglob("*.u8")), 1000)
    np.testing.assert_array_equal(load(images).pixels, expected(images))


def zero(file, start, count):
    with file.open("r+b") as opened:
        opened.seek(start)
        opened.write(bytes(count))


def test_a_zeroed_block_is_mended_whether_the_entry_is_whole_or_half_built(images, load, tmp_path):
    load(images)
    (entry,) = tmp_path.rglob("*.u8")
    for name in (entry, entry.with_suffix(".partial")):
        zero(entry, 4096, 512)
        entry.rename(name)
        np.testing.assert_array_equal(load(images).pixels, expected(images))


@pytest.mark.parametrize(("kind", "read"), [("digests", digests), ("aspects", LoadedDataset.aspects)])
def test_a_zeroed_block_anywhere_in_the_numbers_kept_for_images_is_mended(dgbench, small, tmp_path, kind, read):
    def numbers():
        return read(LoadedDataset(settings.dataset, tmp_path, settings.cache_dir), "a")

    settings = settings_for(*small)
    clean = numbers()
    (file,) = (settings.cache_dir / kind).iterdir()
    for start in range(0, file.stat().st_size - 16, 16):
        whole = file.read_bytes()
        zero(file, start, 16)
        np.testing.assert_array_equal(numbers(), clean)
        file.write_bytes(whole)


def test_an_interrupted_build_resumes_and_remembers_unreadable_images(images, load, opened, monkeypatch):
    pixels = expected(images)
    os.truncate(images.path(5), 100)
    pixels[5] = 0
    monkeypatch.setattr(cache, "_MAX_CHUNK", 16)
    original = ImageFiles.open

    def interrupt(self, index):
        if index == 48:
            raise KeyboardInterrupt
        return original(self, index)

    with monkeypatch.context() as patch:
        patch.setattr(ImageFiles, "open", interrupt)
        with pytest.raises(KeyboardInterrupt):
            load(images)
    opened.clear()
    result = load(images)
    assert (sorted(opened)[:2], list(result.unreadable)) == ([5, 48], [5])
    np.testing.assert_array_equal(result.pixels, pixels)


def test_a_passing_fault_of_the_disk_is_not_remembered(images, load, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", Mock(side_effect=OSError(errno.EIO, "Input/output error")))
        with pytest.raises(OSError, match="Input/output"):
            load(images)
    np.testing.assert_array_equal(load(images).pixels, expected(images))


def test_a_cache_larger_than_the_free_disk_is_refused_before_decoding(images, load, opened, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match="set cache_dir to another disk"):
        load(images)
    assert not opened


@pytest.mark.parametrize("content", [b"", bytes(20), b"{}"])
def test_damaged_notes_are_made_again(images, load, tmp_path, content):
    load(images)
    next((tmp_path / "cache/images").glob("*.json")).write_bytes(content)
    np.testing.assert_array_equal(load(images).pixels, expected(images))


def test_images_that_were_away_for_a_moment_are_read_again(images, tmp_path):
    arguments = (images, images.content_hash(tmp_path / "cache"), (12, 10), tmp_path / "cache", "a")
    away = images.root.rename(tmp_path / "away")
    assert len(cache.decoded(*arguments).unreadable) == len(images)
    away.rename(images.root)
    np.testing.assert_array_equal(cache.decoded(*arguments).pixels, expected(images))


def test_no_hash_is_remembered_of_files_that_were_away(images, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("dgbench.data.images.hash_file", Mock(side_effect=OSError(errno.ENOENT, "gone")))
        with pytest.raises(UserError, match="changed while"):
            images.content_hash(tmp_path / "cache")
    assert images.content_hash(tmp_path / "cache") == images.content_hash(tmp_path / "other")


def test_entries_keep_no_file_open(images, load):
    load(images)
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    entries = [load(images) for _ in range(20)]
    assert len(os.listdir("/dev/fd")) < before + len(entries) / 2  # noqa: PTH208
