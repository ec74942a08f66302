import csv
import io
import sys

import numpy as np
import pytest
from PIL import Image

from dgbench.runs.record import Record
from dgbench.training.tracking.base import prefix_of
from tests.support.reports import lines, markdown

SPY = """
from dgbench.adapters import Adapter

STREAMS = []

class Spy(Adapter):
    def __init__(self, method, sign):
        super().__init__(method)
        self.sign, self.seen = sign, []
        STREAMS.append(self.seen)

    def __call__(self, images):
        logits = self.method(images)
        self.seen.append(logits.argmax(1).tolist())
        return self.sign * logits
"""


@pytest.fixture
def spy(tmp_path):
    (tmp_path / "own/adapt").mkdir(parents=True)
    (tmp_path / "own/spy.py").write_text(SPY)
    (tmp_path / "own/adapt/spy.yaml").write_text("name: spy\n_target_: spy.Spy\nbatch_size: 10\nsign: [-1, 1]\n")
    return ["--config-dir", "own", "adapt=spy"]


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_finished_run_is_scored_again_and_shown_apart(dgbench, small):
    dgbench.train(*small, "eval.oracle=true")
    assert dgbench.train("-m", *small, "eval.oracle=true", "adapt=bn,tent,t3a").trained == 0
    assert len({each["run_id"] for each in dgbench.records()}) == 1
    assert sorted("oracle" in each["scores"] for each in dgbench.records()) == [False, False, False, True]
    plain, adapted = markdown(dgbench).split("with test-time adaptation")
    assert "adapt=" not in plain
    assert all(f"| conststyle adapt={name} |" in adapted for name in ("bn", "tent", "t3a"))
    assert "used the held-out images, though never their labels" in adapted
    assert "Test-time adaptation uses the held-out images" in dgbench.ok("report", "format=latex").out
    assert markdown(dgbench, "rows=[method,backbone]").count("| :-- |") == 2
    assert markdown(dgbench, "rows=[method,adapt]").count("| :-- |") == 1
    assert len(lines(dgbench, "adapt=none")) == len(lines(dgbench, "adapt=tent")) == 1


def test_a_plug_in_is_reset_for_each_domain_and_its_options_are_chosen_on_the_sources(dgbench, small, spy):
    dgbench.train(*small, "method=erm", "train.epochs=8", "target=[b,c]", *spy)
    assert dgbench.record()["scores"]["last"]["adapted_with"] == {"sign": 1}
    streams = sys.modules["spy"].STREAMS
    assert [[len(batch) for batch in stream] for stream in streams[-2:]] == [[10] * 3] * 2
    assert all(len(set(batch)) > 1 for batch in streams[-1])  # the files lie sorted by class


def test_the_targets_labels_change_no_answer(dgbench, small, tree):
    def answers(runs):
        dgbench.train(*small, "method=erm", "adapt=tent", f"runs_dir={runs}")
        return np.load(dgbench.file("predictions.npz", runs))["source_val_probabilities"]

    before = answers("before")
    for file in sorted(tree.glob("c/checks/*"))[:5]:  # into the class before, where they keep their place
        file.rename(tree / "c/bars" / f"z{file.name}")
    np.testing.assert_array_equal(answers("after"), before)


def test_evaluate_and_predict_adapt_as_training_scored(dgbench, small, tree):
    dgbench.train(*small, "adapt=tent", "adapt.batch_size=10")
    record, stored = dgbench.record(), np.load(dgbench.file("predictions.npz"))
    words = [f"run={record['run_id']}", "adapt=tent", "adapt.batch_size=10", "usual_mix=true"]
    result = dgbench.ok("predict", *words, f"images={tree / 'c'}")
    assert "as source validation chose" in result.err
    confidence = [float(row["confidence"]) for row in rows(result.out)]
    np.testing.assert_allclose(confidence, stored["source_val_confidence"], atol=1e-3)
    assert "not plain generalization" in dgbench.ok("evaluate", *words, "output=scores.csv").out
    (line,) = rows((dgbench.folder / "scores.csv").read_text())
    expected = record["scores"]["source_val"]["metrics"]["calibration_error"]
    assert float(line["calibration_error"]) == pytest.approx(expected, abs=1e-2)


def test_batch_statistics_mend_a_shifted_folder_and_spare_one_of_mostly_one_class(dgbench, small):
    random = np.random.default_rng(0)

    def write(folder, dark, light, shift=0):
        for name, level, count in (("dark", 60, dark), ("light", 130, light)):
            (dgbench.folder / folder / name).mkdir(parents=True)
            for number, pixels in enumerate(random.normal(level + shift, 15, (count, 16, 16, 3)).clip(0, 255)):
                Image.fromarray(pixels.astype(np.uint8)).save(dgbench.folder / folder / name / f"{number}.png")

    def accuracy(folder, *words):
        found = rows(dgbench.ok("predict", run, f"images={folder}", *words).out)
        return np.mean([row["image"].startswith(row["prediction"]) for row in found])

    for domain in "abc":
        write(f"shades/{domain}", 30, 30)
    dgbench.train(
        *small, "dataset.path=shades", "dataset.image_size=16", "method=erm", "augment=none", "train.epochs=6"
    )
    run = f"run={dgbench.record()['run_id']}"
    folders = {"shifted": (32, 32, 70), "dark": (64, 0), "light": (0, 64), "mostly": (6, 58), "few": (3, 0)}
    for name, how in folders.items():
        write(name, *how)
    assert accuracy("shifted") == 0.5
    assert min(accuracy(name, "adapt=bn", "usual_mix=true") for name in ("dark", "light")) < 0.7
    for adapter in ("adapt=bn", "adapt=tent"):
        assert {name: accuracy(name, adapter) for name in folders} == pytest.approx(dict.fromkeys(folders, 1), abs=0.1)
    dgbench.ok("evaluate", run, "dataset.path=mostly", "adapt=bn", "output=scores.csv")
    (line,) = rows((dgbench.folder / "scores.csv").read_text())
    assert float(line["accuracy"]) == pytest.approx(100 * accuracy("mostly", "adapt=bn"))


@pytest.mark.parametrize("adapter", ["t3a", "bn"])
def test_a_probe_adapts_too(dgbench, pretrained, adapter):
    dgbench.train(*pretrained, "recipe=probe", "train.epochs=2", f"adapt={adapter}")
    assert dgbench.record()["scores"]["last"]["accuracy"] > 34


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("adapt=tnt", "Did you mean tent?"),
        ("adapt=tent adapt.steps=0", "steps a whole number"),
        ("adapt=bn adapt.batch_size=1", "adapt.batch_size"),
    ],
)
def test_mistakes_are_told_before_training(dgbench, small, words, message):
    assert message in dgbench.refused("train", *small, *words.split())


def test_a_final_model_gets_its_options_from_source_validation(dgbench, small, tree):
    dgbench.train(*small, "target=none", "adapt=t3a")
    command = ["predict", f"run={dgbench.record()['run_id']}", f"images={tree}", "adapt=t3a"]
    assert "as source validation chose" in dgbench.ok(*command).err


def test_a_logger_keeps_adapted_scores_apart(dgbench, small):
    dgbench.train("-m", *small, "adapt=none,bn,t3a")
    assert len({prefix_of(Record(**record), ["alpha"]) for record in dgbench.records()}) == 3
