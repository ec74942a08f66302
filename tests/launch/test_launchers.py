import errno
import os
import re
import signal
import subprocess
import sys
import time
import uuid
from unittest.mock import Mock

import pytest

from dgbench.runs.folder import RunFolder
from dgbench.training.job import Job
from tests.support.commands import CHECKOUT, wait_until
from tests.support.held import Gate
from tests.support.slurm import Slurm

JOBLIB = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
#: In place of a job's training. It ends once all the jobs have begun.
TELLS_WHAT_IT_GOT = """
import os, pathlib, time

name = f"gpu {os.environ['CUDA_VISIBLE_DEVICES']}, threads {os.environ['OMP_NUM_THREADS']}"
pathlib.Path(f"{os.getpid()}.job").write_text(name)
while len(list(pathlib.Path().glob("*.job"))) < JOBS:
    time.sleep(0.01)
os._exit(0)
"""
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


def listed(dgbench):
    """The statuses that `dgbench runs` shows."""
    return set(re.findall(r"\d (\w+)", dgbench.ok("runs").out.rpartition("of runs:")[2]))


def is_idle(dgbench):
    return not any(RunFolder(path).in_use() for path in dgbench.folder.glob("runs/folder/*"))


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
    wait_for_other_processes(lambda: listed(dgbench) == expected)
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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "cause"),
    [
        ("joblib", "Segmentation fault"),
        ("slurm", "Slurm ended its job early"),
    ],
    indirect=["launcher"],
)
def test_a_job_that_dies_is_recorded_as_failed_and_spares_the_others(dgbench, sweep, gate, launcher, cause):
    process = dgbench.start(*sweep, *launcher)
    os.kill(gate.held_process(process), signal.SIGSEGV)
    result = dgbench.finish(process)
    assert result.code == 1, result.err
    assert (statuses(dgbench, 1), statuses(dgbench, 2)) == (["done"] * 2, ["failed"] * 2)
    assert all(cause in error for error in errors(dgbench))
    assert "2 of 4 runs failed" in result.out
    assert "alpha=1.0 clusters=1" in result.out
    assert "Traceback" not in result.out
    assert training_log(dgbench, result).count("Error: held method.alpha=0 method.clusters=2 on folder") == 1
    traces = dgbench.folder.rglob("traceback.txt" if launcher == JOBLIB else "*_log.err")
    assert any("in begin_epoch" in path.read_text() for path in traces)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "send", "number"),
    [("joblib", os.kill, signal.SIGTERM), ("joblib", os.killpg, signal.SIGINT), ("slurm", os.kill, signal.SIGTERM)],
    indirect=["launcher"],
)
def test_sigterm_and_ctrl_c_stop_the_jobs_too(dgbench, sweep, gate, launcher, send, number):
    process = dgbench.start(*sweep, "method.clusters=2", *launcher)
    gate.held_process(process)
    send(process.pid, number)
    result = dgbench.finish(process)
    assert result.code == 128 + number, result.err
    assert "Traceback" not in result.err
    wait_for_other_processes(lambda: statuses(dgbench, 2) == ["stopped"] * 2)
    assert all("stopped by a signal" in error for error in errors(dgbench))


_TWO_SIGNALS_AT_ONCE = """
import signal
from dgbench.training.job import stop_at_signals

stop_at_signals()
both = signal.SIGINT, signal.SIGTERM
signal.pthread_sigmask(signal.SIG_BLOCK, both)
for each in both:
    signal.raise_signal(each)
try:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, both)
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_job_that_gets_ctrl_c_and_its_commands_sigterm_at_once_stops_quietly():
    done = subprocess.run([sys.executable, "-c", _TWO_SIGNALS_AT_ONCE], capture_output=True, text=True, cwd=CHECKOUT)
    assert (done.stdout, done.stderr) == ("stopped\n", "")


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
    process = dgbench.start(*sweep, "method.alpha=0", "method.clusters=2", *JOBLIB)
    gate.held_process(process)
    process.kill()
    wait_for_other_processes(lambda: is_idle(dgbench))
    assert statuses(dgbench, 2) == ["stopped"]


@pytest.mark.slow
def test_a_file_system_without_flock_breaks_no_parallel_sweep(dgbench, sweep, gate, monkeypatch):
    (dgbench.folder / "sitecustomize.py").write_text(WITHOUT_FLOCK)  # for every process of the sweep
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    process = dgbench.start(*sweep, *JOBLIB, new_interpreter=True)
    at_half_way(dgbench, gate, process)
    assert list(dgbench.folder.rglob(".lock.lease"))
    assert listed(dgbench) == {"done", "running"}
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
    wait_until(lambda: statuses(dgbench, 2) == ["stopped"], process)
    gate.open()
    result = dgbench.finish(process)
    assert result.code == 0, result.err
    log = training_log(dgbench, result)
    assert "this job is timed-out" in log
    assert "Traceback" not in log
    assert "Bypassing sacct" not in result.out
    assert (log.count("  epoch 1/"), log.count("resuming after epoch 1")) == (1, 1)


@pytest.mark.slow
def test_the_command_outlasts_a_job_that_slurm_cancels(dgbench, sweep, gate, slurm):
    process = dgbench.start(*sweep, "method.clusters=2", *slurm.arguments)
    gate.held_process(process)
    slurm.cancel()
    result = dgbench.finish(process)
    assert result.code == 1, result.err
    assert statuses(dgbench, 2) == ["stopped"] * 2


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["seed=0,1"], ["gpu 3, threads 4", "gpu 5, threads 4"]),
        (["seed=0,1,2", "hydra.launcher.n_jobs=3"], ["gpu 3, threads 2", "gpu 3, threads 2", "gpu 5, threads 2"]),
        (["seed=0,1", "device=cpu"], ["gpu 3,5, threads 4"] * 2),
    ],
)
def test_joblib_divides_the_gpus_and_the_cores(dgbench, small, monkeypatch, words, expected):
    (dgbench.folder / "jobs").mkdir()
    (dgbench.folder / "jobs/sitecustomize.py").write_text(f"JOBS = {len(expected)}{TELLS_WHAT_IT_GOT}")
    monkeypatch.syspath_prepend(dgbench.folder / "jobs")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("dgbench.training.parallel.cpu_count", lambda: 8)
    monkeypatch.setattr("dgbench.training.parallel.effective_n_jobs", lambda n_jobs: 8 if n_jobs == -1 else n_jobs)
    monkeypatch.setattr("dgbench.training.device.usable_indices", lambda: [0, 1])
    monkeypatch.setattr("dgbench.training.launch.Launch._check", lambda *_: None)  # which would look for the cards
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    dgbench("train", "-m", *small, "method=erm", "device=auto", "hydra/launcher=joblib", *words)
    assert sorted(path.read_text() for path in dgbench.folder.glob("*.job")) == expected


def test_a_job_whose_data_changed_in_the_queue_is_not_trained(dgbench, small, tree, monkeypatch):
    def run_later(jobs, n_jobs):
        (job,) = jobs
        queued = Job.model_validate_json(job.model_dump_json())
        assert [run.settings for run in queued.runs()] == [run.settings for run in job.runs()]
        next((tree / "a").rglob("*.*")).unlink()
        queued.run()

    monkeypatch.setattr("dgbench.training.parallel.run_in_parallel", run_later)
    monkeypatch.setattr("dgbench.training.job.silence_cautions", lambda: None)  # which would outlast this test
    result = dgbench("train", "-m", *small, *JOBLIB)
    assert (result.code, result.trained) == (1, 0)
    assert "changed while it waited" in dgbench.record()["error"]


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
