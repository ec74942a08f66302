import shutil

import pytest
import torch
from PIL import Image

from dgbench.methods.erm import ERM
from dgbench.training.trainer import Trainer


def swap_labels(target):
    (target / "bars").rename(target / "spare")
    (target / "rows").rename(target / "bars")
    (target / "spare").rename(target / "rows")


def add_a_class(target):
    shutil.copytree(target / "bars", target / "a_new_first_class")


def change_images(target):
    for path in target.rglob("*.bmp"):
        Image.open(path).transpose(Image.Transpose.ROTATE_90).save(path)
    (target / "checks/00.bmp").unlink()


@pytest.mark.parametrize(("change", "oracle"), [(swap_labels, "true"), (add_a_class, "true"), (change_images, "false")])
def test_the_held_out_domain_changes_no_weight(dgbench, small, tree, change, oracle):
    command = [*small, "method=conststyle", "train.epochs=6"]
    assert dgbench.train(*command, "runs_dir=before").trained == 1
    change(tree / "c")
    assert dgbench.train(*command, "runs_dir=after", f"eval.oracle={oracle}").trained == 1
    assert dgbench.weights("before") == dgbench.weights("after")
    before, after = (dgbench.record(runs)["scores"]["source_val"] for runs in ("before", "after"))
    assert before["epoch"] == after["epoch"]
    assert before["accuracy"] > after["accuracy"]


def test_a_changed_target_is_scored_again_without_training(dgbench, small, tree):
    dgbench.train(*small)
    swap_labels(tree / "c")
    assert dgbench.train(*small).trained == 0
    assert len(dgbench.records()) == 2


@pytest.mark.parametrize(
    ("arguments", "selected"),
    [(["method=erm"], 1), (["method=conststyle"], 3), (["method=erm", "eval.metric=macro_f1"], 2)],
)
def test_the_first_best_validation_epoch_is_selected_warm_up_aside(dgbench, small, monkeypatch, arguments, selected):
    curve = iter([(99, 10), (50, 90), (70, 20), (70, 20), (60, 20)])
    scripted = lambda *_: dict(zip(["val_accuracy", "val_macro_f1"], next(curve), strict=True))  # noqa: E731
    monkeypatch.setattr(Trainer, "validate", scripted)
    dgbench.train(*small, *arguments, "train.epochs=5", "train.tie_break=earliest")
    scores = dgbench.record()["scores"]
    assert (scores["source_val"]["epoch"], scores["last"]["epoch"]) == (selected, 5)


@pytest.mark.parametrize(("tie_break", "selected", "ended"), [("null", 4, 6), ("earliest", 2, 4)])
def test_a_tie_goes_to_the_lower_loss_which_renews_patience(dgbench, small, monkeypatch, tie_break, selected, ended):
    curve = iter([(50, 0.1), (90, 0.6), (90, 0.4), (90 - 1e-14, 0.2), (90, 0.3), (80, 0.1), (99, 0.1)])
    scripted = lambda *_: dict(zip(["val_accuracy", "val_loss"], next(curve), strict=True))  # noqa: E731
    monkeypatch.setattr(Trainer, "validate", scripted)
    dgbench.train(*small, "method=erm", "train.epochs=7", "train.patience=2", f"train.tie_break={tie_break}")
    scores = dgbench.record()["scores"]
    assert (scores["source_val"]["epoch"], scores["last"]["epoch"]) == (selected, ended)


def test_a_tie_between_averages_goes_by_their_own_loss(dgbench, small):
    dgbench.train(*small, "method=erm", "train.epochs=8", "train.average=ema", "train.ema_decay=0.8")
    record = dgbench.record()
    best = max(record["history"], key=lambda line: (line["val_accuracy"], -line["val_loss"]))
    assert sum(line["val_accuracy"] == best["val_accuracy"] for line in record["history"]) > 1
    assert record["scores"]["source_val"]["epoch"] == best["epoch"]


def test_kept_weights_score_as_they_did_in_their_epoch(dgbench):
    """So they are scored with the unified style that they trained with, and not the next fit's."""
    result = dgbench.train("target=sign", "dataset.limit=200", "method.interval=1", "eval.oracle=true")
    record = dgbench.record()
    for score in record["scores"].values():
        line = record["history"][score["epoch"] - 1]
        assert (score["accuracy"], score["val_accuracy"]) == (line["target_accuracy"], line["val_accuracy"])
    assert record["scores"]["oracle"]["accuracy"] == max(line["target_accuracy"] for line in record["history"][1:])
    assert "selected on test data" in result.out


def test_alpha_changes_neither_the_weights_nor_the_oracle(dgbench, small):
    for alpha in (0, 1):
        dgbench.train(*small, "eval.oracle=true", f"method.alpha={alpha}", f"runs_dir=runs{alpha}")
    assert dgbench.weights("runs0") == dgbench.weights("runs1")
    assert dgbench.record("runs0")["scores"]["oracle"] == dgbench.record("runs1")["scores"]["oracle"]


def test_a_non_finite_loss_is_marked_diverged_and_not_retried(dgbench, small):
    command = ["train", *small, "method=csu", "train.optimizer=sgd", "train.lr=1e30"]
    first, repeat = dgbench(*command), dgbench(*command)
    assert (first.code, repeat.code) == (1, 1)
    assert (dgbench.record()["status"], dgbench.record()["scores"]) == ("diverged", {})
    assert "diverged" in first.out
    assert "already diverged" in repeat.err


def test_a_non_finite_batchnorm_statistic_is_marked_diverged(dgbench, small, monkeypatch):
    monkeypatch.setattr(ERM, "begin_epoch", lambda self, _: self.network.backbone.norm.running_var.fill_(torch.inf))
    dgbench("train", *small, "method=erm")
    assert "running_var turned non-finite" in dgbench.record()["error"]


def test_a_rerun_that_diverges_leaves_no_earlier_weights_to_be_taken_for_its_own(dgbench, small, monkeypatch):
    dgbench.train(*small, "method=erm")
    assert list(dgbench.folder.rglob("*.safetensors"))
    monkeypatch.setattr(ERM, "begin_epoch", lambda self, _: self.network.backbone.norm.running_var.fill_(torch.inf))
    dgbench("train", *small, "method=erm", "rerun=true")
    assert dgbench.record()["status"] == "diverged"
    assert not list(dgbench.folder.rglob("*.safetensors"))


def test_a_run_that_learnt_nothing_is_warned_of(dgbench, small, tree):
    for path in tree.rglob("*.bmp"):
        Image.new("RGB", (16, 16)).save(path)
    assert "no better than always naming the commonest class" in dgbench.train(*small).err
