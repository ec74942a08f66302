"""Whatever a release stored still reports, loads, predicts, exports and resumes.

`fixtures/runs` has one run for each format. Commit d952061 wrote `fixtures/release-1`, and aa20b79 `release-2`, each
with its own code and on the images of `tree`. Their folder was then cut from the paths in `model.json`.
"""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession

from dgbench import load
from tests.support.people import few_files, write_people
from tests.support.released import losses

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMATS = sorted(f"runs/{folder.name}" for folder in FIXTURES.glob("runs/format-*"))

#: Those releases broke ties so, and the rule is part of a run's id.
_COMMON = "dataset=folder dataset.path=images target=c train.epochs=3 train.batch_size=8 train.tie_break=earliest"
CNN = f"{_COMMON} recipe=demo augment=flip_zoom method=conststyle"
_VIT = (
    f"{_COMMON} method=erm dataset.image_size=32 backbone=test_vit backbone.mean=[0.5,0.5,0.5] "
    "backbone.std=[0.5,0.5,0.5] +backbone.options.patch_size=8 +backbone.options.embed_dim=16 +backbone.options.depth=1"
)
PROBE = f"{_VIT} recipe=probe backbone.weights=vit.safetensors"
LORA = f"{_VIT} recipe=lora backbone.weights=vit.safetensors augment=strong"  # that recipe's at the time
SWAD = f"{_VIT} recipe=demo backbone.weights=none train.average=swad"

#: The finished runs that a command still names, each with that command.
REPEATABLE = dict.fromkeys([*FORMATS, "release-2/finished"], CNN) | {"release-2/probe": PROBE, "release-2/lora": LORA}
CLASSIFIERS = [*REPEATABLE, "release-1/swad", "release-2/swad", "release-2/swad-dense", "release-2/merged"]
REID = "release-2/reid"
STOPPED = ["release-1/half-done", "release-2/stopped", "release-2/lora-stopped", "release-2/swad-stopped"]


@pytest.fixture
def restore(dgbench, tree):
    """Copies stored runs to `runs`, beside what they were trained from, and gives the first one's folder."""
    shutil.copy(FIXTURES / "release-2/vit.safetensors", dgbench.folder)

    def copy(*names):
        for name in names:
            shutil.copytree(FIXTURES / name, dgbench.folder / "runs", dirs_exist_ok=True)
        return next(dgbench.folder.glob("runs/*/*/scores")).parent

    return copy


def stored_predictions(run):
    """Of the score without adaptation."""
    (plain,) = (file for file in run.rglob("result.json") if "adapt" not in json.loads(file.read_text())["config"])
    return dict(np.load(plain.with_name("predictions.npz")))


def preprocessed(model, tree, predictions):
    return torch.stack([model.preprocess(tree / name) for name in predictions["images"]])


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def interface(session):
    ends = [(each.name, each.type, each.shape) for each in (*session.get_inputs(), *session.get_outputs())]
    metadata = session.get_modelmeta().custom_metadata_map
    return {str(ends), *((key, value) for key, value in metadata.items() if not key.startswith("dgbench_"))}


@pytest.mark.parametrize("name", [*CLASSIFIERS, REID])
def test_it_reports_every_score(dgbench, restore, name):
    restore(name)
    table = dgbench.ok("report", "format=csv").out
    assert len(rows(table)) >= len(dgbench.records()) > 0
    for record in dgbench.records():
        assert f",{record['scores']['source_val']['accuracy']}," in table


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_it_loads_and_predicts_what_it_did(dgbench, restore, tree, name):
    run = restore(name)
    then, model = stored_predictions(run), load(run, calibrate=False)
    logits = model(preprocessed(model, tree, then)).detach()
    np.testing.assert_allclose(logits.softmax(1), then["source_val_probabilities"], atol=1e-4)

    labelled = rows(dgbench.ok("predict", f"run={run}", "images=images/c", "calibrate=false").out)
    now = {f"c/{row['image']}": float(row["confidence"]) for row in labelled}
    np.testing.assert_allclose([now[image] for image in then["images"]], then["source_val_confidence"], atol=1e-4)


def test_a_reid_model_loads_and_ranks_as_it_did(dgbench, restore):
    run = restore(REID)
    write_people(dgbench.folder / "data", few_files())
    assert load(run)(torch.rand(2, 3, 32, 32)).shape == (2, 16)
    dgbench.ok("evaluate", f"run={run}", "output=scores.csv")
    (scores,) = rows(Path("scores.csv").read_text())
    then = dgbench.record()["scores"]["source_val"]["metrics"]["mAP"]
    assert float(scores["mAP"]) == pytest.approx(then, abs=2)  # another JPEG library gives other pixels


