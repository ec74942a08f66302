"""A reviewer who has only an experiment's folder."""

import json
import shutil

import pytest

from tests.support.commands import CHECKOUT
from tests.support.trees import contents

VERIFY = ("reproduce", "experiment=supplement/experiment.yaml", "runs_dir=supplement", "verify=true")


@pytest.fixture
def supplement(dgbench, tree, tmp_path):
    (tmp_path / "study.yaml").write_text(
        "settings: {dataset: folder, dataset.path: images, recipe: demo, train.epochs: 2, target: c}\n"
        "runs: [{method: [erm, dsu]}]\n"
    )
    dgbench.ok("reproduce", "experiment=study.yaml")
    folder = shutil.move(tmp_path / "runs/experiments/study/paper", tmp_path / "supplement")
    shutil.rmtree(tmp_path / "runs")
    return folder


def test_the_folder_alone_gives_its_tables(dgbench, supplement):
    for words in ([], ["experiment=study"]):
        table = dgbench.ok("report", "runs_dir=supplement", "format=markdown", *words).out
        assert table == (supplement / "tables.md").read_text()


def test_verifying_trains_again_each_time_and_changes_nothing(dgbench, supplement, tmp_path):
    before = contents(supplement)
    for _ in range(2):
        result = dgbench.ok(*VERIFY)
        assert (result.trained, "2 of 2 cells match" in result.out) == (2, True)
    assert contents(supplement) == before
    assert not list(tmp_path.rglob("result.json"))


def test_it_carries_the_authors_code_and_keys_and_runs_that_only_when_trusted(dgbench, tree, tmp_path):
    own = shutil.copytree(CHECKOUT / "examples/own_method", tmp_path / "own")
    (own / "helpers").mkdir()
    (own / "helpers/strength.py").write_text("FACTOR = 2\n")
    (own / "style_noise.py").write_text(
        (own / "style_noise.py").read_text() + "\nfrom helpers.strength import FACTOR\n"
    )
    (own / "experiment/study.yaml").write_text("runs: [{method: [erm, style_noise+mixup], target: chalk}]")
    dgbench.ok("reproduce", "--config-dir=own", "experiment=study", "budget=smoke", "train.lr=0.002")
    folder = shutil.move(tmp_path / "runs/experiments/study/smoke", tmp_path / "supplement")
    for gone in (own, tmp_path / "runs"):
        shutil.rmtree(gone)
    assert sorted(file.name for file in folder.rglob("*.py")) == ["strength.py", "style_noise.py"]

    before = contents(folder)
    assert [file for file in folder.rglob("*.*") if str(tmp_path).encode() in file.read_bytes()] == []
    assert "own_code=supplement" in dgbench.refused(*VERIFY)
    assert "2 of 2 cells match" in dgbench.ok(*VERIFY, "own_code=supplement").out
    assert contents(folder) == before


def test_a_folder_cannot_name_code_in_its_experiment(dgbench, supplement, monkeypatch):
    (supplement / "evil.py").write_text("open('ran', 'w')")
    (supplement / "experiment.yaml").write_text("runs: [{method: erm, method._target_: evil.Method}]")
    monkeypatch.chdir(supplement)
    assert "own_code=" in dgbench.refused("reproduce", "experiment=experiment.yaml", "runs_dir=.", "verify=true")
    assert not (supplement / "ran").exists()


def test_a_score_that_was_edited_is_found(dgbench, supplement):
    (file,) = supplement.glob("records/*dsu*")
    record = json.loads(file.read_text())
    score = record["scores"]["source_val"]
    for each in (score, score["metrics"], score["parts"]["c"], score["parts"]["c"]["metrics"]):
        each["accuracy"] = 12.3
    file.write_text(json.dumps(record))
    result = dgbench(*VERIFY)
    (line,) = (line for line in result.out.splitlines() if line.strip().endswith("differs"))
    assert (result.code, "dsu" in line, "12.3" in line, "1 of 2 cells match" in result.out) == (1, True, True, True)


def test_other_settings_are_refused_before_any_training(dgbench, supplement):
    assert "None of these runs" in dgbench.refused(*VERIFY, "train.epochs=3")
    assert "holds no results" in dgbench.refused(*VERIFY, "runs_dir=elsewhere")
