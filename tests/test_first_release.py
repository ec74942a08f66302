"""What users wrote against the first release, or trained with it, goes on as it was."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.support.commands import CHECKOUT
from tests.support.released import COMMIT, FIXTURES, SWEEPS, losses, train_with

RECORDED = json.loads((FIXTURES / "losses.json").read_text())


def test_every_method_has_the_same_run_id_and_losses(dgbench):
    """Other vector instructions moved a loss by up to 0.6%. The slow test below allows no difference."""
    for sweep in SWEEPS:
        dgbench.train(*sweep)
    found = {record["run_id"]: losses(record) for record in dgbench.records()}
    assert found.keys() == RECORDED.keys()
    for run_id, recorded in RECORDED.items():
        np.testing.assert_allclose(found[run_id], recorded["losses"], rtol=0.03, err_msg=recorded["method"])


@pytest.mark.slow
def test_on_one_machine_they_are_the_same_to_the_bit(tmp_path):
    archive = tmp_path / "release.tar"
    if subprocess.run(["git", "archive", COMMIT, "-o", archive], cwd=CHECKOUT).returncode:
        pytest.skip("needs the project's git history")
    shutil.unpack_archive(archive, tmp_path / "release")
    then, now = train_with(tmp_path / "release", tmp_path / "then"), train_with(CHECKOUT, tmp_path / "now")
    assert now.keys() == then.keys() == RECORDED.keys()
    for run_id, record in then.items():
        assert losses(now[run_id]) == losses(record), record["method"]
        assert now[run_id]["provenance"]["weights_hash"] == record["provenance"]["weights_hash"], record["method"]


def test_a_run_that_it_left_half_done_resumes(dgbench, small):
    shutil.copytree(FIXTURES / "half-done", dgbench.folder / "runs")
    before = dgbench.record()["history"]
    command = [*small, "train.optimizer=sgd", "train.tie_break=earliest"]
    assert "resuming after epoch 2" in dgbench.train(*command).err
    dgbench.train(*command, "runs_dir=unbroken")
    history = dgbench.record()["history"]
    assert [line["step"] for line in history] == [6, 12, 18]
    assert [line["seconds"] for line in history[:2]] == [line["seconds"] for line in before]
    np.testing.assert_allclose(losses(dgbench.record()), losses(dgbench.record("unbroken")), rtol=5e-3)
