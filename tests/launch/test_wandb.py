import os
import sys
import time

import pytest
from PIL import Image

from dgbench.common.settings import LoggerSettings
from dgbench.methods.erm import ERM
from dgbench.training.tracking.wandb import WandbTracker, log_files
from tests.support.settings import run_for, settings_for
from tests.support.tracking import follow_resumed_run
from tests.support.wandb import BrokenServer, offline_runs

OFFLINE = ["logger=wandb", "logger.mode=offline"]


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Whatever the client sends, to any host, ends here. It finds no login."""
    for inherited in [key for key in os.environ if key.startswith("WANDB_") or key.lower().endswith("_proxy")]:
        monkeypatch.delenv(inherited)
    with BrokenServer() as server:
        for key in ("WANDB_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(key, server.url)
        for key in ("HOME", "NETRC", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
            monkeypatch.setenv(key, str(tmp_path / key.lower()))
        yield server
        server.shutdown()


def logged(dgbench):
    return offline_runs(dgbench.folder / "runs")


def epochs(run):
    return [line["epoch"] for line in run.history]


def test_a_three_job_sweep_gives_three_finished_runs(dgbench, small, server):
    sweep = ["-m", *small, *OFFLINE, "seed=0,1,2", "method.alpha=0,1"]
    dgbench.train(*sweep)
    runs = {run.config["run_id"]: run for run in logged(dgbench)}
    assert [(run.exit_code, run.group, run.project) for run in runs.values()] == [(0, "folder", "dgbench")] * 3
    assert len({run.id for run in runs.values()}) == 3
    for record in dgbench.records():
        run, alpha = runs[record["run_id"]], record["config"]["method"]["alpha"]
        assert run.config["train"] == record["config"]["train"]
        assert [line["train_loss"] for line in run.history] == [line["train_loss"] for line in record["history"]]
        expected = record["scores"]["last"]["metrics"]["calibration_error"]
        assert run.summary[f"alpha={alpha}/last/calibration_error"] == expected
        assert "logger" not in record["config"]
    dgbench.train(*sweep)
    assert len(logged(dgbench)) == 3
    assert not server.requests


def test_a_resumed_run_continues_its_own_and_a_rerun_does_not(dgbench, small, monkeypatch):
    def fail(method, epoch):
        assert epoch == 0, "broken"

    command = ["train", *small, "method=erm", *OFFLINE]
    with monkeypatch.context() as patch:
        patch.setattr(ERM, "end_epoch", fail)
        assert dgbench(*command).code == 1
    dgbench.ok(*command)
    dgbench.ok(*command, "rerun=true")
    failed, resumed, again = logged(dgbench)
    assert (failed.exit_code, epochs(failed)) == (1, [1])
    assert "broken" in failed.summary["error"]
    assert (resumed.exit_code, epochs(resumed)) == (0, [1, 2, 3])
    assert failed.id == resumed.id != again.id


def test_without_the_logger_nothing_starts_and_the_run_can_be_logged_later(dgbench, small):
    dgbench.train(*small)
    assert not list(dgbench.folder.rglob("wandb*"))
    assert dgbench.train(*small, *OFFLINE, "logger.group=mine").trained == 0
    (run,) = logged(dgbench)
    assert (run.group, epochs(run), run.exit_code) == ("mine", [1, 2, 3], 0)


@pytest.mark.parametrize("logged_in", [True, False], ids=["outage", "no-login"])
def test_a_failed_upload_costs_no_run_and_is_kept_offline(dgbench, small, server, monkeypatch, logged_in):
    if logged_in:
        monkeypatch.setenv("WANDB_API_KEY", "0" * 40)

        def await_the_client(method, epoch):
            deadline = time.monotonic() + 120
            while not server.requests and time.monotonic() < deadline:
                time.sleep(0.05)

        monkeypatch.setattr(ERM, "end_epoch", await_the_client)
    result = dgbench.train(*small, "method=erm", "logger=wandb", f"logger.timeout={1 if logged_in else 120}")
    assert bool(server.requests) == logged_in
    assert ("no answer within 1 s" if logged_in else "login") in result.err
    assert "wandb sync" in result.err
    assert dgbench.record()["status"] == "done"
    (run,) = logged(dgbench)
    assert (run.exit_code, epochs(run)) == (0, [1, 2, 3])


def test_rendered_files_get_a_run_of_their_own(tmp_path):
    files = [tmp_path / name for name in ("table.csv", "figure.png", "page.html", "figure.pdf")]
    files[0].write_text("method,mean,std\nerm,80.5,\n")
    Image.new("RGB", (8, 8)).save(files[1])
    files[2].write_text("<p>α</p>")
    settings = settings_for().model_copy(update={"runs_dir": tmp_path})
    log_files(settings, "table1", files)
    assert not (tmp_path / "wandb").exists()
    logger = LoggerSettings(name="wandb", mode="offline", group="table1")
    log_files(settings.model_copy(update={"logger": logger}), "table1", files)
    (run,) = offline_runs(tmp_path)
    assert (run.group, run.exit_code) == ("table1", 0)
    kinds = [value for line in run.history for key, value in line.items() if key.endswith("._type")]
    assert kinds == ["table-file", "image-file", "html-file"]


def test_logged_names_arrive_and_a_wandb_run_of_the_users_own_is_left_alone(dgbench, small, monkeypatch, server):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    import wandb

    run, own_folder = run_for(*small, *OFFLINE), dgbench.folder / "own"
    own_folder.mkdir()
    try:
        with wandb.init(mode="offline", dir=own_folder, settings=wandb.Settings(console="off", silent=True)) as own:
            monkeypatch.setenv("WANDB_RUN_ID", own.id)  # as `wandb agent` does
            monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
            follow_resumed_run(WandbTracker(run.settings, run.folder.tracking, "a run", run.new_record()), run.settings)
            assert wandb.run is own
            wandb.log({"own": 1})
    finally:
        wandb.teardown()
    (ours,), (theirs,) = logged(dgbench), offline_runs(own_folder)
    assert [(line["step"], line["penalty"]) for line in ours.history] == [(3, 0.5), (6, 0.25), (10, 0.125)]
    assert ([line["own"] for line in theirs.history], theirs.exit_code) == ([1], 0)
    assert ours.id != theirs.id


def test_a_mistaken_option_is_refused(dgbench, small):
    assert "logger.mode" in dgbench.refused("train", *small, "logger=wandb", "logger.mode=ofline")


def test_an_absent_wandb_is_named_before_training(dgbench, small, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    assert "pip install wandb" in dgbench.refused("train", *small, "logger=wandb")
