"""Label tables as people publish them are read right, or refused with the key that then reads them."""

import json
import shlex
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from dgbench import api
from dgbench.common.errors import UserError
from dgbench.data.readers import tables as text_table
from dgbench.data.readers.manifest import listed_images
from tests.support.manifests import columns_for, domains_of, labels_of, touch, write_csv
from tests.support.settings import dataset_for


@pytest.fixture
def table(tmp_path):
    def write(labels, without=(), **more):
        columns = columns_for(tmp_path, labels, **more)
        return write_csv(tmp_path / "m.csv", {title: cells for title, cells in columns.items() if title not in without})

    return write


def advice(path, key):
    """The domains, read with the first setting of `key` that the refusal offers."""
    with pytest.raises(UserError) as refusal:
        domains_of(path)
    offered = str(refusal.value)[str(refusal.value).index(f"'{key}=") :]
    setting = shlex.split(offered[: offered.index("'", 1) + 1])[0]
    return dataset_for("dataset=folder", f"dataset.path={path}", setting).domains


@pytest.mark.parametrize("folder", ["", "train_images/", "scans/part_1/"])
def test_ids_find_their_files(tmp_path, folder):
    files = [f"{folder}{name}" for name in ("1.2.3.jpg", "007.PNG", "x.png")]
    touch(tmp_path, files)
    columns = {"image_id": ["1.2.3", "007", "x.png"], "label": "xyz", "domain": "aaa"}
    assert domains_of(write_csv(tmp_path / "m.csv", columns))["a"].images.files == files
    assert listed_images(write_csv(tmp_path / "ids.csv", {"id": columns["image_id"]})) == files


@pytest.mark.parametrize("others", ["masks/{}.png", "images/{}.tif"])
def test_an_id_of_two_files_names_the_key(dgbench, tmp_path, others):
    touch(tmp_path, [pattern.format(name) for name in "12" for pattern in ("images/{}.png", others)])
    path = write_csv(tmp_path / "m.csv", {"id": "12", "label": "xy", "domain": "aa"})
    assert advice(path, "dataset.files")["a"].images.files == ["images/1.png", "images/2.png"]


@pytest.mark.parametrize(
    ("words", "options"),
    [
        (("0", "1", "2"), {}),
        (("0.0", "1.0", "2.0"), {}),
        (("Train set", "eval", "TEST"), {}),
        (("trn", "development", "hold-out"), {}),
        (("1", "0", "2"), {"splits": {"train": ["1"], "val": ["0"], "test": ["2"]}}),
        (("train", "id_val", "test"), {"splits": {"val": ["id_val"]}}),
    ],
)
def test_splits_by_other_names(table, words, options):
    train, val, test = words
    domain = domains_of(table("xxxxxx", split=[train] * 4 + [val, test]), **options)["a"]
    assert [each.tolist() for each in domain.splits] == [[0, 1, 2, 3], [4], [5]]


@pytest.mark.parametrize("words", ["012012", "000011", ["train"] * 5 + ["eval"], "ABCABC"])
def test_ambiguous_splits_are_mapped_or_switched_off(dgbench, table, words):
    path = table("xxxxxx", split=words)
    with pytest.raises(UserError, match=r"dataset\.splits\.val.* dataset\.columns\.split=none"):
        domains_of(path)
    given = ["dataset=folder", f"dataset.path={path}"]
    assert not dataset_for(*given, "dataset.columns.split=none").official_split
    rest = ",".join(set(words) - {words[0]})
    domain = dataset_for(*given, f"dataset.splits.train={words[0]}", f"dataset.splits.val=[{rest}]").domains["a"]
    assert domain.train.tolist() == [place for place, word in enumerate(words) if word == words[0]]


@pytest.mark.parametrize(("no", "yes"), [("0", "1"), ("0.0", "1.0"), ("FALSE", "TRUE"), ("", "1"), ("NA", "1.00e+00")])
def test_one_column_for_each_class(table, no, yes):
    labels = ["MEL", "NV", "BCC", "NV"]
    more = {name: [yes if label == name else no for label in labels] for name in ("MEL", "NV", "BCC", "UNK")}
    assert labels_of(table(labels, ["label"], **more)) == (labels, [])


def test_columns_of_0_and_1_beside_a_possible_label_name_the_key(dgbench, table):
    path = table("xxyy", ["label"], male="0101", female="1010", diagnosis="xxyy")
    assert advice(path, "dataset.columns.label")["a"].classes == ("female", "male")
    assert labels_of(path, columns={"label": "diagnosis"})[0] == list("xxyy")


@pytest.mark.parametrize(
    ("second", "cause"), [("11", "line 2: .* several labels, A, B"), ("00", "line 3: .* no label")]
)
def test_a_row_needs_exactly_one_1(table, second, cause):
    with pytest.raises(UserError, match=cause):
        domains_of(table("xy", ["label"], A="10", B=second))


