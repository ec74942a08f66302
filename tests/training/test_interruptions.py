import errno
import resource
import signal
from unittest.mock import Mock

import pytest

from tests.support.commands import wait_until


def epochs_done(dgbench):
    return sum(len(record["history"]) for record in dgbench.records())


def test_a_killed_run_ends_with_the_same_weights_as_an_unbroken_one(dgbench, small):
    arguments = ["method=csu+conststyle", "method.conststyle.interval=3", "eval.oracle=true", "train.optimizer=sgd"]
    command = ["train", *small, *arguments, "train.epochs=20"]
    unbroken = dgbench.start(*command, "runs_dir=unbroken")
    for epochs in (1, 8):
        process = dgbench.start(*command)
        wait_until(lambda: epochs_done(dgbench) >= epochs, process)  # noqa: B023
        process.kill()
        process.wait()
        assert dgbench.record()["status"] == "running"
    resumed = dgbench.finish(dgbench.start(*command))
    assert (resumed.code, dgbench.finish(unbroken).code) == (0, 0)
    assert "resuming after epoch" in resumed.err
    assert dgbench.weights() == dgbench.weights("unbroken")
    assert dgbench.record()["scores"] == dgbench.record("unbroken")["scores"]
    kept = {path.name for path in dgbench.file("training.json").parent.iterdir()} - {"oracle.npy", ".lock"}
    assert kept == {
        "training.json",
        "model.json",
        "source_val.safetensors",
        "last.safetensors",
        "scores",
        "trust",
        "seen.npz",
    }


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_a_signal_stops_cleanly_and_the_run_goes_on_later(dgbench, small, number):
    command = ["train", "-m", *small, "method=erm", "train.epochs=30"]
    process = dgbench.start(*command)
    wait_until(lambda: epochs_done(dgbench) >= 1, process)
    process.send_signal(number)
    result = dgbench.finish(process)
    assert result.code == 128 + number
    assert "Traceback" not in result.err
    assert "Repeat the command" in result.err
    assert dgbench.record()["status"] == "stopped"
    assert "stopped by a signal" in dgbench.record()["error"]
    assert "resuming after epoch" in dgbench.ok(*command).err
    assert dgbench.record()["status"] == "done"


def test_a_full_disk_leaves_the_last_checkpoint_whole(dgbench, small, monkeypatch):
    from dgbench.methods.erm import ERM

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_the_disk(method, epoch):
        if epoch == 1:  # the system now cuts every larger write short
            resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))

    with monkeypatch.context() as patch:
        patch.setattr(ERM, "end_epoch", fill_the_disk)
        try:
            result = dgbench("train", *small, "method=erm")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.code == 1
    assert "the disk is full" in result.err
    assert not list(dgbench.folder.rglob("*.tmp"))
    assert "resuming after epoch 1" in dgbench.train(*small, "method=erm").err
    dgbench.train(*small, "method=erm", "runs_dir=unbroken")
    assert dgbench.weights() == dgbench.weights("unbroken")


def test_the_same_run_started_twice_trains_once(dgbench, small):
    processes = [dgbench.start("train", *small, "train.epochs=30", f"method.alpha={alpha}") for alpha in (0, 0, 1)]
    results = [dgbench.finish(process) for process in processes]
    assert [result.code for result in results] == [0, 0, 0]
    assert sum(result.trained for result in results) == 1
    assert all("accuracy on the held-out domain" in result.out for result in results)
    assert [record["status"] for record in dgbench.records()] == ["done", "done"]


def test_a_truncated_record_is_made_again_without_training(dgbench, small):
    dgbench.train(*small)
    scores, path = dgbench.record()["scores"], dgbench.file("result.json")
    path.write_text(path.read_text()[:200])
    assert dgbench.train(*small).trained == 0
    assert dgbench.record()["scores"] == scores


def test_scoring_without_the_weights_says_so(dgbench, small):
    dgbench.train(*small)
    dgbench.file("source_val.safetensors").unlink()
    result = dgbench("train", *small, "method.alpha=0.1")
    assert (result.code, result.trained) == (1, 0)
    assert "rerun=true" in result.err


def test_a_second_interruption_keeps_the_checkpoints_epochs_in_the_record(dgbench, small, monkeypatch):
    from dgbench.methods.erm import ERM

    def stop(method, epoch):
        if epoch == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(ERM, "begin_epoch", stop)
    for _ in range(2):
        assert dgbench("train", *small, "method=erm").code == 130
        assert len(dgbench.record()["history"]) == 1


def test_a_disk_too_full_for_the_record_is_named_at_the_end(dgbench, small, monkeypatch):
    dgbench.train(*small, "method=erm", "train.epochs=1", "runs_dir=earlier")  # which fills the image cache
    monkeypatch.setattr("os.fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    monkeypatch.setattr("dgbench.training.launch.shutil", Mock(disk_usage=lambda _: Mock(free=0)))
    result = dgbench("train", *small, "method=erm")
    assert (result.code, dgbench.records()) == (1, [])
    assert "1 of 1 runs failed or diverged; the disk of" in result.err


def test_a_full_disk_under_a_report_names_the_file_and_the_cure(dgbench, monkeypatch):
    monkeypatch.setattr("os.fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    assert "at table.md. Free some space" in dgbench.refused("report", "output=table.md")
