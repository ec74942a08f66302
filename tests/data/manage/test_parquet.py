"""Copies of datasets in Parquet, built in the schemas that their pages on Hugging Face state."""

import hashlib
import io
import json
import shlex
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from tests.support.settings import dataset_for
from tests.support.trees import write_tree


def write_shard(path, rows, **class_names):
    """Columns that are given names hold their numbers, as a `ClassLabel` does."""
    rows = [row | {title: names.index(row[title]) for title, names in class_names.items()} for row in rows]
    features = {title: {"names": names, "_type": "ClassLabel"} for title, names in class_names.items()}
    table = pa.Table.from_pylist(rows, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(table, path)
    return path


def rows_of(files):
    return [
        {"image": {"bytes": file.read_bytes(), "path": file.name}, "domain": file.parts[-3], "label": file.parts[-2]}
        for file in files
    ]


def write_copy(path, files):
    return write_shard(path, rows_of(files), label=sorted({file.parent.name for file in files}, reverse=True))


def images_in(root):
    return {file.relative_to(root): file.read_bytes() for file in root.rglob("*.bmp")}


def read(name, root, cache, *overrides):
    return dataset_for(f"dataset={name}", f"data_root={root}", f"cache_dir={cache}", *overrides)


@pytest.fixture
def two_domains(tmp_path):
    return write_tree(tmp_path / "original", domains=("a", "b"))


@pytest.fixture
def shard(two_domains, tmp_path):
    return write_copy(tmp_path / "copy/data/train-00000-of-00001.parquet", sorted(two_domains.rglob("*.bmp")))


@pytest.mark.slow
def test_real_pacs_comes_back_whole_and_takes_its_official_lists(dgbench, real_data, tmp_path):
    pacs = real_data("pacs")
    write_copy(tmp_path / "train-00000-of-00001.parquet", sorted((pacs / "images").glob("*/*/*")))
    result = dgbench.ok("data", "import", "train-00000-of-00001.parquet", "dataset=pacs", "data_root=mine")
    assert "9,990 images in 4 domains, with validation images chosen by dgbench" in result.out
    assert "do not hold the official split" in result.out + result.err
    shutil.copytree(pacs / "splits", tmp_path / "mine/pacs/splits")
    copy, original = (read("pacs", root, tmp_path / "cache") for root in (tmp_path / "mine", pacs.parent))
    assert [copy.fingerprint(name) for name in copy.domains] == [original.fingerprint(name) for name in copy.domains]
    assert copy.cautions == []


def test_a_folder_of_shards_gives_the_same_files_and_is_counted(dgbench, toy, shard, two_domains, tmp_path):
    assert "toy is found: 60 images" in dgbench.ok("data", "import", "copy", *toy()).out
    assert images_in(tmp_path / "data/toy/images") == images_in(two_domains)
    assert "nothing was imported" in dgbench.refused("data", "import", "copy", *toy())


def test_a_short_copy_is_said_to_be(dgbench, toy, two_domains, tmp_path):
    write_copy(tmp_path / "a.parquet", sorted(two_domains.rglob("*.bmp"))[1:])
    assert "images in a: 29, officially 30" in dgbench.ok("data", "import", "a.parquet", *toy()).out


OWN = ["dataset=folder", "dataset.path=mine"]


def own_rows(labels, **columns):
    """Twelve for each of two domains. Labels and further columns go round."""
    columns = {"label": labels, **columns}
    rows = []
    for number in range(24):
        Image.new("RGB", (8, 8), (number, 0, 0)).save(content := io.BytesIO(), "png")
        cells = {title: values[number % len(values)] for title, values in columns.items()}
        rows.append({"image": {"bytes": content.getvalue(), "path": "same.png"}, "domain": "ab"[number // 12], **cells})
    return rows


def own_domain(tmp_path, *overrides):
    return read("folder", tmp_path, tmp_path / "cache", f"dataset.path={tmp_path}/mine", *overrides).domains["a"]


def test_splits_and_groups_are_kept(dgbench, tmp_path):
    rows = own_rows("xy", split=["train"] * 8 + ["val", "val", "test", "test"], group=[n // 2 for n in range(24)])
    write_shard(tmp_path / "train-00000.parquet", rows)
    assert "folder is found: 24 images" in dgbench.ok("data", "import", "train-00000.parquet", *OWN).out
    domain = own_domain(tmp_path)
    assert [len(domain.train), len(domain.val), len(domain.test)] == [8, 2, 2]
    assert len(set(domain.groups)) == 6


def test_a_column_like_a_group_is_asked_about_as_in_any_manifest(dgbench, tmp_path):
    write_shard(tmp_path / "a.parquet", own_rows("xy", patient_id=[n // 2 for n in range(24)]))
    assert "dataset.columns.group=patient_id" in dgbench.ok("data", "import", "a.parquet", *OWN).out
    assert len(set(own_domain(tmp_path, "dataset.columns.group=patient_id").groups)) == 6


def test_a_file_of_an_unknown_split_is_not_mixed_into_the_others(dgbench, toy, tmp_path):
    for place, name in enumerate(["train", "test", "extra"]):
        write_shard(tmp_path / f"copy/{name}-00000-of-00001.parquet", own_rows("xy")[place::3])
    assert "the split extra" in dgbench.refused("data", "import", "copy", *toy())
    assert "dataset.splits.val=extra" in dgbench.ok("data", "import", "copy", *OWN).out
    domain = own_domain(tmp_path, "dataset.splits.val=extra")
    assert [len(domain.train), len(domain.val), len(domain.test)] == [4, 4, 4]


@pytest.mark.parametrize(
    "labels", [["1/2", "1:2", "1_2 "], ["..", "../up", ".hidden"], ["x" * 300, "x" * 301], ["+", "=", "train"]]
)
def test_labels_stay_as_they_are_whatever_a_folder_may_be_called(dgbench, tmp_path, labels):
    write_shard(tmp_path / "a.parquet", own_rows(labels))
    dgbench.ok("data", "import", "a.parquet", *OWN)
    domain = own_domain(tmp_path)
    assert sorted(domain.classes) == sorted(label.strip() for label in labels)
    assert len(domain.labels) == 12
    assert len(list(tmp_path.glob("mine/images/?/*/*.png"))) == 24


@pytest.mark.parametrize("unlabelled", [-1, None])
def test_class_labels_give_their_names_and_no_label_is_no_class(dgbench, tmp_path, unlabelled):
    features = {"label": {"names": ["unknown", "NA"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(pa.Table.from_pylist(own_rows([0, 1, unlabelled]), metadata=metadata), tmp_path / "a.parquet")
    dgbench.ok("data", "import", "a.parquet", *OWN)
    domain = own_domain(tmp_path)
    assert (sorted(domain.classes), len(domain.labels)) == (["NA", "unknown"], 8)


@pytest.mark.parametrize("metadata", ['{"info": {"features": null}}', '{"info": null}', "[]", "no JSON"])
def test_without_features_numbers_are_the_names_and_minus_one_is_asked_about(dgbench, tmp_path, metadata):
    table = pa.Table.from_pylist(own_rows([0, 1, -1]), metadata={"huggingface": metadata})
    parquet.write_table(table, tmp_path / "a.parquet")
    assert "dataset.missing" in dgbench.ok("data", "import", "a.parquet", *OWN).out
    assert list(own_domain(tmp_path, "dataset.missing=-1").classes) == ["0", "1"]


def test_lists_of_labels_do_not_become_classes(dgbench, tmp_path):
    write_shard(tmp_path / "a.parquet", own_rows([["x"], ["x", "y"], ["y"]]))
    assert "several labels" in dgbench.ok("data", "import", "a.parquet", *OWN).out


@pytest.mark.parametrize("rows", [own_rows(["1/2", "1:2"]), own_rows(["AA", "Aa"]), own_rows("xy", group=[1, 2])])
def test_a_published_layout_refuses_what_it_cannot_keep(dgbench, toy, tmp_path, stored, rows):
    write_shard(tmp_path / "a.parquet", rows)
    assert "dataset=folder" in dgbench.refused("data", "import", "a.parquet", *toy())
    assert not stored()


def test_a_published_layout_takes_its_split_from_a_column(dgbench, toy, tmp_path):
    write_shard(tmp_path / "train.parquet", own_rows("xy", split=["train"] * 4 + ["validation"] * 2))
    assert dgbench.ok("data", "import", "train.parquet", *toy())
    assert len(list(tmp_path.glob("data/toy/images/a/val/*/*.png"))) == 4


def test_a_faulty_file_is_named_and_leaves_nothing(dgbench, toy, shard, tmp_path, stored):
    (tmp_path / "short.parquet").write_bytes(shard.read_bytes()[:-100])
    write_shard(tmp_path / "list.parquet", [{"path": "a.png", "domain": "a", "label": "x"}])
    good = {"image": {"bytes": b"x", "path": None}, "domain": "a", "label": "x"}
    write_shard(tmp_path / "gap.parquet", [good, good | {"label": None}])
    for name, cause in [("short", "cut short"), ("list", "pass it as dataset.path"), ("gap", "row 2, has no label")]:
        assert cause in dgbench.refused("data", "import", f"{name}.parquet", *toy())
    assert not stored()
    assert "dgbench data import" in dgbench.refused("train", "dataset=folder", f"dataset.path={shard}")


def test_domainnet_gets_its_split_from_the_names_of_the_files(dgbench, tmp_path):
    files = sorted(write_tree(tmp_path / "original", domains=("real", "sketch")).rglob("*.bmp"))
    for split, part in [("train", files[::2]), ("test", files[1::2])]:
        rows = [
            row | {"image_path": row["image"]["path"], "image": row["image"] | {"path": None}} for row in rows_of(part)
        ]
        write_shard(tmp_path / f"copy/{split}-00000-of-00001.parquet", rows, domain=["sketch", "real"])
    dgbench.ok("data", "import", "copy", "dataset=domainnet")
    real = read("domainnet", tmp_path / "data", tmp_path / "cache", "dataset.domains=[real,sketch]").domains["real"]
    expected = {file.relative_to(tmp_path / "original").as_posix() for file in files[1:30:2]}
    assert {real.images.name(index) for index in real.test} == expected


def test_camelyon17_gets_its_hospitals_and_wildss_split(dgbench, two_domains, tmp_path):
    image = {"bytes": next(two_domains.rglob("*.bmp")).read_bytes(), "path": None}
    centers = ["train-center1", "validation-center", "test-center", "train-center2", "train-center3"]
    for x, (split, numbers) in enumerate({"train": [0, 3, 4], "validation": [0, 1], "test": [2]}.items()):
        rows = [
            {"image": image, "label": label, "center": centers[n], "patient": n, "node": 0, "x_coord": x, "y_coord": y}
            for n in numbers
            for y, label in enumerate(["non-tumor", "tumor", "tumor"])
        ]
        names = {"label": ["non-tumor", "tumor"], "center": [centers[n] for n in numbers]}
        write_shard(tmp_path / f"copy/{split}-00000.parquet", rows, **names)
    dgbench.ok("data", "import", "copy", "dataset=camelyon17")
    domains = read("camelyon17", tmp_path / "data", tmp_path / "cache", "dataset.split=wilds").domains.values()
    sizes = [(len(each.train), len(each.val), int(each.labels.sum())) for each in domains]
    assert sizes == [(3, 0, 4), (0, 3, 2), (0, 0, 2), (3, 0, 2), (3, 0, 2)]


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        names, body = [f"data/{split}-00000-of-00001.parquet" for split in self.server.splits], self.server.shard
        if self.path.startswith("/api/datasets/some/toy/tree/main"):
            body = json.dumps(
                [{"type": "file", "path": name, "size": len(body), "oid": "0"} for name in names]
            ).encode()
        elif self.path.removeprefix("/datasets/some/toy/resolve/main/") not in names:
            self.send_error(404)
            return b""
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(shard, monkeypatch, request):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.shard, url = shard.read_bytes(), f"http://127.0.0.1:{server.server_port}"
        server.splits = getattr(request, "param", ["train"])
        server.handle_error = lambda *_: None  # a client that hangs up on a 404 would put a traceback into stderr
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield url
        server.shutdown()


def test_a_copy_without_the_split_is_taken_only_on_request(dgbench, toy, hub, two_domains, tmp_path, stored):
    arguments = toy(downloads=[{"url": f"{hub}/toy.zip", "file": "toy.zip"}], hub={"repository": "some/toy"})
    said = dgbench.refused("data", "download", *arguments)
    assert "Cannot download toy.zip" in said
    assert "from=hub" in said
    assert not stored()
    assert "toy is found" in dgbench.ok("data", "download", *arguments, "from=hub").out
    assert images_in(tmp_path / "data/toy/images") == images_in(two_domains)
    assert len(stored()) == 60


@pytest.mark.parametrize("hub", [["train", "test"]], indirect=True)
def test_a_copy_with_the_split_is_taken_when_the_authors_link_fails(dgbench, toy, hub):
    arguments = toy(downloads=[{"url": f"{hub}/toy.zip", "file": "toy.zip"}], hub={"repository": "some/toy"})
    assert "Cannot download toy.zip" in dgbench.refused("data", "download", *arguments, "from=authors")
    assert "toy is found: 120 images" in dgbench.ok("data", "download", *arguments).out


def test_a_copy_that_is_gone_names_the_way_by_hand(dgbench, toy, hub):
    said = dgbench.refused("data", "download", *toy(hub={"repository": "some/other"}))
    assert "dgbench data import FOLDER dataset=toy" in said


def test_the_command_that_a_missing_dataset_prints_names_the_same_place(dgbench):
    said = dgbench.refused("train", "dataset=pacs", "backbone.weights=none", "data_root=my data")
    (line,) = [line for line in said.splitlines() if line.startswith("To download it: ")]
    assert shlex.split(line)[3:] == ["dgbench", "data", "download", "pacs", "data_root=my data"]
