import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dgbench as package
from dgbench import UserError, api
from dgbench.methods import Method
from tests.support.trees import write_tree


def test_the_contracts_examples_run_as_written(dgbench, tmp_path, monkeypatch):
    """On a tree of PACS's layout. Only the weights are a stand-in, since the real ones need the network."""
    import timm
    from safetensors.torch import save_file

    write_tree(tmp_path / "data/PACS", ("art_painting", "cartoon", "photo", "sketch"), count=2)
    save_file(timm.create_model("resnet18").state_dict(), tmp_path / "weights.safetensors")
    monkeypatch.setattr("dgbench.models.weights.download", lambda *_: tmp_path / "weights.safetensors")
    quick = {"dataset.image_size": 32, "train.epochs": 1, "target": "photo", "train.batch_size": 8}

    runs = api.train("method=csu", "dataset=pacs", "budget=laptop", overrides=quick)
    assert (runs[0].targets, runs[0].record["config"]["budget"]) == (["photo"], "laptop")
    runs = api.train(method="csu", dataset="pacs", seed=1, overrides={"train.lr": 0.01, **quick})
    assert (runs[0].record["seed"], runs[0].record["config"]["train"]["lr"]) == (1, 0.01)
    assert sorted(api.results(runs_dir=tmp_path / "runs").query("target == 'photo'")["budget"]) == ["laptop", "paper"]
    table = api.reproduce("csu_table1", budget="smoke", methods=["erm", "csu"], backbone="tiny_cnn", overrides=quick)
    assert set(table.dropna(subset="mean")["method"]) == {"erm", "csu"}


@pytest.mark.slow
def test_the_contracts_first_example_on_the_real_pacs(dgbench, real_data):
    runs = api.train("method=csu", "dataset=pacs", "budget=smoke", data_root=real_data("pacs").parent)
    assert [run.targets for run in runs] == [["art_painting"], ["cartoon"], ["photo"], ["sketch"]]
    assert all(run.status == "done" for run in runs)


def test_a_run_is_the_commands_run(dgbench, small, tree):
    (run,) = api.train(*small, method="csu+mixup", seed=np.int64(1), overrides={"method": {"csu.positions": (2, 1)}})
    assert dgbench.train(*small, "method=csu+mixup", "seed=1", "method.csu.positions=[1,2]").trained == 0
    record = dgbench.record()
    score = record["scores"]["source_val"]
    assert run.record == record == json.loads(run.path.read_text())
    assert (run.id, run.targets, run.status) == (record["run_id"], ["c"], "done")
    assert (run.accuracy, run.val_accuracy) == (score["accuracy"], score["val_accuracy"])
    assert list(run.history["epoch"]) == [1, 2, 3]
    images = torch.rand(2, 3, 32, 32)
    assert torch.equal(run.load()(images), package.load(run.id)(images))


def test_lists_and_commas_sweep_without_a_flag_and_each_alpha_loads_as_its_own(train, trainings):
    runs = train("method.alpha=0,1", "train.epochs=2", method="conststyle", seed=range(2))
    assert [(run.record["seed"], run.load().test_time["alpha"]) for run in runs] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert len(trainings) == 2


def test_any_timm_name_is_a_backbone(train):
    (run,) = train(backbone="test_resnet", overrides={"backbone.weights": "none"})
    assert (run.status, run.record["config"]["backbone"]["name"]) == ("done", "test_resnet")


def test_results_is_the_commands_csv(dgbench, train):
    train(seed=[0, 1, 2])
    printed = pd.read_csv(io.StringIO(dgbench.ok("report", "format=csv", "seed=0,1", "rule=last").out))
    table = api.results(seed=[0, 1], rule="last")
    columns = ["method", "target", "rule", "mean", "std", "n"]
    assert list(table.columns) == list(printed.columns)
    pd.testing.assert_frame_equal(table[columns], printed[columns], check_dtype=False)


def test_a_crash_is_raised_once_the_others_are_done_and_divergence_is_an_outcome(train):
    class Divides(Method):
        def __init__(self, context, by=1):
            super().__init__(context)
            self.by = by

        def loss(self, batch):
            return super().loss(batch) * (1 / self.by)

    with pytest.raises(api.RunFailed, match=r"1 of 2 runs failed.*ZeroDivisionError") as raised:
        train("method.by=0,1", method=Divides)
    assert [run.status for run in raised.value.runs] == ["failed", "done"]
    assert "in loss" in raised.value.__notes__[0]
    (run,) = train("train.optimizer=sgd", "train.lr=1e30")
    assert (run.status, run.accuracy) == ("diverged", None)
    with pytest.raises(UserError, match="has no model"):
        run.load()


@pytest.mark.parametrize(
    ("words", "keys", "hint"),
    [
        (["csu"], {}, "Write KEY=VALUE"),
        (["--help"], {}, "Only the command line"),
        (["--nonsense"], {}, "Cannot read the arguments"),
        ([["seed=1"]], {}, "is text"),
        ([], {"sede": 1}, "Did you mean seed?"),
        ([], {"seed": []}, "empty list"),
        ([], {"seed": object()}, "Give a number"),
        ([], {"overrides": ["seed=1"]}, "overrides is a dict"),
        ([], {"overrides": {"train.lr": -1}}, "train.lr=-1 is not allowed"),
        ([], {"overrides": {"train.lr": [0.1, 0.2]}}, "To sweep, write train.lr=0.1,0.2."),
        ([], {"method": "csu", "overrides": {"method.p": [0.1, 0.5]}}, "To sweep, write method.p=0.1,0.5."),
        ([], {"method": "csu+mixpu"}, "Did you mean mixup?"),
        ([], {"method": torch.nn.Linear}, "derived from dgbench.methods.Method"),
        ([], {"backbone": torch.nn.Linear}, "lambda: MyNet(...)"),
        ([], {"backbone": lambda: 3}, "makes an nn.Module"),
        ([], {"backbone": lambda: torch.nn.Flatten(2)}, "B×F features"),
        ([], {"dataset": Path("images")}, "a DataFrame, or a dict"),
        ([], {"config_dir": "absent"}, "is not a folder"),
        ([], {"on_evaluation": 3}, "Give a function"),
        (["hydra/launcher=joblib"], {"on_evaluation": print}, "other processes"),
        (["hydra/launcher=joblib"], {"backbone": torch.nn.Flatten}, "Flatten is a Python object"),
    ],
)
def test_a_mistake_raises_a_user_error_before_any_run(dgbench, train, words, keys, hint):
    with pytest.raises(UserError, match=re.escape(hint)):
        train(*words, **keys)
    assert dgbench.records() == []
