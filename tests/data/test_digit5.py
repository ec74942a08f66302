import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from tests.support.settings import dataset_for

pytestmark = pytest.mark.usefixtures("dgbench")

FOUR = "dataset.domains=[mnist,mnist_m,svhn,usps]"
SHAPES = {"mnist": (32, 32), "mnist_m": (28, 28, 3), "svhn": (32, 32, 3), "syn": (32, 32, 3), "usps": (28, 28)}


def write_mats(folder, digits):
    """With the variable names, axes and label codes of the published files."""
    folder.mkdir(parents=True)
    one_hot = np.eye(10)
    for name, file, keys in [("mnist", "mnist_data", "_32"), ("mnist_m", "mnistm_with_label", "")]:
        content = {f"{split}{keys}": images for split, (images, _) in digits[name].items()}
        savemat(folder / f"{file}.mat", content | {f"label_{s}": one_hot[y] for s, (_, y) in digits[name].items()})
    for split, (images, labels) in digits["svhn"].items():
        content = {"X": images.transpose(1, 2, 3, 0), "y": np.where(labels == 0, 10, labels)[:, None]}
        savemat(folder / f"svhn_{split}_32x32.mat", content)
    content = {f"{split}_data": images for split, (images, _) in digits["syn"].items()}
    savemat(folder / "syn_number.mat", content | {f"{s}_label": y[:, None] for s, (_, y) in digits["syn"].items()})
    cells = np.empty((2, 2), object)
    for row, (images, labels) in enumerate(digits["usps"].values()):
        cells[row, 0], cells[row, 1] = np.minimum((images[:, None] + 0.7) / 255, 1), labels[:, None]
    savemat(folder / "usps_28x28.mat", {"dataset": cells})


def write_folders(root, digits):
    for name, splits in digits.items():
        for split, (images, labels) in splits.items():
            (root / name / f"{split}_images").mkdir(parents=True)
            for index, (image, label) in enumerate(zip(images, labels, strict=True), start=1):
                Image.fromarray(image).save(root / name / f"{split}_images" / f"{index:06}_{label}.png")


@pytest.fixture
def digit5(tmp_path):
    random = np.random.default_rng(0)
    digits = {
        name: {
            split: (random.integers(0, 256, (count, *shape), np.uint8), random.permutation(count) % 10)
            for split, count in (("train", 30), ("test", 20))
        }
        for name, shape in SHAPES.items()
    }
    write_mats(tmp_path / "data/digit5/Digit-Five", digits)
    write_folders(tmp_path / "data/digit5", digits)
    return digits


def test_both_forms_give_the_same_pixels_labels_and_subset(digit5):
    mats, folders = (
        dataset_for("dataset=digit5", "dataset.train_images=25", f"dataset.form={f}") for f in ("auto", "folders")
    )
    assert mats.domains["usps"].images.name(0).isdigit()
    assert folders.domains["usps"].images.name(0).endswith(".png")
    for name, domain in mats.domains.items():
        assert domain.split_hash() == folders.domains[name].split_hash()
        np.testing.assert_array_equal(mats.decode([name])[0].pixels, folders.decode([name])[0].pixels)
        assert [len(split) for split in domain.splits] == [25, 20, 20]
        assert [int(domain.classes[label]) for label in domain.labels[domain.test]] == list(digit5[name]["test"][1])


def test_the_released_recipe_trains(dgbench, digit5):
    arguments = ["dataset=digit5", "recipe=conststyle_digit5_released", "budget=smoke"]
    dgbench.train(*arguments, "target=[syn,usps]")
    assert dgbench.record()["counts"] == {"train": 90, "val": 60, "test": 40}


def test_validating_on_the_test_images_is_no_duplicate(dgbench, digit5):
    assert "Images in both train and val: none" in dgbench.ok("data", "check", "digit5").out


def test_a_missing_or_damaged_mat_file_is_named(dgbench, digit5, tmp_path):
    command = ["train", "dataset=digit5", "backbone.weights=none"]
    path = tmp_path / "data/digit5/Digit-Five/syn_number.mat"
    path.write_bytes(path.read_bytes()[:5000])
    assert f"Cannot read {path}" in dgbench.refused(*command)
    path.unlink()
    assert FOUR in dgbench.refused(*command)


@pytest.mark.slow
def test_four_real_domains_train_and_the_table_says_so(dgbench, real_data):
    command = ["dataset=digit5", f"dataset.path={real_data('digit5')}", "budget=smoke", "backbone.weights=none"]
    assert FOUR in dgbench.refused("train", *command)
    dgbench.train(*command, FOUR, "target=usps", "train.epochs=2")
    table = dgbench.ok("report").out
    assert "Only the domains mnist, mnist_m, svhn, usps" in table
    assert "images in mnist (train): 3,000, officially 10,000" in table
