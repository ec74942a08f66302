"""A stored file that was damaged is never taken for a whole one."""

import copy
import json
import shutil

import pytest

from dgbench import UserError, load
from dgbench.reports.build import build_report
from dgbench.reports.formats import render
from dgbench.reports.records import load_records
from dgbench.reports.view import View
from tests.support.commands import CHECKOUT


def zero_a_block(file):
    whole = file.read_bytes()
    middle = len(whole) // 2
    file.write_bytes(whole[:middle] + bytes(64) + whole[middle + 64 :])


@pytest.mark.parametrize("name", ["last.safetensors", "oracle.npy"])
def test_a_new_score_of_damaged_files_is_refused(dgbench, small, name):
    command = [*small, "train.epochs=2", "eval.oracle=true"]
    dgbench.train(*command)
    zero_a_block(dgbench.file(name))
    result = dgbench("train", *command, "method.alpha=0.1")
    assert f"{name} is absent or damaged" in result.err
    assert sorted(record["status"] for record in dgbench.records()) == ["done", "failed"]
    dgbench.train(*command, "method.alpha=0.1", "rerun=true")


def test_damaged_weights_do_not_load_but_the_other_rules_do_even_alone(dgbench, small):
    dgbench.train(*small, "method=erm", "train.epochs=1")
    folder = dgbench.file("model.json").parent
    zero_a_block(folder / "last.safetensors")
    (folder / "training.json").unlink()
    with pytest.raises(UserError, match=r"last\.safetensors is absent or damaged"):
        load(folder, rule="last")
    assert load(folder).classes == dgbench.record()["classes"]


def test_damaged_weights_of_the_first_release_do_not_load(tmp_path):
    stored = next((CHECKOUT / "tests/fixtures/runs").rglob("source_val.safetensors")).parent
    folder = shutil.copytree(stored, tmp_path / stored.name)
    load(folder)
    zero_a_block(folder / "source_val.safetensors")
    with pytest.raises(UserError, match="is absent or damaged"):
        load(folder)


def test_a_damaged_checkpoint_is_not_resumed(dgbench, small):
    from dgbench import api

    command = [*small, "method=erm"]
    api.train(*command, on_evaluation=lambda line: True)
    zero_a_block(dgbench.file("resume.safetensors"))
    assert "checksum differs). Training starts over" in dgbench.train(*command).err
    dgbench.train(*command, "runs_dir=unbroken")
    assert dgbench.weights() == dgbench.weights("unbroken")


@pytest.mark.parametrize("content", [b"", bytes(64), b"\xff\xfe"], ids=["empty", "zeros", "noise"])
def test_damaged_hashes_in_the_cache_are_computed_again(dgbench, small, content):
    command = [*small, "method=erm", "train.epochs=1"]
    dgbench.train(*command)
    for file in [*dgbench.folder.glob("cache/hashes/*"), *dgbench.folder.glob("cache/digests/*")]:
        file.write_bytes(content)
    assert dgbench.train(*command).trained == 0
    assert dgbench.train(*command, "seed=1").trained == 1


def without_each_key(node, depth):
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 1)):
        rest = copy.deepcopy(node)
        del rest[key]
        yield [key], rest
        if depth > 1 and isinstance(node[key], dict | list):
            for path, inner in without_each_key(node[key], depth - 1):
                changed = copy.deepcopy(node)
                changed[key] = inner
                yield [key, *path], changed


@pytest.mark.slow
def test_a_record_that_lacks_any_one_part_is_shown_or_named_as_damaged(dgbench, small):
    dgbench.train(*small, "method=erm", "train.epochs=1")
    file, crashed = dgbench.file("result.json"), []
    for path, record in without_each_key(dgbench.record(), depth=3):
        file.write_text(json.dumps(record))
        try:
            render(build_report(load_records([file]), View(), list_gaps=True), "markdown")
            dgbench.ok("runs")
        except Exception as error:
            crashed.append((path, repr(error)))
    assert not crashed
