import os
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

from dgbench.data.readers.cifar_c import EXTRA, STANDARD, Corrupted
from dgbench.tasks.metrics import METRICS
from tests.support.cifar import write_official
from tests.support.settings import dataset_for

pytestmark = pytest.mark.usefixtures("dgbench")

GENERATED = ["dataset=cifar10c", "dataset.corruptions=generated"]
QUICK = ["backbone=tiny_cnn", "train.epochs=2", "train.batch_size=16"]


def all_metrics(logits, labels):
    return {name: metric(logits, labels) for name, metric in METRICS.items()}


def write_extracted(root, folders, suffix="png"):
    for folder, (pixels, labels) in folders.items():
        for index, (image, label) in enumerate(zip(pixels, labels, strict=True), start=1):
            (root / folder / f"{label:03}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / folder / f"{label:03}/{index:05}.{suffix}")


@pytest.mark.parametrize("classes", [10, 100])
def test_arrays_and_folders_give_the_same_samples(tmp_path, classes):
    write_extracted(tmp_path / "extracted", write_official(tmp_path / "data", classes, ["fog"]))
    chosen = [f"dataset=cifar{classes}c", "dataset.domains=fog"]
    arrays, folders = dataset_for(*chosen), dataset_for(*chosen, "data_root=extracted")
    for name in ("clean", "fog"):
        assert arrays.domains[name].split_hash() == folders.domains[name].split_hash()
        np.testing.assert_array_equal(arrays.decode([name])[0].pixels, folders.decode([name])[0].pixels)


def test_one_training_is_scored_on_everything_and_averaged_over_the_standard_15(dgbench, tmp_path):
    write_official(tmp_path / "data", 10, [*STANDARD, *EXTRA])
    for file in (file for name in EXTRA for file in tmp_path.rglob(f"{name}.npy")):  # so that they would show in a mean
        np.save(file, np.full_like(np.load(file), 255))
    result = dgbench.train("dataset=cifar10c", *QUICK)
    score = dgbench.record()["scores"]["last"]
    assert len(score["parts"]) == 19 * (1 + 5) + 5
    by_severity = np.mean([score["parts"][f"{name}/3"]["accuracy"] for name in STANDARD])
    assert score["parts"]["all/3"]["accuracy"] == pytest.approx(by_severity)
    stored = np.load(dgbench.file("predictions.npz"))
    standard = np.isin(stored["domain_names"][stored["domains"]], STANDARD)
    assert standard.sum() == 15 * 5 * 10
    logits, labels = np.log(stored["last_probabilities"]), stored["labels"]
    assert score["metrics"] == pytest.approx(all_metrics(logits[standard], labels[standard]), abs=0.1)
    error = pytest.approx(score["metrics"]["calibration_error"], abs=1e-4)
    assert all_metrics(logits[standard], labels[standard])["calibration_error"] == error
    assert all_metrics(logits, labels)["calibration_error"] != error
    assert "not comparable" not in result.out
    assert not list(tmp_path.rglob("*.u8"))  # arrays are mapped, not copied
    assert dgbench.train("dataset=cifar10c", *QUICK, "target=spatter").trained == 0


@pytest.mark.parametrize("path", ["data", "data/CIFAR-10-C", "data/cifar-10-batches-py"])
def test_the_path_may_name_either_set_or_their_parent(tmp_path, path):
    for classes in (100, 10):
        write_official(tmp_path / "data", classes, ["fog"])
    chosen = ["dataset=cifar10c", "dataset.domains=fog"]
    there = dataset_for(*chosen, "data_root=nowhere", f"dataset.path={path}")
    assert there.fingerprint("fog") == dataset_for(*chosen).fingerprint("fog")


def test_jpeg_copies_are_marked_as_not_comparable(tmp_path):
    write_extracted(tmp_path / "data", write_official(tmp_path / "elsewhere", 10, ["fog"]), suffix="jpg")
    assert any("JPEG copies" in note for note in dataset_for("dataset=cifar10c", "dataset.domains=fog").notes)


def test_the_arrays_are_read_where_jpeg_copies_lie_beside_them(tmp_path):
    write_extracted(tmp_path / "data", write_official(tmp_path / "data/cifar10c", 10, ["fog"]), suffix="jpg")
    assert not any("JPEG" in note for note in dataset_for("dataset=cifar10c", "dataset.domains=fog").notes)


def test_corruptions_are_generated_only_on_request(dgbench, tmp_path):
    write_official(tmp_path / "data", 10, [])
    said = dgbench.refused("train", "dataset=cifar10c", *QUICK)
    assert "dataset.corruptions=generated" in said
    assert "dgbench data download cifar10c" in said


def test_missing_and_damaged_files_are_named(dgbench, tmp_path):
    assert "dgbench data download cifar10c" in dgbench.refused("train", "dataset=cifar10c")
    write_official(tmp_path / "data", 10, STANDARD[1:])
    assert "lacks the domain gaussian_noise" in dgbench.refused("train", "dataset=cifar10c")
    os.truncate(tmp_path / "data/CIFAR-10-C/fog.npy", 5000)
    assert "fog.npy is absent, truncated" in dgbench.refused("train", "dataset=cifar10c", "dataset.domains=fog")


def test_cifar_10s_corruptions_never_pass_for_cifar_100s(dgbench, tmp_path):
    for classes in (10, 100):
        write_official(tmp_path / "data", classes, ["fog"])
    shutil.rmtree(tmp_path / "data/CIFAR-100-C")
    message = dgbench.refused("train", "dataset=cifar100c", "dataset.path=data", "dataset.domains=fog")
    assert "are not CIFAR-100-C's" in message


def test_named_class_folders_are_labelled_by_name(dgbench, tmp_path):
    write_extracted(tmp_path / "data", write_official(tmp_path / "elsewhere", 10, ["fog"]))
    chosen, train = ["dataset=cifar10c", "dataset.domains=fog"], tmp_path / "data/cifar10/train"
    numbered = dataset_for(*chosen).fingerprint("clean")
    for label, name in enumerate(["plane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "Ship", "truck"]):
        (train / f"{label:03}").rename(train / name)
    assert dataset_for(*chosen).fingerprint("clean") == numbered
    (train / "truck").rename(train / "lorry")
    assert "no class folder truck" in dgbench.refused("train", *chosen)


def test_code_in_a_batch_file_is_never_run(dgbench, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_official(tmp_path / "data", 10, STANDARD)
    (tmp_path / "data/cifar-10-batches-py/data_batch_2").write_bytes(pickle.dumps(Payload()))
    assert "asks to run" in dgbench.refused("train", "dataset=cifar10c")
    assert not (tmp_path / "ran").exists()


def test_generated_corruptions_repeat_exactly_and_grow_with_severity(tmp_path):
    write_official(tmp_path / "data", 10, [])
    shutil.rmtree(tmp_path / "data/CIFAR-10-C")
    first, second = (dataset_for(*GENERATED, "dataset.per_severity=2", f"cache_dir={each}") for each in "ab")
    for name in STANDARD + EXTRA:
        np.testing.assert_array_equal(first.decode([name])[0].pixels, second.decode([name])[0].pixels)
    contrast = first.decode(["contrast"])[0].pixels.std((1, 2, 3)).reshape(5, 2).mean(1)
    assert list(contrast) == sorted(contrast, reverse=True)


def test_an_image_that_no_drop_of_spatter_hits_stays_clean(tmp_path):
    write_official(tmp_path / "data", 10, [])
    shutil.rmtree(tmp_path / "data/CIFAR-10-C")
    clean = dataset_for(*GENERATED, "dataset.domains=spatter").domains["clean"].images
    rows = np.arange(300) % len(clean)
    spattered = Corrupted(clean.take(rows), "spatter", np.arange(300), np.ones(300, dtype=int))
    images = [np.array(spattered.open(index)) for index in range(300)]
    assert all(image.any() for image in images)
    untouched = sum(np.array_equal(image, clean.open(row)) for image, row in zip(images, rows, strict=True))
    assert 0 < untouched < 30


@pytest.mark.slow
def test_the_real_clean_set_trains_and_its_generated_scores_are_marked(dgbench, real_data):
    result = dgbench.train(*GENERATED, f"data_root={real_data('cifar10').parent}", "budget=smoke")
    assert "not comparable with the official" in result.out
    assert dgbench.record()["classes"][:2] == ["airplane", "automobile"]
    assert dgbench.record()["config"]["backbone"]["name"] == "wrn16_4"
