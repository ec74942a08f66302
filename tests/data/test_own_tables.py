"""A manifest in its owner's format, titles and encoding."""

import pandas as pd
import pytest

from dgbench import api
from dgbench.common.errors import UserError, collecting
from dgbench.data.readers.own import read
from dgbench.data.table import Request
from tests.support.trees import write_tree


@pytest.fixture
def frame(tree):
    files = sorted(tree.rglob("*.bmp"))
    return pd.DataFrame(
        {"path": str(file), "label": file.parent.name, "domain": file.parent.parent.name} for file in files
    )


def reading(path, **options):
    """What trains, and the warnings."""
    warnings = []
    with collecting(warnings):
        domains = read(Request("folder", path, path.parent, path.parent), **options).domains
    return [(each.name, each.classes, each.split_hash()) for each in domains], warnings


@pytest.mark.parametrize(("name", "write"), [("a.xlsx", "to_excel"), ("a.parquet", "to_parquet"), ("a.csv", "to_csv")])
def test_every_format_gives_the_same_with_whole_numbers_and_own_titles(frame, tmp_path, name, write):
    frame["label"] = frame["label"].factorize()[0]
    frame["group"] = [number // 2 for number in range(len(frame))]
    frame.to_csv(tmp_path / "clean.csv", index=False)
    titles = {"path": "Bild", "label": "Befund", "domain": "site", "group": "patient"}
    getattr(frame.rename(columns=titles), write)(tmp_path / name)
    assert reading(tmp_path / name, columns=titles) == reading(tmp_path / "clean.csv")


def test_a_workbook_may_have_other_sheets_and_a_heading_but_one_list(frame, tree, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="images", startrow=3, startcol=1)
    assert reading(tmp_path / "a.xlsx") == reading(tree)
    with pd.ExcelWriter(tmp_path / "a.xlsx", mode="a") as book:
        frame.to_excel(book, sheet_name="more")
    with pytest.raises(UserError, match="several sheets that list images: images, more"):
        reading(tmp_path / "a.xlsx")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
@pytest.mark.parametrize(("content", "cause"), [(b"", "empty"), (b"<html>", "web page"), (b"PK\3\4", "cannot be read")])
def test_a_damaged_table_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        reading(tmp_path / name)


def test_a_missing_column_names_the_key(frame, tmp_path):
    frame.rename(columns={"domain": "site"}).to_csv(tmp_path / "a.csv")
    with pytest.raises(UserError, match=r"dataset\.columns\.domain=TITLE"):
        reading(tmp_path / "a.csv")
    with pytest.raises(UserError, match=r"dataset\.columns\.group names 'who'"):
        reading(tmp_path / "a.csv", columns={"domain": "site", "group": "who"})


def test_a_patient_column_is_refused_until_it_is_settled(dgbench, small, frame, tmp_path):
    frame = frame.rename(columns={"domain": "site"}).assign(**{"Patient ID": [n // 2 for n in range(len(frame))]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    arguments = [*small, "dataset.path=a.csv", "method=erm", "train.epochs=1", "dataset.columns.domain=site"]
    said = dgbench.refused("train", *arguments)
    assert "'dataset.columns.group=Patient ID'" in said
    assert "dataset.columns.group=none" in said
    dgbench.train(*arguments, "dataset.columns.group=none")
    dgbench.train(*arguments, "dataset.columns.group=Patient ID", "runs_dir=grouped")
    assert dgbench.record("grouped")["warnings"] == []
    frame.rename(columns={"site": "place"}).to_csv(tmp_path / "b.csv", index=False)
    run = dgbench.record("grouped")["run_id"]
    dgbench.ok("evaluate", f"run={run}", "runs_dir=grouped", "dataset.path=b.csv", "dataset.columns.domain=place")


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1251", "кошка"), ("cp1252", "bénin"), ("cp932", "猫、犬"), ("utf-16-le", "x")]
)
def test_text_that_is_not_utf8_names_the_key_which_then_reads_it(frame, tmp_path, encoding, name):
    frame.replace({"label": {"rows": name}}).to_csv(tmp_path / "a.csv", index=False, encoding=encoding)
    with pytest.raises(UserError, match=r"is not UTF-8.* dataset\.encoding"):
        reading(tmp_path / "a.csv")
    domains, warnings = reading(tmp_path / "a.csv", encoding=encoding)
    assert (name in domains[0][1], warnings) == (True, [])


@pytest.mark.parametrize(("encoding", "cause"), [("latin9x", "is no encoding"), ("ascii", "is not in")])
def test_a_wrong_encoding_is_refused(tmp_path, encoding, cause):
    (tmp_path / "a.csv").write_bytes("é".encode())
    with pytest.raises(UserError, match=cause):
        reading(tmp_path / "a.csv", encoding=encoding)


NAMES = {"bénin": 2.0, "1_0": 3.0, "007": 4.0, "true": 5.0, "stage 1, early": 6.0, "it's": 7.0}


def test_any_class_can_be_weighted_by_command_or_call(dgbench, small, tmp_path):
    arguments = [*small, f"dataset.path={write_tree(tmp_path / 'odd', classes=NAMES, count=2)}", "train.epochs=1"]
    words = """{bénin:2,1_0:3, 007: 4,true:5,"stage 1, early":6,it's:7}"""
    dgbench.train(*arguments, "method=erm", f"train.class_weights={words}")
    assert dgbench.record()["config"]["train"]["class_weights"] == NAMES
    (run,) = api.train(*arguments, "method=erm", overrides={"train.class_weights": NAMES})
    assert run.record["run_id"] == dgbench.record()["run_id"]
