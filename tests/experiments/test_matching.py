"""An experiment whose cells were trained one by one, by `dgbench train`."""

import csv
import io
import json

import pytest

CELL = ["dataset=demo", "budget=smoke", "method=erm"]
REPORT = ["report", "experiment=study.yaml", "budget=smoke"]


@pytest.fixture(autouse=True)
def study(tmp_path):
    (tmp_path / "study.yaml").write_text("settings: {dataset: demo}\nruns: [{method: [erm, dsu]}]\n")


def cells(dgbench):
    rows = csv.DictReader(io.StringIO(dgbench.ok(*REPORT, "format=csv").out))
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


def test_one_cell_can_be_verified(dgbench):
    dgbench.train("-m", *CELL, "target=chalk,photo")
    result = dgbench.ok("reproduce", *REPORT[1:], "methods=[erm]", "target=chalk", "verify=true")
    assert (result.trained, "1 of 1 cells match" in result.out) == (1, True)


def mark_as_stopped(tmp_path, seed):
    for file in tmp_path.rglob("result.json"):
        record = json.loads(file.read_text())
        if record["seed"] == seed:
            file.write_text(json.dumps(record | {"status": "stopped", "scores": {}}))


def test_a_stopped_run_is_not_verified(dgbench, tmp_path):
    dgbench.train(*CELL, "target=chalk")
    mark_as_stopped(tmp_path, seed=0)
    assert "Finish them first" in dgbench.refused("reproduce", *REPORT[1:], "methods=[erm]", "verify=true")


def test_a_cell_is_verified_by_the_seeds_that_have_finished(dgbench, tmp_path):
    command = ["reproduce", *REPORT[1:], "methods=[erm]", "target=chalk", "seeds=[0,1]"]
    dgbench.ok(*command)
    mark_as_stopped(tmp_path, seed=1)
    result = dgbench.ok(*command, "verify=true")
    assert (result.trained, "1 of 1 cells match" in result.out) == (1, True)


def test_verifying_fails_if_it_compares_no_cell(dgbench):
    command = ["reproduce", *REPORT[1:], "methods=[erm]", "target=chalk"]
    dgbench.ok(*command, "seeds=[0,1]")
    result = dgbench(*command, "seeds=[0]", "verify=true")
    assert (result.code, "No cell was compared" in result.err) == (1, True)
