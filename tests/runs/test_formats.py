"""Every format that a release wrote has a fixture here, and must keep opening."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession

from dgbench import load
from dgbench.runs.record import FORMAT, DamagedFile, Record

FIXTURES = Path(__file__).parents[1] / "fixtures/runs"
#: The rule under which the stored run chose its epoch. It is part of the id.
AS_STORED = "train.tie_break=earliest"


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    return shutil.copytree(FIXTURES / f"format-{request.param}", tmp_path / "runs")


def test_a_stored_record_opens_whole_and_renders(dgbench, stored):
    path = dgbench.file("result.json")
    content = json.loads(path.read_text())
    assert Record.load(path).model_dump(mode="json").items() >= content.items()
    assert f",{content['scores']['source_val']['accuracy']}," in dgbench.ok("report", "format=csv").out


def test_stored_weights_give_the_stored_predictions(dgbench, small, stored):
    before = dict(np.load(dgbench.file("predictions.npz")))
    shutil.rmtree(dgbench.file("scores"))
    assert dgbench.train(*small, AS_STORED).trained == 0
    after = np.load(dgbench.file("predictions.npz"))
    np.testing.assert_allclose(after["source_val_probabilities"], before["source_val_probabilities"], atol=1e-4)


def test_a_stored_model_loads_and_gives_the_stored_predictions(dgbench, stored, tree):
    model, before = load(dgbench.file("model.json").parent), np.load(dgbench.file("predictions.npz"))
    logits = model(torch.stack([model.preprocess(tree / name) for name in before["images"]]))
    np.testing.assert_allclose(logits.softmax(1).detach(), before["source_val_probabilities"], atol=1e-4)


def test_a_stored_onnx_file_gives_the_stored_predictions_and_new_ones_keep_its_interface(dgbench, stored, tree):
    def interface(session):
        ends = [(each.name, each.type, each.shape) for each in (*session.get_inputs(), *session.get_outputs())]
        metadata = session.get_modelmeta().custom_metadata_map
        return {str(ends), *((key, value) for key, value in metadata.items() if not key.startswith("dgbench_"))}

    run, before = dgbench.file("model.json").parent, np.load(dgbench.file("predictions.npz"))
    old = InferenceSession(stored / "model.onnx")
    images = torch.stack([load(run).preprocess(tree / before["images"][0])])
    logits = torch.from_numpy(old.run(["logits"], {"images": images.numpy()})[0])
    np.testing.assert_allclose(logits.softmax(1), before["source_val_probabilities"][:1], atol=1e-4)
    dgbench.ok("export", f"run={run}", f"output={stored / 'new.onnx'}")
    assert interface(InferenceSession(stored / "new.onnx")) >= interface(old)


def test_a_newer_format_is_refused_by_name(tmp_path):
    (tmp_path / "result.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(DamagedFile, match="needs a newer dgbench"):
        Record.load(tmp_path / "result.json")


@pytest.mark.parametrize("names", [["training.json", "result.json"], ["training.json"]])
def test_a_run_in_a_newer_format_is_never_overwritten(dgbench, small, stored, names):
    for path in map(dgbench.file, names):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1}))
    assert "needs a newer dgbench" in dgbench.refused("train", *small, AS_STORED, "method.alpha=0.1")