@pytest.mark.slow
@pytest.mark.parametrize("name", [*CLASSIFIERS, REID])
def test_it_exports_what_it_loads(dgbench, restore, name):
    run, images = restore(name), torch.rand(2, 3, 32, 32)
    dgbench.ok("export", f"run={run}", "output=model.onnx")
    exported = InferenceSession("model.onnx").run(None, {"images": images.numpy()})[0]
    np.testing.assert_allclose(exported, load(run)(images).detach(), atol=1e-3)


def test_a_stored_onnx_file_gives_the_stored_predictions_and_new_ones_keep_its_interface(dgbench, restore, tree):
    run = restore("runs/format-1")
    then, old = stored_predictions(run), InferenceSession("runs/model.onnx")
    logits = torch.from_numpy(old.run(["logits"], {"images": preprocessed(load(run), tree, then)[:1].numpy()})[0])
    np.testing.assert_allclose(logits.softmax(1), then["source_val_probabilities"][:1], atol=1e-4)
    dgbench.ok("export", f"run={run}", "output=new.onnx")
    assert interface(InferenceSession("new.onnx")) >= interface(old)


@pytest.mark.parametrize(("name", "command"), REPEATABLE.items(), ids=REPEATABLE)
def test_its_command_finds_its_weights_and_scores_them_as_it_did(dgbench, restore, name, command):
    run = restore(name)
    then = stored_predictions(run)["source_val_probabilities"]
    shutil.rmtree(run / "scores")
    assert dgbench.train(*command.split()).trained == 0
    np.testing.assert_allclose(stored_predictions(run)["source_val_probabilities"], then, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("release-1/half-done", f"{CNN} train.optimizer=sgd"),
        ("release-2/stopped", CNN),
        ("release-2/lora-stopped", LORA),
    ],
    ids=["after an epoch", "within an epoch", "lora"],
)
def test_a_stopped_run_goes_on_to_the_end_of_an_unbroken_one(dgbench, restore, name, command):
    restore(name)
    seconds = [line["seconds"] for line in dgbench.record()["history"]]
    assert "resuming" in dgbench.train(*command.split()).err
    history = dgbench.record()["history"]
    assert [line["step"] for line in history] == [6, 12, 18]
    assert [line["seconds"] for line in history[: len(seconds)]] == seconds
    dgbench.train(*command.split(), "runs_dir=unbroken")
    # Another processor trained the first part, and Adam magnifies its rounding.
    assert losses(dgbench.record()) == pytest.approx(losses(dgbench.record("unbroken")), rel=0.03)


@pytest.mark.parametrize("name", STOPPED)
def test_a_stopped_run_is_listed_as_stopped(dgbench, restore, name):
    restore(name)
    assert dgbench.record()["run_id"][:6] in dgbench.ok("runs", "status=stopped").out


def test_analyze_draws_a_run_of_the_first_format(dgbench, restore):
    run = restore("runs/format-1")
    dgbench.ok("analyze", f"run={run}", "images_per_class=4", "positions=[1]")
    assert {row["domain"] for row in rows(dgbench.file("distances.csv").read_text())} == {"a", "b", "c"}


@pytest.mark.parametrize("name", ["runs/format-1", "release-2/finished"])
def test_reading_rewrites_nothing(dgbench, restore, name):
    run = restore(name)
    before = {file: file.read_bytes() for file in run.rglob("*") if file.is_file()}
    load(run)
    dgbench.ok("runs")
    dgbench.ok("report")
    dgbench.ok("predict", f"run={run}", "images=images/c")
    dgbench.ok("evaluate", f"run={run}")
    assert dgbench.train(*CNN.split()).trained == 0
    assert [file for file, content in before.items() if file.read_bytes() != content] == []


@pytest.mark.parametrize("older", ["release-1/swad", "release-2/swad"])
def test_the_older_swad_keeps_a_label_of_its_own(dgbench, restore, older):
    restore(older, "release-2/swad-dense")
    table = dgbench.ok("report").out
    assert set(re.findall(r"average=(\w+)", table)) == {"swad", "swad_epochs"}


def test_an_unfinished_run_of_the_older_swad_starts_again(dgbench, restore):
    restore("release-2/swad-stopped")
    result = dgbench.train(*SWAD.split())
    assert "starts again" in result.err
    assert result.trained == 1


def test_the_format_that_is_written_has_a_fixture(dgbench, small):
    dgbench.train(*small, "train.epochs=1", "method=erm")
    assert f"runs/format-{dgbench.record()['format']}" == FORMATS[-1]


@pytest.mark.parametrize("names", [["training.json", "result.json"], ["training.json"]])
def test_a_run_in_a_newer_format_is_refused_and_never_overwritten(dgbench, restore, names):
    restore(FORMATS[-1])
    for path in map(dgbench.file, names):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": len(FORMATS) + 1}))
    assert "needs a newer dgbench" in dgbench.refused("train", *CNN.split(), "method.alpha=0.1")