@pytest.mark.parametrize("mark", ["NA", "N/A", "#N/A", "nan", "NULL", "\\N"])
def test_rows_marked_as_missing_are_left_out_and_counted(table, mark):
    path = table(["benign", mark, "malignant"])
    labels, (warning,) = labels_of(path)
    assert (labels, "2 of the rows" in warning) == (["benign", "malignant"], True)
    assert labels_of(path, missing=[]) == (["benign", mark, "malignant"], [])


@pytest.mark.parametrize(
    "labels", [("EU", "NA", "AS"), ("0", "-1", "1"), ("x", "?", "y"), ("x", "None", "y"), ("x", "", "y")]
)
def test_a_doubtful_mark_names_the_key(dgbench, table, labels):
    assert advice(table(labels), "dataset.missing")["a"].classes == tuple(sorted(labels[::2]))


@pytest.mark.parametrize("labels", [("-1", "1"), ("-", "+"), ("none", "mild", "severe"), ("Na", "K", "Cl")])
def test_a_class_may_look_like_a_mark(table, labels):
    assert labels_of(table(labels)) == (list(labels), [])


def test_rows_of_units_and_totals_are_no_images(table):
    path = table("xy", ["label"], x="10", y="01", age=(39, 39))
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header, ",-,-,-,years", *rows, "Total,,2,2,156"]))
    assert labels_of(path) == (["x", "y"], [])


def test_a_groups_number_may_be_written_in_any_way(table):
    assert len(set(domains_of(table("xxxx", group=["1200", "1200.0", "1,200", "1 200"]))["a"].groups)) == 1


def test_groups_that_are_named_on_their_first_row_alone_are_refused(tmp_path):
    columns = columns_for(tmp_path, "xy") | {"group": ["p1", "", "p2", ""]}
    with pytest.raises(UserError, match=r"line 3: .*as above.* dataset\.columns\.group=none"):
        domains_of(write_csv(tmp_path / "m.csv", columns))


def test_a_missing_group_is_no_group(table):
    assert domains_of(table("xxx", group=["NA", "p", "-1"]))["a"].groups.astype(bool).tolist() == [False, True, False]


def test_a_class_label_gives_its_names(tmp_path):
    features = {"label": {"names": ["rust", "healthy"], "_type": "ClassLabel"}}
    cells = pa.table(columns_for(tmp_path, [0, -1, 1, None]))
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    parquet.write_table(cells.replace_schema_metadata(metadata), tmp_path / "m.parquet")
    labels, (warning,) = labels_of(tmp_path / "m.parquet")
    assert (labels, "no label" in warning) == (["rust", "healthy"], True)


def test_merged_cells_hold_for_each_of_their_rows(tmp_path):
    book, columns = openpyxl.Workbook(), columns_for(tmp_path, "xxy")
    for row in [["My images"], list(columns), *zip(*columns.values(), strict=True)]:
        book.active.append(row)
    for cells in ("A1:C1", "B3:B4", "C3:C5", "C6:C8"):
        book.active.merge_cells(cells)
    book.create_sheet("notes")["XFD50000"] = "a stray cell"
    book.save(tmp_path / "m.xlsx")
    assert [labels_of(tmp_path / "m.xlsx", domain)[0] for domain in "ab"] == [list("xxy")] * 2


@pytest.mark.parametrize(
    "labels",
    [
        ["Mass|Edema", "Nodule"],
        ["Mass", "Nodule", "Mass; Edema"],
        ["cat", "dog", "cat, dog"],
        ["cat", "dog", "cat dog"],
        ["cat", "dog", "cat+dog"],
        ["0", "5", "0 5"],
        ["['cat']", "['cat', 'dog']"],
        [f"{20 + 0.37 * number:.2f}" for number in range(20)] * 5,
        [f"{number},5 kg" for number in range(20)],
        [str(3 * number + 18) for number in range(20)],
    ],
)
def test_several_labels_and_measurements_become_classes_only_on_request(table, labels):
    with pytest.raises(UserError, match=r"(several labels|measurements).* dataset\.labels_are_classes=true"):
        domains_of(table(labels))
    assert labels_of(table(labels), labels_are_classes=True)[0] == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["dog", "hot dog", "T-shirt/top"],
        ["stage 1, early", "stage 1, late", "stage 2, early"],
        ["3+3", "3+4", "4+3"],
        ["(0, 10]", "(10, 20]"],
        ["0", "0.5", "1", "2"] * 2,
        [str(number) for number in range(40)] * 2,
    ],
)
def test_ordinary_classes_are_not_mistaken_for_those(table, labels):
    assert labels_of(table(labels)) == (labels, [])


