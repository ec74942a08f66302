"""What commit aa20b79 stored: a run with an adapted score, a merge, and a run that was stopped within an epoch."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from dgbench import load

FIXTURES = Path(__file__).parents[1] / "fixtures/release-2"
#: The upgrade step of the changelog.
AS_STORED = ["method=conststyle", "train.tie_break=earliest"]


@pytest.fixture
def stored(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / "runs")


@pytest.mark.parametrize("name", ["finished", "merged"])
def test_it_reports_loads_predicts_and_exports(dgbench, stored, tree, name):
    runs = stored(name)
    table = dgbench.ok("report", "format=csv").out
    for record in dgbench.records():
        assert f",{record['scores']['source_val']['accuracy']}," in table
    (plain,) = (file for file in runs.rglob("result.json") if "adapt" not in json.loads(file.read_text())["config"])
    then = np.load(plain.with_name("predictions.npz"))
    rows = csv.DictReader(io.StringIO(dgbench.ok("predict", f"run={plain}", f"images={tree}/c", "calibrate=false").out))
    now = {f"c/{row['image']}": float(row["confidence"]) for row in rows}
    np.testing.assert_allclose([now[image] for image in then["images"]], then["source_val_confidence"], atol=1e-4)
    assert load(plain).trust.temperature > 0
    dgbench.ok("export", f"run={plain}", "output=model.onnx")


def test_a_finished_run_is_found_and_a_stopped_one_goes_on_to_the_same_end(dgbench, small, stored):
    stored("finished")
    assert dgbench.train(*small, *AS_STORED).trained == 0
    unbroken = dgbench.records()[0]
    shutil.copytree(FIXTURES / "stopped", "stopped")
    assert "resuming" in dgbench.train(*small, *AS_STORED, "runs_dir=stopped").err
    losses = [[line["train_loss"] for line in each["history"]] for each in (unbroken, dgbench.record("stopped"))]
    assert losses[1] == pytest.approx(losses[0], rel=0.03)  # another processor rounds otherwise
