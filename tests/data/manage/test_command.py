import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dgbench.common.places import CONFIG_DIR
from dgbench.config.datasets import DatasetConfigs
from dgbench.data.manage.source import Source, status_of
from tests.support.trees import write_tree


def states(result):
    return dict(line.split()[:2] for line in result.out.split("\n\n")[1].splitlines()[1:])


def test_every_dataset_is_listed_and_none_found_in_an_empty_root(dgbench, tmp_path):
    listed = states(dgbench.ok("data", "list"))
    assert listed.keys() == {file.stem for file in (CONFIG_DIR / "dataset").glob("*.yaml")}
    assert set(listed.values()) == {"absent", "-"}
    assert not (tmp_path / "data").exists()


def test_found_and_incomplete_are_told_apart(dgbench, toy, tmp_path):
    root = write_tree(tmp_path / "data" / "toy", domains=("a", "b"))
    assert states(dgbench.ok("data", "list", *toy())) == {"toy": "found"}
    (root / "a/bars/00.bmp").unlink()
    result = dgbench.ok("data", "list", *toy())
    assert states(result) == {"toy": "incomplete"}
    assert "images in a: 29, officially 30" in result.out
    shutil.rmtree(root / "b")
    assert "lacks the domain b" in dgbench.ok("data", "list", *toy()).out


def test_the_list_does_not_wait_for_a_large_dataset(dgbench, toy, tmp_path, monkeypatch):
    write_tree(tmp_path / "data" / "toy", domains=("a", "b"), count=1)
    monkeypatch.setattr("dgbench.data.manage.source.SECONDS_PER_DATASET", 0.05)
    monkeypatch.setattr("dgbench.data.readers.benchmark.scan_domain", lambda *arguments: time.sleep(20))
    assert states(dgbench.ok("data", "list", *toy())) == {"toy": "present"}


def test_a_reader_out_of_time_is_stopped_also_from_another_thread(monkeypatch):
    stopped = threading.Event()

    def read_for_ever(source):
        try:
            while True:
                time.sleep(0.001)
        finally:
            stopped.set()

    monkeypatch.setattr(Source, "read", read_for_ever)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(status_of, DatasetConfigs([]).source("pacs", {}), 0.2).result().state == "present"
    assert stopped.wait(300)


@pytest.mark.parametrize("arguments", [[], ["--help"], ["check", "pacs", "-h"]])
def test_the_help_shows_the_actions(dgbench, arguments):
    assert "dgbench data import ARCHIVE" in dgbench.ok("data", *arguments).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("chekc", "Did you mean check?"),
        ("check", "Name a dataset"),
        ("check pac", "Did you mean pacs?"),
        ("check pacs", "pacs was not found"),
        ("check dataset=pacs", "pacs was not found"),
        ("check pacs dataset=vlcs", "Both pacs and vlcs name a dataset. Give one"),
        ("check pacs dataroot=x", "Did you mean data_root?"),
        ("check pacs data_root=", "has no value"),
        ("check pacs dataset.domain=photo", "Did you mean domains?"),
        ("check pacs dataset.domains=photo,sketch", "write a list"),
        ("check pacs dataset.limit=0", "is not allowed"),
        ("check pacs --force", "--force"),
        ("check pacs --config-dir nowhere", "not a folder"),
        ("check pacs --config-dir", "expected one argument"),
        ("list dataset.path=x", "Say which"),
        ("list output=x.png", "contact sheet"),
        ("import dataset=pacs", "Name the file"),
        ("import nowhere.zip dataset=pacs", "not a file"),
        ("import . dataset=pacs", "dataset.path"),
        ("download demo", "nothing to download"),
    ],
)
def test_a_mistake_gives_one_message(dgbench, arguments, message):
    assert message in dgbench.refused("data", *arguments.split())


def test_the_module_runs_without_torch(dgbench, tree):
    process = dgbench.start("data", "check", "folder", f"dataset.path={tree}", before=["-X", "importtime"])
    result = dgbench.finish(process)
    assert result.code == 0, result.out
    assert "90 images in 3 domains" in result.out
    assert "torch" not in {line.rpartition("|")[2].strip() for line in result.out.splitlines()}
