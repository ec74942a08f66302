import os
import pty
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

from tests.support.settings import names
from tests.support.trees import contents, write_tree


def test_the_default_command_holds_out_each_demo_domain_and_ends_with_a_table(dgbench):
    result = dgbench.train("budget=smoke")
    assert sorted(record["targets"] for record in dgbench.records()) == [["chalk"], ["photo"], ["print"], ["sign"]]
    assert re.search(r"method +chalk +photo +print +sign +average", result.out)
    assert "demo data, not a benchmark" in result.out
    assert "expected time" in result.err
    assert re.search(r"epoch 3/3: loss \d\.\d+, val [\d.]+%, \d+ img/s, \d+ s left", result.err)


@pytest.mark.slow
@pytest.mark.parametrize("method", names("method"))
def test_every_method_learns(dgbench, small, method):
    dgbench.train(*small, f"method={method}", "train.epochs=8")
    assert dgbench.record()["scores"]["source_val"]["val_accuracy"] == 100


def test_the_record_holds_what_the_contract_says(dgbench, small):
    dgbench.train(*small, "method=csu", "seed=3")
    record = dgbench.record()
    expected = {"format": 2, "status": "done", "dataset": "folder", "method": "csu", "seed": 3}
    assert record.items() >= expected.items()
    assert (record["sources"], record["targets"], record["classes"]) == (["a", "b"], ["c"], ["bars", "checks", "rows"])
    assert record["counts"] == {"train": 54, "val": 6, "test": 30}
    assert [line["epoch"] for line in record["history"]] == [1, 2, 3]
    assert list(record["scores"]) == ["source_val", "last"]
    assert record["scores"]["last"]["metrics"].keys() >= {"balanced_accuracy", "macro_f1", "auroc", "calibration_error"}
    assert record["config"]["method"] == {"name": "csu", "positions": [1, 2], "p": 0.5, "alpha": 0.1}
    assert record["diagnostics"] == {"failed_eigendecompositions": 0}
    wanted = {"versions", "commit", "hardware", "precision", "split_hash", "initial_weights_hash", "timings"}
    assert record["provenance"].keys() >= wanted


def test_scores_follow_from_the_stored_predictions(dgbench, small):
    dgbench.train(*small, "target=[b,c]", "train.epochs=2")
    score, stored = dgbench.record()["scores"]["last"], np.load(dgbench.file("predictions.npz"))
    right = stored["last_probabilities"].argmax(1) == stored["labels"]
    assert score["accuracy"] == pytest.approx(100 * right.mean())
    assert score["parts"]["c"]["accuracy"] == pytest.approx(100 * right[stored["domains"] == 1].mean())
    folders = [name.split("/")[:2] for name in stored["images"]]
    pairs = zip(stored["domain_names"][stored["domains"]], stored["class_names"][stored["labels"]], strict=True)
    assert folders == [list(pair) for pair in pairs]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["holdout=2"], [("a", "bc"), ("b", "ac"), ("c", "ab")]),
        (["sources=a"], [("a", "b"), ("a", "c")]),
        (["dataset.domains=[C,a]"], [("a", "c"), ("c", "a")]),
    ],
)
def test_which_domains_train_and_which_are_held_out(dgbench, small, arguments, expected):
    dgbench.train(*small, "method=erm", "train.epochs=1", "target=all", *arguments)
    assert sorted(("".join(each["sources"]), "".join(each["targets"])) for each in dgbench.records()) == expected


def test_paths_and_names_may_hold_spaces_accents_and_brackets(dgbench, small, tmp_path):
    root = write_tree(tmp_path / "Jürgen's photos (v2), a=b", domains=("café", "Real World", "[red]"))
    before = contents(root)
    result = dgbench.train(*small, f"dataset.path={root}", "target=[Café,real_world]")
    assert dgbench.record()["targets"] == ["café", "Real World"]
    assert "café+Real World" in result.out
    assert contents(root) == before


def test_bf16_trains_and_is_a_run_of_its_own(dgbench, small):
    dgbench.train("-m", *small, "precision=fp32,bf16")
    losses = {each["provenance"]["precision"]: each["history"][0]["train_loss"] for each in dgbench.records()}
    assert losses["bf16"] != losses["fp32"]
    assert losses["bf16"] == pytest.approx(losses["fp32"], rel=0.1)


def test_a_method_is_built_once_for_its_training(dgbench, small):
    from dgbench.methods.erm import ERM

    with (
        mock.patch.object(ERM, "__init__", autospec=True, side_effect=ERM.__init__) as built,
        mock.patch.object(ERM, "begin_epoch", side_effect=lambda _: counts.append(built.call_count)),
    ):
        counts = []
        dgbench.train(*small, "method=erm", "train.epochs=1")
    assert counts == [1]


def test_help_mistakes_repeats_and_reports_need_no_torch(dgbench, small):
    dgbench.train(*small)
    for arguments in (["train", "--help"], ["train", "train.lr=-1"], ["train", *small], ["report"]):
        imports = dgbench.finish(dgbench.start(*arguments, before=["-X", "importtime"])).out
        assert re.search(r"\| +hydra$", imports, re.MULTILINE)
        assert not re.search(r"\| +torch$", imports, re.MULTILINE), arguments


def test_a_timm_backbone_gets_its_default_weights_and_timm_is_asked_once(dgbench):
    arguments = ["train", "dataset=pacs", "backbone=resnet10t", "print_config=true"]
    with mock.patch("dgbench.models.weights.download"):
        first = dgbench.ok(*arguments).out
        with mock.patch("dgbench.models.hub._ask_timm", side_effect=AssertionError):
            assert dgbench.ok(*arguments).out == first
    assert "weights: c3_in1k" in first


@pytest.mark.slow
def test_a_terminal_gets_a_live_bar_instead_of_lines(dgbench, small):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "dgbench.train", *small]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        screen = b""
        try:
            while chunk := os.read(ours, 4096):
                screen += chunk
        except OSError:
            pass  # the other end has closed
    os.close(ours)
    assert process.returncode == 0
    assert re.search(r"epoch \d/3 .*━.* loss \d\.\d+.* img/s.* left", screen.decode())
    assert "epoch 1/3:" not in screen.decode()


def test_a_run_within_conststyles_warm_up_is_refused_before_its_data_is_looked_for(dgbench):
    said = dgbench.refused("train", "dataset=pacs", "train.epochs=2", "method.warmup=3")
    assert "train.epochs=4 or more, or method.warmup=1." in said
