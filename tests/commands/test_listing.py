import json
import re
import shutil
from itertools import count

import pytest

from dgbench import api
from dgbench.methods import Method
from dgbench.runs.folder import RunFolder
from tests.support.commands import CHECKOUT


@pytest.fixture
def add_run(dgbench):
    (stored,) = (CHECKOUT / "tests/fixtures/runs/format-1/folder").iterdir()

    def add(name, train=None, **changes):
        folder = shutil.copytree(stored, dgbench.folder / "runs/folder" / name)
        (path,) = folder.rglob("result.json")
        record = json.loads(path.read_text())
        record["config"]["train"] |= train or {}
        path.write_text(json.dumps(record | changes))
        return folder

    return add


def lines(result):
    return {line.split()[0].removeprefix("folder/"): line for line in result.out.splitlines() if line}


def test_each_run_has_its_status_cause_and_size(dgbench, add_run):
    (add_run("a") / "last.safetensors").write_bytes(bytes(7_000_000))
    add_run("b", status="failed", error="ValueError: no good")
    add_run("c", status="diverged", error="the loss is not finite")
    next(add_run("d").rglob("result.json")).write_text("{")
    listed = lines(dgbench.ok("runs"))
    assert " done " in listed["a"]
    assert " 7.3 MB" in listed["a"]
    assert " failed " in listed["b"]
    assert listed["b"].endswith("ValueError: no good")
    assert " diverged " in listed["c"]
    assert "truncated" in listed["d"]
    assert set(lines(dgbench.ok("runs", "status=[failed,damaged]"))) & set("abcd") == {"b", "d"}


def test_the_lock_tells_running_from_killed(dgbench, add_run):
    with RunFolder(add_run("a", status="running")).lock():
        assert " running " in lines(dgbench.ok("runs"))["a"]
    assert " killed " in lines(dgbench.ok("runs"))["a"]


def test_a_live_run_shows_its_validation_and_time_left_and_an_interrupted_one_is_stopped(dgbench, small):
    def look(line):
        (listed,) = [each for each in dgbench.ok("runs").out.splitlines() if " running " in each]
        assert re.search(rf" 1/3 +{line['val_accuracy']:.1f}% +\d+ (s|min) ", listed)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.train(*small, "method=erm", on_evaluation=look)
    assert dgbench.record()["status"] == "stopped"
    assert "1 stopped." in dgbench.ok("runs").out
    assert not list(dgbench.folder.rglob("progress.json"))


def test_in_a_record_of_format_1_a_stop_is_told_from_a_failure(dgbench, add_run):
    errors = {
        "signal": "stopped by a signal; repeat the command to resume (without any rerun=true)",
        "callback": "stopped by a callback (TrialPruned); repeat the command to resume (without any rerun=true)",
        "worker": "its process ended with exit status 130; repeat the command to resume",
        "scancel": "Slurm ended its job early (the logs are in runs/.sweeps/x/slurm); repeat the command to resume",
        "lost-node": "Slurm ended its job early (the logs are in runs/.sweeps/x/slurm); repeat the command to resume",
        "memory": "its process was killed (SIGKILL), most often for lack of memory; repeat the command to resume",
        "bug": "ValueError: stopped by a bug",
    }
    folders = {name: add_run(name, status="failed", error=error) for name, error in errors.items()}
    (folders["scancel"] / ".stopped").touch()
    assert errors.keys() & lines(dgbench.ok("runs", "status=failed")) == {"lost-node", "memory", "bug"}
    assert errors.keys() & lines(dgbench.ok("runs", "status=stopped")) == {"signal", "callback", "worker", "scancel"}


def test_progress_is_read_from_the_lines_and_not_from_their_number(dgbench, add_run):
    history = [{"epoch": 1 + step // 15, "step": step, "train_loss": 1, "val_accuracy": 50} for step in (5, 10, 15)]
    add_run("epochs", history=history, train={"epochs": 4})
    add_run("steps", history=history, train={"epochs": None, "steps": 40})
    listed = lines(dgbench.ok("runs"))
    assert " 2/4 " in listed["epochs"]
    assert " 15/40 steps " in listed["steps"]


def test_mistakes(dgbench):
    assert "no runs in" in dgbench.refused("runs")
    assert "Did you mean failed?" in dgbench.refused("runs", "status=fail")


def test_it_imports_no_torch(dgbench, add_run):
    add_run("a")
    result = dgbench.finish(dgbench.start("runs", before=["-X", "importtime"]))
    assert "1 done" in result.out
    assert "torch" not in result.out.split()


def test_a_run_stopped_between_validations_shows_the_step_of_its_checkpoint(dgbench, small, monkeypatch):
    steps = count(1)

    def loss(method, batch):
        if next(steps) == 4:
            raise KeyboardInterrupt
        return Method.loss(method, batch)

    monkeypatch.setattr("dgbench.methods.erm.ERM.loss", loss)
    in_steps = ["train.epochs=null", "train.steps=50", "train.eval_every=50", "speed.checkpoint_seconds=0"]
    assert dgbench("train", *small, "method=erm", *in_steps).code == 130
    assert re.search("stopped +3/50 steps", dgbench.ok("runs").out)
    dgbench.file("resume.safetensors").write_text("damaged")
    assert re.search("stopped +0/50 steps", dgbench.ok("runs").out)
