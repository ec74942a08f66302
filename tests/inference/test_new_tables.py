"""A new site's table is read as the run read its own, and its names are matched with the run's."""

import csv
import io
import os
import subprocess
import sys
import unicodedata

import pandas as pd
import pytest

from tests.support.commands import CHECKOUT
from tests.support.shapes import TASKS, quick, write_shapes
from tests.support.trees import CLASSES, write_tree


@pytest.fixture
def listed(tree):
    """Each patient has three images at each site, and those of the first five were also seen at the other sites."""
    files = sorted(tree.glob("*/*/*"))
    table = pd.DataFrame([(file, file.parent.name, file.parts[-3]) for file in files])
    table.columns = ["path", "label", "domain"]
    patients = [int(file.stem) + 10 * (file.parts[-3] == "c" and file.stem >= "05") for file in files]
    return table.assign(group=[f"{patient + 1:04}" for patient in patients])


@pytest.fixture
def run_on(trained):
    def train(table, *words):
        table.to_csv("old.csv", index=False)
        return f"run={trained('method=erm', 'dataset.path=old.csv', 'target=none', *words)['run_id']}"

    return train


def evaluating(run, table, *words):
    table.to_csv("new.csv", index=False)
    return "evaluate", run, "dataset=folder", "dataset.path=new.csv", "output=scores.csv", *words


@pytest.fixture
def scores(dgbench):
    def scored(*arguments):
        dgbench.ok(*evaluating(*arguments))
        (line,) = pd.read_csv("scores.csv", keep_default_na=False).to_dict("records")
        return line

    return scored


def test_the_runs_titles_count_wherever_the_new_table_has_them(dgbench, listed, run_on, scores, tree):
    titles = {"path": "crop", "label": "reviewed", "group": "Fallnummer"}
    own = listed.rename(columns=titles).assign(path=tree / "a/rows/00.bmp", label="rows")
    run = run_on(own[own.domain != "c"], *(f"dataset.columns.{name}={title}" for name, title in titles.items()))
    new, usual = own[own.domain == "c"], listed[listed.domain == "c"]
    expected = scores(run, usual)
    assert (expected["copies"], expected["images"], expected["accuracy"]) == (15, 15, 100)
    assert scores(run, new) == expected
    labelled = csv.DictReader(io.StringIO(dgbench.ok("predict", run, "images=new.csv").out))
    assert [row["image"].rpartition("images/")[2] for row in labelled] == [str(f.relative_to(tree)) for f in new.crop]
    assert scores(run, new, "dataset.columns.label=label")["accuracy"] == pytest.approx(100 / 3)


def test_the_runs_marks_for_missing_count_in_a_table_and_are_not_asked_of_a_folder(dgbench, listed, run_on, scores):
    marked = listed.drop(columns="group").replace({"label": {"rows": "skipped"}})
    run = run_on(marked[marked.domain != "c"], "dataset.missing=[skipped]")
    assert scores(run, marked[marked.domain == "c"])["images"] == 20
    dgbench.ok("evaluate", run, "dataset=folder", "dataset.path=images/c")


def test_a_mark_for_missing_is_not_scored_as_a_number(dgbench, scores):
    table = write_shapes(dgbench.folder, count=8)
    table.loc[::4, "area"] = 9999
    table.to_csv("list.csv", index=False)
    dgbench.train(*quick("list.csv", 1), "task=regression", "dataset.columns.label=area", "dataset.missing=[9999]")
    record = dgbench.record()
    line = scores(f"run={record['run_id']}", table[table.domain == "c"])
    assert (line["images"], line["mae"]) == (6, pytest.approx(record["scores"]["source_val"]["metrics"]["mae"]))


@pytest.mark.parametrize("path", ["shapes/metadata.csv", "shapes"])
def test_a_table_of_only_paths_and_the_runs_label_columns_is_scored(dgbench, path):
    table = write_shapes(dgbench.folder / "shapes", count=8)
    dgbench.train(*quick("shapes/list.csv", 1), *TASKS["multilabel"])
    table.loc[table.domain == "c", ["path", "square", "bar"]].to_csv("shapes/metadata.csv", index=False)
    run, one_domain = f"run={dgbench.record()['run_id']}", "dataset.columns.domain=none"
    dgbench.ok("evaluate", run, "dataset=folder", f"dataset.path={path}", one_domain, "output=scores.csv")
    (line,) = pd.read_csv("scores.csv").to_dict("records")
    assert (line["images"], "auroc/square" in line) == (8, True)


def test_a_run_on_a_table_of_masks_is_scored_on_a_folder_of_them(dgbench):
    write_shapes(dgbench.folder / "shapes", count=4).rename(columns={"mask": "drawn"}).to_csv("shapes/list.csv")
    dgbench.train(*quick("shapes/list.csv", 1), "task=segmentation", "dataset.columns.mask=drawn")
    dgbench.ok("evaluate", f"run={dgbench.record()['run_id']}", "dataset=folder", "dataset.path=shapes", "target=c")


@pytest.mark.parametrize("column", ["group", "label"])
@pytest.mark.parametrize("stripped_in_the_run", [False, True])
def test_a_number_that_lost_its_zeros_is_asked_about(dgbench, listed, run_on, scores, column, stripped_in_the_run):
    padded = listed.replace({"label": {name: f"0{place}" for place, name in enumerate(CLASSES, 1)}})
    stripped = padded.assign(**{column: padded[column].astype(int)})
    old, new = (stripped, padded) if stripped_in_the_run else (padded, stripped)
    run, is_new = run_on(old[old.domain != "c"]), listed.domain == "c"
    assert "dataset.lookalikes=join" in dgbench.refused(*evaluating(run, new[is_new]))
    joined = scores(run, new[is_new], "dataset.lookalikes=join")
    assert (joined["unseen"], joined["copies"], joined["accuracy"]) == ("unsure", 15, 100)
    if column == "group":
        assert scores(run, new[is_new], "dataset.lookalikes=apart")["copies"] == 0


def test_a_site_that_lost_its_zeros_is_not_called_unseen(listed, run_on, scores):
    table = listed.drop(columns="group").replace({"domain": {"a": "01", "b": "02", "c": "2"}})
    run, new = run_on(table[table.domain != "2"]), table[table.domain == "2"]
    assert [scores(run, new.assign(domain=name))["unseen"] for name in ("2", "3")] == ["unsure", "yes"]


def test_accents_are_predicted_as_they_are_typed_under_any_locale(dgbench, trained):
    classes = ("café", "thé")
    write_tree(dgbench.folder / "mac", classes=[unicodedata.normalize("NFD", name) for name in classes])
    run = f"run={trained('method=erm', 'dataset.path=mac')['run_id']}"
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": str(CHECKOUT)}
    command = [sys.executable, "-m", "dgbench", "predict", run, "images=mac/c"]
    written = subprocess.check_output(command, env=os.environ | locale).decode()
    assert {row["prediction"] for row in csv.DictReader(io.StringIO(written))} == set(classes)
