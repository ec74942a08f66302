import re
import sys

import pytest

OWN_METHOD = """
from dgbench.methods import Method

class Own(Method):
    def __init__(self, context, weight):
        super().__init__(context)
        self.weight = weight

    def loss(self, batch):
        return super().loss(batch) * (1 / self.weight)
"""


@pytest.fixture
def own_method(tmp_path, monkeypatch):
    (tmp_path / "method").mkdir()
    (tmp_path / "method/own.yaml").write_text("name: own\n_target_: own_method.Own\nweight: 1\n")
    (tmp_path / "own_method.py").write_text(OWN_METHOD)
    monkeypatch.syspath_prepend(tmp_path)
    yield ["--config-dir", tmp_path, "method=own"]
    sys.modules.pop("own_method", None)


def test_a_sweep_over_alpha_trains_once_and_ends_in_its_grid(dgbench, small):
    result = dgbench.train("-m", *small, "method.alpha=0,0.5,1", "method.clusters=1,2")
    assert result.trained == 2
    records = dgbench.records()
    assert len(records) == 6
    assert len({record["run_id"] for record in records}) == 2
    assert len({record["scores"]["last"]["metrics"]["calibration_error"] for record in records}) == 6
    assert result.out.count("accuracy on the held-out domain") == 2
    assert re.search(r"method, method.alpha / method.clusters +1 +2 ", result.out)
    assert "(method.alpha=0.5 method.clusters=2): validation" in result.err
    assert "conststyle alpha=0.5 clusters=2" in result.out


def test_a_repeat_trains_nothing_and_rerun_trains_once(dgbench, small):
    sweep = ["-m", *small, "method.alpha=0,1"]
    first, repeat = dgbench.train(*sweep), dgbench.train(*sweep)
    assert (repeat.trained, repeat.out) == (0, first.out)
    assert dgbench.train(*sweep, "rerun=true").trained == 1
    assert len(dgbench.records()) == 2


def test_lists_can_be_swept(dgbench, small):
    dgbench.train("-m", *small, "method=dsu", "method.positions=[1,2],[2,stage2],[2,1]")
    assert {str(each["config"]["method"]["positions"]) for each in dgbench.records()} == {"[1, 2]", "[2, 'stage2']"}


def test_a_sweep_leaves_only_its_runs_also_under_a_tilde(dgbench, small, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    dgbench.train("-m", *small, "method=erm", "train.epochs=1", "runs_dir=~/runs")
    assert len(dgbench.records("home/runs")) == 1
    assert not (tmp_path / "~").exists()
    assert [path.name for path in (tmp_path / "home/runs").iterdir()] == ["folder"]


def test_jobs_that_raise_do_not_stop_the_others(dgbench, small, own_method, tmp_path):
    result = dgbench("train", "-m", *small, *own_method, "method.weight=0,text,1")
    assert result.code == 1
    assert sorted(record["status"] for record in dgbench.records()) == ["done", "failed", "failed"]
    traces = sorted(path.read_text().splitlines()[-1].split(":")[0] for path in tmp_path.rglob("traceback.txt"))
    assert traces == ["TypeError", "ZeroDivisionError"]
    assert "2 of 3 runs failed" in result.err
    assert "ZeroDivisionError" in result.out


def test_a_failed_training_is_not_tried_again_for_each_alpha(dgbench, small, monkeypatch):
    monkeypatch.setattr("dgbench.methods.conststyle.ConstStyleMethod.end_epoch", lambda *_: 1 / 0)
    result = dgbench("train", "-m", *small, "method.alpha=0,0.5,1")
    assert [record["error"] for record in dgbench.records()] == ["ZeroDivisionError: division by zero"] * 3
    assert result.err.count("ZeroDivisionError") == 1
