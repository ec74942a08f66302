import errno
import os
import re
import signal
import time
import uuid
from unittest.mock import Mock

import joblib
import pytest
from dgbench.runs.inventory import run_states

from dgbench import api
from dgbench.common.errors import UserError
from dgbench.training.job import Job
from tests.support.commands import wait_until
from tests.support.held import Gate
from tests.support.settings import run_for
from tests.support.slurm import Slurm

JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
WITHOUT_FLOCK = """
import errno, fcntl

def flock(*_):
    raise OSError(errno.ENOLCK, "No locks available")

fcntl.flock = flock
"""


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()


@pytest.fixture
def slurm(monkeypatch):
    slurm = Slurm(f"test-{uuid.uuid4().hex}", monkeypatch)
    yield slurm
    slurm.cancel()


@pytest.fixture
def launcher(request):
    if request.param == "slurm":
        return request.getfixturevalue("slurm").arguments
    return {"basic": [], "joblib": JOBLIB}[request.param]


@pytest.fixture
def sweep(small, gate):
    return ["train", "-m", *small, *gate.arguments, "method.alpha=0,1", "method.clusters=1,2"]


def statuses(dgbench, clusters):
    return [each["status"] for each in dgbench.records() if each["config"]["method"]["clusters"] == clusters]


def errors(dgbench):
    return [each["error"] for each in dgbench.records() if each["error"]]


def outcomes(records):
    """Scores are left out, since their last digits depend on the number of threads."""
    return [(each["run_id"], each["score_id"], each["status"], each["config"]) for each in records]


def training_log(dgbench, result):
    return result.out + "".join(path.read_text() for path in sorted(dgbench.folder.rglob("*_log.err")))


def wait_for_other_processes(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def at_half_way(dgbench, gate, process):
    """Waits until one job is done and the other is held, and gives the held one's process id."""
    held = gate.held_process(process)
    wait_until(lambda: statuses(dgbench, 1) == ["done", "done"], process)
    return held


@pytest.mark.parametrize("launcher", ["basic", "joblib", "slurm"], indirect=True)
@pytest.mark.slow
def test_a_sweep_killed_half_way_finishes_with_the_same_run_ids(dgbench, sweep, gate, launcher, request):
    process = dgbench.start(*sweep, *launcher)
    at_half_way(dgbench, gate, process)
    os.killpg(process.pid, signal.SIGKILL)
    expected = {"done", "killed"}
    if "slurm" in request.node.callspec.id:
        request.getfixturevalue("slurm").cancel("--signal=KILL")  # which gives notice first
        expected = {"done", "stopped"}
    wait_for_other_processes(lambda: {run.status for run in run_states(dgbench.folder / "runs")} == expected)
    before = training_log(dgbench, dgbench.finish(process))
    assert "epoch 1/" in before

    gate.open()
    repeat = dgbench.finish(dgbench.start(*sweep, *launcher))
    assert repeat.code == 0, repeat.err
    assert training_log(dgbench, repeat).count("resuming after epoch 1") == 1
    assert len(re.findall(r"^ held alpha=", repeat.out, re.MULTILINE)) == 4
    assert repeat.out.count("already done") == 1
    # Two trainings for four records. Slurm's logs hold both commands' lines.
    assert (training_log(dgbench, repeat) + ("" if "Slurm" in repeat.out else before)).count("  epoch 1/") == 2

    dgbench.ok(*sweep, "runs_dir=unbroken")
    assert outcomes(dgbench.records()) == outcomes(dgbench.records("unbroken"))


@pytest.mark.parametrize(
    ("launcher", "number", "cause"),
    [
        ("joblib", signal.SIGSEGV, "Segmentation fault"),
        pytest.param("slurm", signal.SIGKILL, "killed (SIGKILL)", marks=pytest.mark.slow),
    ],
    indirect=["launcher"],
)
def test_a_job_that_dies_is_recorded_as_failed_and_spares_the_others(dgbench, sweep, gate, launcher, number, cause):
    process = dgbench.start(*sweep, *launcher)
    os.kill(gate.held_process(process), number)
    result = dgbench.finish(process)
    assert result.code == 1, result.err
    assert (statuses(dgbench, 1), statuses(dgbench, 2)) == (["done"] * 2, ["failed"] * 2)
    assert all(cause in error for error in errors(dgbench))
    assert "2 of 4 runs failed" in result.out
    assert "alpha=1.0 clusters=1" in result.out
    assert "Traceback" not in result.out
    assert training_log(dgbench, result).count("Error: held method.alpha=0 method.clusters=2 on folder") == 1
    if number == signal.SIGSEGV:
        assert "in begin_epoch" in next(dgbench.folder.rglob("traceback.txt")).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "slurm"], indirect=True)
def test_sigterm_stops_the_jobs_too(dgbench, sweep, gate, launcher):
    process = dgbench.start(*sweep, *launcher)
    gate.held_process(process)
    process.terminate()
    result = dgbench.finish(process)
    assert result.code == 143, result.err
    assert "Traceback" not in result.err
    wait_for_other_processes(lambda: not any(run.folder.in_use() for run in run_states(dgbench.folder / "runs")))
    assert statuses(dgbench, 2) == ["failed" if launcher == JOBLIB else "running"]  # Slurm's SIGKILL comes later
    assert all("stopped by a signal" in error for error in errors(dgbench))
    assert "stopped" in {run.status for run in run_states(dgbench.folder / "runs")}


