"""An experiment whose cells were trained one by one, by `dgbench train`."""

import csv
import io
import json
import re

import pytest

CELL = ["dataset=demo", "budget=smoke", "method=erm"]
REPORT = ["report", "experiment=study.yaml", "budget=smoke"]
REPRODUCE = ["reproduce", *REPORT[1:]]


@pytest.fixture(autouse=True)
def study(tmp_path):
    (tmp_path / "study.yaml").write_text("settings: {dataset: demo}\nruns: [{method: [erm, dsu]}]\n")


def cells(dgbench, *words):
    rows = csv.DictReader(io.StringIO(dgbench.ok(*REPORT, "format=csv", *words).out))
    return {(row["method"], row["target"]): float(row["mean"]) for row in rows if row["mean"]}


def test_only_runs_with_its_settings_fill_its_cells(dgbench):
    dgbench.train(*CELL, "target=chalk")
    accuracy = dgbench.record()["scores"]["source_val"]["accuracy"]
    for other in ("train.lr=0.001", "seed=1", "dataset.image_size=16", "adapt=bn", "sources=[chalk,sign]"):
        dgbench.train(*CELL, "target=photo", other)
    assert cells(dgbench) == {("erm", "chalk"): pytest.approx(accuracy, abs=0.01)}
    out = dgbench.ok(*REPORT).out
    assert "Runs without a readable record: 7." in out
    assert "No run yet of dsu." in out


def test_a_row_may_mix_precisions_and_says_so(dgbench):
    dgbench.train("-m", *CELL, "target=chalk,photo,print")
    dgbench.train("-m", *CELL, "target=print,sign", "precision=bf16")
    assert ("erm", "average") in cells(dgbench)
    assert "These runs are in bf16, and the others in fp32: erm on sign." in dgbench.ok(*REPORT).out


def test_the_command_under_a_mixed_table_keeps_most_of_its_runs(dgbench):
    dgbench.train(*CELL, "target=chalk")
    dgbench.train("-m", *CELL, "target=print,sign", "precision=bf16")
    out = dgbench.ok(*REPORT).out
    assert re.search(r"To train them, and have all in one precision: dgbench reproduce .*precision=bf16", out)


def test_a_recipe_that_has_no_run_is_named_though_its_method_has_one(dgbench, tmp_path):
    (tmp_path / "study.yaml").write_text("settings: {dataset: demo, method: erm}\nruns: [{recipe: [demo, lighting]}]\n")
    dgbench.train(*CELL, "target=chalk", "recipe=demo")
    assert "No run yet of recipe=lighting." in dgbench.ok(*REPORT).out


def test_a_recipe_that_the_command_replaced_is_not_awaited(dgbench, tmp_path):
    (tmp_path / "study.yaml").write_text("settings: {dataset: demo, target: chalk}\nruns: [{recipe: lighting}]\n")
    assert "No run yet" not in dgbench.ok(*REPRODUCE, "recipe=demo").out


def test_one_cell_can_be_verified(dgbench):
    dgbench.train("-m", *CELL, "target=chalk,photo")
    result = dgbench.ok(*REPRODUCE, "methods=[erm]", "target=chalk", "verify=true")
    assert (result.trained, "1 of 1 cells match" in result.out) == (1, True)


def mark_as_stopped(tmp_path, seed):
    for file in tmp_path.rglob("result.json"):
        record = json.loads(file.read_text())
        if record["seed"] == seed:
            file.write_text(json.dumps(record | {"status": "stopped", "scores": {}}))


def test_a_stopped_run_is_not_verified(dgbench, tmp_path):
    dgbench.train(*CELL, "target=chalk")
    mark_as_stopped(tmp_path, seed=0)
    assert "Finish them first" in dgbench.refused(*REPRODUCE, "methods=[erm]", "verify=true")


def test_a_cell_is_verified_by_the_seeds_that_have_finished(dgbench, tmp_path):
    command = [*REPRODUCE, "methods=[erm]", "target=chalk", "seeds=[0,1]"]
    dgbench.ok(*command)
    mark_as_stopped(tmp_path, seed=1)
    result = dgbench.ok(*command, "verify=true")
    assert (result.trained, "1 of 1 cells match" in result.out) == (1, True)


