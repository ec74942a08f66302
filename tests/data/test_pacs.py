import pytest

from tests.support.commands import wait_until
from tests.support.settings import dataset_for
from tests.support.trees import CLASSES, contents, write_tree

pytestmark = pytest.mark.usefixtures("dgbench")

DOMAINS = ("art_painting", "cartoon", "photo", "sketch")


def read_pacs(*overrides):
    return dataset_for("dataset=pacs", *overrides)


def samples(domain, split):
    return [(domain.images.name(index), domain.classes[domain.labels[index]]) for index in getattr(domain, split)]


@pytest.fixture
def pacs(tmp_path):
    """A small PACS in Dassl's layout, whose labels start at 1."""
    root = tmp_path / "data/pacs"
    write_tree(root / "images", DOMAINS, count=4)
    (root / "splits").mkdir()
    for domain in DOMAINS:
        for split, indices in {"train": (0, 1, 3), "crossval": (2,), "test": range(4)}.items():
            lines = [f"{domain}/{name}/{i:02}.bmp {label}\n" for label, name in enumerate(CLASSES, 1) for i in indices]
            (root / f"splits/{domain}_{split}_kfold.txt").write_text("".join(lines))
    return root


def test_real_pacs_has_the_official_splits(real_data):
    data = read_pacs(f"data_root={real_data('pacs').parent}")
    assert {name: [len(split) for split in domain.splits] for name, domain in data.domains.items()} == {
        "art_painting": [1840, 208, 2048],
        "cartoon": [2107, 237, 2344],
        "photo": [1499, 171, 1670],
        "sketch": [3530, 398, 3928],
    }
    assert data.official_split
    assert data.domains["photo"].classes == ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")


def test_real_pacs_in_domainbeds_layout_has_the_same_samples(real_data, tmp_path, caplog):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/PACS").symlink_to(real_data("pacs") / "images")
    dassl, domainbed = read_pacs(f"dataset.path={real_data('pacs')}"), read_pacs()
    for name in DOMAINS:
        assert samples(dassl.domains[name], "test") == samples(domainbed.domains[name], "test")
    assert not domainbed.official_split
    assert "unofficial" in caplog.text


@pytest.mark.slow
def test_real_pacs_trains_from_pretrained_weights(dgbench, real_data):
    dgbench.train("dataset=pacs", f"dataset.path={real_data('pacs')}", "budget=smoke", "target=sketch")
    record = dgbench.record()
    assert (record["status"], record["provenance"]["split"]) == ("done", "official")
    assert record["provenance"]["initial_weights_hash"]


@pytest.mark.slow
def test_the_papers_budget_starts_and_says_how_long_it_will_take(dgbench, real_data):
    process = dgbench.start("train", "dataset=pacs", f"dataset.path={real_data('pacs')}", "device=cpu")
    lines = []
    wait_until(lambda: lines.append(process.stdout.readline()) or "budget=laptop" in lines[-1], process)
    assert "224×224, 200 epochs, batch 32" in "".join(lines)
    assert " h for this run" in lines[-2]


def test_the_lists_decide_the_split_and_the_folders_the_label(dgbench, pacs):
    assert samples(read_pacs().domains["photo"], "val") == [(f"photo/{name}/02.bmp", name) for name in CLASSES]
    before = contents(pacs.parent)
    dgbench.train("dataset=pacs", "recipe=demo", "budget=smoke", "target=photo")
    assert dgbench.record()["counts"] == {"train": 27, "val": 9, "test": 12}
    assert contents(pacs.parent) == before


@pytest.mark.parametrize(
    "where", ["data_root=.", "data_root=data/pacs", "dataset.path=data", "dataset.path=data/pacs/images"]
)
def test_a_root_one_level_off_is_found(pacs, where):
    assert read_pacs(where).fingerprint("sketch") == read_pacs().fingerprint("sketch")


def test_a_label_that_contradicts_its_folder_is_refused(dgbench, pacs):
    path = pacs / "splits/photo_train_kfold.txt"
    path.write_text(path.read_text().replace("checks/01.bmp 2", "checks/01.bmp 3"))
    assert "photo_train_kfold.txt, line 5" in dgbench.refused("train", "dataset=pacs", "recipe=demo")


def test_an_incomplete_set_of_lists_is_refused(dgbench, pacs):
    (pacs / "splits/photo_crossval_kfold.txt").unlink()
    assert "lacks photo_crossval_kfold.txt" in dgbench.refused("train", "dataset=pacs", "recipe=demo")


def test_a_listed_image_that_is_absent_is_named(dgbench, pacs):
    (pacs / "images/sketch/rows/03.bmp").unlink()
    assert "sketch/rows/03.bmp (No such file" in dgbench.refused("train", "dataset=pacs", "recipe=demo")


def test_a_missing_domain_is_refused_with_the_expected_tree(dgbench, pacs):
    (pacs / "images/cartoon").rename(pacs / "images/elsewhere")
    message = dgbench.refused("train", "-m", "dataset=pacs", "recipe=demo", "seed=0,1")
    assert "lacks the domain cartoon" in message
    assert "pacs/{art_painting,cartoon,photo,sketch}/<class>/<image>" in message
    assert list(read_pacs("dataset.domains=[art_painting,photo,sketch]").domains) == ["art_painting", "photo", "sketch"]


def test_a_missing_dataset_says_where_it_was_looked_for(dgbench, tmp_path):
    assert f"not found under data_root={tmp_path / 'data'}" in dgbench.refused("train", "dataset=pacs", "recipe=demo")