@pytest.mark.slow
def test_more_jobs_than_an_array_holds_go_as_several(dgbench, small, slurm):
    result = dgbench.finish(dgbench.start("train", "-m", *small, "method=erm", "seed=0,1,2", *slurm.arguments))
    assert result.code == 0, result.err
    assert len(set(re.findall(r"Submitted as Slurm job (\d+)\.", result.out))) == 2
    assert sorted((each["seed"], each["status"]) for each in dgbench.records()) == [
        (0, "done"),
        (1, "done"),
        (2, "done"),
    ]


@pytest.mark.slow
def test_joblibs_jobs_end_with_a_killed_command(dgbench, sweep, gate):
    process = dgbench.start(*sweep, *JOBLIB)
    gate.held_process(process)
    process.kill()
    wait_for_other_processes(lambda: not any(run.folder.in_use() for run in run_states(dgbench.folder / "runs")))
    assert "done" not in statuses(dgbench, 2)


@pytest.mark.slow
def test_a_file_system_without_flock_breaks_no_parallel_sweep(dgbench, sweep, gate, monkeypatch):
    (dgbench.folder / "sitecustomize.py").write_text(WITHOUT_FLOCK)  # for every process of the sweep
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    process = dgbench.start(*sweep, *JOBLIB)
    at_half_way(dgbench, gate, process)
    assert list(dgbench.folder.rglob(".lock.lease"))
    assert {run.status for run in run_states(dgbench.folder / "runs")} == {"done", "running"}
    gate.open()
    result = dgbench.finish(process)
    assert result.code == 0, result.err
    assert [each["status"] for each in dgbench.records()] == ["done"] * 4
    assert not list(dgbench.folder.rglob("*.lease"))


@pytest.mark.slow
def test_a_job_that_times_out_is_requeued_and_resumes(dgbench, small, gate, slurm):
    # Within ten minutes of the limit, submitit takes Slurm's warning for a timeout, and not for a pre-emption.
    limit = "hydra.launcher.timeout_min=10"
    process = dgbench.start("train", "-m", *small, *gate.arguments, "method.clusters=2", *slurm.arguments, limit)
    gate.held_process(process)
    slurm.cancel("--signal=USR2")
    wait_until(lambda: not any(run.folder.in_use() for run in run_states(dgbench.folder / "runs")), process)
    gate.open()
    result = dgbench.finish(process)
    assert result.code == 0, result.err
    log = training_log(dgbench, result)
    assert "this job is timed-out" in log
    assert "Bypassing sacct" not in result.out
    assert (log.count("  epoch 1/"), log.count("resuming after epoch 1")) == (1, 1)


@pytest.mark.slow
def test_the_command_outlasts_a_job_that_slurm_cancels(dgbench, sweep, gate, slurm):
    process = dgbench.start(*sweep, *slurm.arguments)
    at_half_way(dgbench, gate, process)
    slurm.cancel()
    result = dgbench.finish(process)
    assert result.code == 1, result.err
    assert (statuses(dgbench, 1), statuses(dgbench, 2)) == (["done"] * 2, ["failed"] * 2)
    assert all("Slurm ended its job early" in error for error in errors(dgbench))
    assert {run.status for run in run_states(dgbench.folder / "runs")} == {"done", "stopped"}


@pytest.mark.slow
def test_joblib_divides_the_cores_among_the_jobs(dgbench, small, monkeypatch):
    for key in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        monkeypatch.delenv(key, raising=False)
    api.train(*small, "method=erm", "train.epochs=1", "seed=0,1", *JOBLIB)
    threads = [record["provenance"]["hardware"]["threads"] for record in dgbench.records()]
    assert len(threads) == 2
    assert sum(threads) <= max(joblib.cpu_count(), 2)


def test_a_job_whose_data_changed_in_the_queue_is_not_trained(dgbench, small, tree, tmp_path):
    run = run_for(*small)
    Job.of([run], command_started=0).save(tmp_path / "job.json")
    assert [each.settings for each in Job.load(tmp_path / "job.json").runs()] == [run.settings]
    next((tree / "a").rglob("*.*")).unlink()
    with pytest.raises(UserError, match="changed while it waited"):
        Job.load(tmp_path / "job.json").runs()


def test_what_slurm_refuses_is_one_message(dgbench, small, slurm):
    assert "partition" in dgbench.refused("train", "-m", *small, *slurm.arguments, "hydra.launcher.partition=absent")


def test_slurm_is_refused_where_there_is_none(dgbench, small, monkeypatch):
    monkeypatch.setenv("PATH", str(dgbench.folder))
    assert "not on PATH" in dgbench.refused("train", "-m", *small, "hydra/launcher=submitit_slurm")


def test_a_launcher_is_not_ignored_without_a_sweep(dgbench, small):
    assert "Add -m" in dgbench.refused("train", *small, *JOBLIB)


def test_a_launcher_can_be_set_in_a_file(dgbench, small, tmp_path):
    (tmp_path / "machine").mkdir()
    (tmp_path / "machine/mine.yaml").write_text(
        "# @package _global_\ndefaults: [override /hydra/launcher: joblib]\nhydra: {launcher: {n_jobs: 0}}"
    )
    assert "n_jobs=0" in dgbench.refused("train", "-m", *small, "--config-dir", tmp_path, "+machine=mine")
