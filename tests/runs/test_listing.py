import json
import shutil

import pytest

from dgbench.runs.folder import RunFolder
from tests.support.commands import CHECKOUT


@pytest.fixture
def add_run(dgbench):
    (stored,) = (CHECKOUT / "tests/fixtures/runs/format-1/folder").iterdir()

    def add(name, **changes):
        folder = shutil.copytree(stored, dgbench.folder / "runs/folder" / name)
        (path,) = folder.rglob("result.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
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


def test_mistakes(dgbench):
    assert "no runs in" in dgbench.refused("runs")
    assert "Did you mean failed?" in dgbench.refused("runs", "status=fail")


def test_it_imports_no_torch(dgbench, add_run):
    add_run("a")
    result = dgbench.finish(dgbench.start("runs", before=["-X", "importtime"]))
    assert "1 done" in result.out
    assert "torch" not in result.out.split()