def test_verifying_fails_if_it_compares_no_cell(dgbench):
    command = [*REPRODUCE, "methods=[erm]", "target=chalk"]
    dgbench.ok(*command, "seeds=[0,1]")
    result = dgbench(*command, "seeds=[0]", "verify=true")
    assert (result.code, "No cell was compared" in result.err) == (1, True)


@pytest.mark.parametrize("table", ["{rows: method.p}", "{baseline: dsu}", "{choose: method.p}"])
def test_a_table_may_name_what_only_its_missing_runs_have(dgbench, tmp_path, table):
    (tmp_path / "study.yaml").write_text(
        f"settings: {{dataset: demo}}\nruns: [{{method: [erm, dsu]}}]\ntables: [{table}]"
    )
    dgbench.train(*CELL, "target=chalk")
    assert "No run yet of dsu." in dgbench.ok(*REPORT).out
    assert "No run has the key method.q" in dgbench.refused(*REPORT, "columns=method.q")
    dgbench.ok(*REPRODUCE, "methods=[erm]", "target=chalk")


@pytest.mark.parametrize("key", ["precision=bf16", "eval.oracle=true"])
def test_each_cell_is_verified_as_it_was_trained(dgbench, key):
    dgbench.train(*CELL, "target=chalk", key)
    assert "1 of 1 cells match" in dgbench.ok(*REPRODUCE, "methods=[erm]", "target=chalk", "verify=true").out
    dgbench.train(*CELL, "target=chalk", "method=dsu")
    result = dgbench.ok(*REPRODUCE, "target=chalk", "verify=true")
    assert (result.trained, "2 of 2 cells match" in result.out) == (2, True)


def test_a_requested_run_that_cannot_be_verified_is_named(dgbench):
    dgbench.train(*CELL, "target=chalk", "method=dsu")
    file = dgbench.file("result.json")
    file.write_text(json.dumps(dgbench.record() | {"run_id": "on other data"}))
    dgbench.train(*CELL, "target=chalk")
    result = dgbench.ok(*REPRODUCE, "target=chalk", "verify=true")
    assert (result.trained, "1 of 2 cells match" in result.out) == (1, True)
    assert re.search(r"Not verified.*dsu on demo, chalk held out", result.out)


def test_filling_one_gap_hides_no_other_cell(dgbench):
    dgbench.train(*CELL, "target=chalk", "precision=bf16")
    dgbench.ok(*REPRODUCE, "methods=[dsu]", "target=chalk")
    assert set(cells(dgbench)) == {("erm", "chalk"), ("dsu", "chalk")}
    assert dgbench.ok(*REPORT, "format=markdown").out.count("###") == 1
    assert "2 of 2 cells match" in dgbench.ok(*REPRODUCE, "target=chalk", "verify=true").out
    assert "1 of 1 cells match" in dgbench.ok(*REPRODUCE, "methods=[erm]", "target=chalk", "verify=true").out
    # The experiment's folder is a supplement, and holds that command's runs alone.
    assert set(cells(dgbench, "runs_dir=runs/experiments/study/smoke")) == {("dsu", "chalk")}


def test_runs_beyond_the_experiment_stand_beside_its_own(dgbench):
    dgbench.train(*CELL, "target=chalk")
    dgbench.ok(*REPRODUCE, "methods=[mixstyle]", "target=chalk")
    assert set(cells(dgbench)) == {("erm", "chalk"), ("mixstyle", "chalk")}
    assert dgbench.ok(*REPORT).out.count("These are the runs of: dgbench reproduce") == 1
    assert set(cells(dgbench, "method=erm")) == {("erm", "chalk")}


def test_a_smaller_budget_hides_no_cell_of_the_papers(dgbench, tmp_path):
    (tmp_path / "study.yaml").write_text("settings: {dataset: demo, train.steps: 1}\nruns: [{method: [erm, dsu]}]\n")
    dgbench.train("dataset=demo", "train.steps=1", "method=erm", "target=chalk")
    dgbench.ok(*REPRODUCE, "methods=[dsu]", "target=chalk")
    assert set(cells(dgbench, "budget=paper,smoke")) == {("erm", "chalk"), ("dsu", "chalk")}
    assert dgbench.ok("report", "experiment=study.yaml", "format=markdown").out.count("###") == 2