def test_ages_are_measurements_however_many_images_share_one(table):
    with pytest.raises(UserError, match="measurements"):
        domains_of(table("x" * 100, ["label"], age=[*range(20)] * 5), columns={"label": "age"})


def write_metadata(file, columns):
    if file.suffix == ".csv":
        write_csv(file, columns)
    else:
        pd.DataFrame(columns).to_json(file, orient="records", lines=True)


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl"])
def test_a_folder_with_metadata(tmp_path, name):
    columns = columns_for(tmp_path / "wrapper", [0, 1, 0])
    columns["file_name"], columns["site"] = columns.pop("path"), columns.pop("domain")
    write_metadata(tmp_path / "wrapper" / name, columns)
    assert labels_of(tmp_path, columns={"domain": "site"}) == (list("010"), [])
    with pytest.raises(UserError, match=r"dataset\.columns\.domain=TITLE"):
        domains_of(tmp_path)
    assert len(domains_of(tmp_path, columns={"domain": "none"})["wrapper"].labels) == 6


def test_the_folders_of_metadata_files_give_domains_and_splits(tmp_path):
    for folder in ("a/train", "a/validation", "b/train", "b/validation"):
        touch(tmp_path / folder, ["1.png", "2.png"])
        write_metadata(tmp_path / folder / "metadata.csv", {"file_name": ["1.png", "2.png"], "label": "xy"})
    domain = domains_of(tmp_path)["b"]
    assert [domain.images.name(index) for index in domain.val] == ["b/validation/1.png", "b/validation/2.png"]


def test_a_tree_takes_its_groups_from_metadata_and_nothing_from_captions(tmp_path):
    files = [f"{d}/{split}/{label}/{n}.png" for d in "ab" for split in ("train", "val") for label in "xy" for n in "12"]
    plain = domains_of(touch(tmp_path, files))["a"]
    write_csv(tmp_path / "metadata.csv", {"file_name": files[:1], "text": ["a caption"]})
    assert domains_of(tmp_path)["a"].split_hash() == plain.split_hash()
    write_csv(tmp_path / "metadata.csv", {"file_name": files, "patient_id": [file[:-6] for file in files]})
    with pytest.raises(UserError, match=r"dataset\.columns\.group=patient_id"):
        domains_of(tmp_path)
    grouped = domains_of(tmp_path, columns={"group": "patient_id"})["a"]
    assert (grouped.images, grouped.val.tolist(), len(set(grouped.groups))) == (plain.images, plain.val.tolist(), 4)


@pytest.mark.parametrize("title", ["patient_id", "Subject", "StudyInstanceUID", "lesion-id", "MRN"])
def test_a_column_like_a_group_must_be_settled(table, title):
    path = table("xy", **{title: "pp"})
    with pytest.raises(UserError, match=rf"dataset\.columns\.group={title}.* dataset\.columns\.group=none"):
        domains_of(path)
    assert domains_of(path, columns={"group": "none"})["a"].groups is None
    assert len(set(domains_of(path, columns={"group": title})["a"].groups)) == 1


def test_a_dataframe_keeps_its_rows_and_its_missing_values(dgbench, small, tree):
    files = sorted(tree.rglob("*.bmp"))
    frame = pd.DataFrame({"path": file, "label": f"{file.parent.name}\r", "domain": file.parts[-3]} for file in files)
    frame.loc[frame["label"] == "rows\r", "label"] = None
    (run,) = api.train(*small[2:], "method=erm", "train.epochs=1", dataset=frame)
    assert (run.record["classes"], run.record["counts"]["test"]) == (["bars", "checks"], 20)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet", "jsonl"])
@pytest.mark.parametrize(("limit", "most", "cause"), [("MAX_ROWS", 5, "5 rows"), ("MAX_CELLS", 17, "17 cells")])
def test_a_table_past_a_limit_is_refused(tmp_path, monkeypatch, kind, limit, most, cause):
    frame, path = pd.DataFrame(columns_for(tmp_path, "xyz")), tmp_path / f"m.{kind}"
    if kind == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{kind.replace('xlsx', 'excel')}")(path, index=False)
    monkeypatch.setattr(text_table, limit, most + 1)
    domains_of(path)
    monkeypatch.setattr(text_table, limit, most)
    with pytest.raises(UserError, match=f"over the limit of {cause}"):
        domains_of(path)


def test_a_file_past_the_limit_of_bytes_is_not_read(tmp_path):
    with (tmp_path / "m.csv").open("wb") as file:
        file.truncate(10**9)
    with zipfile.ZipFile(tmp_path / "m.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "")
        archive.filelist[0].file_size = 10**9
    for name in ("m.csv", "m.xlsx"):
        with pytest.raises(UserError, match="over the limit of 500 MB"):
            domains_of(tmp_path / name)
