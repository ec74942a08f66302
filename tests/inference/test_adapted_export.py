"""A model that has adapted to a site's images can be exported, and then needs no batch."""

import csv
import io
import json

import numpy as np
import pytest
import torch
from onnxruntime import InferenceSession
from PIL import Image

from dgbench import load


@pytest.mark.parametrize("adapter", ["bn", "t3a", pytest.param("tent", marks=pytest.mark.slow)])
def test_it_labels_single_images_as_the_adapter_does(dgbench, small, tree, adapter):
    dgbench.train(*small, "method=erm")
    run, files = dgbench.record()["run_id"], sorted(tree.glob("c/*/*"))
    for file in files:  # a dim site
        Image.open(file).point(lambda value: 90 + value // 4).save(file)
    words = [f"run={run}", f"images={tree}/c", f"adapt={adapter}", "usual_mix=true"]
    rows = list(csv.DictReader(io.StringIO(dgbench.ok("predict", *words).out)))
    dgbench.ok("export", *words)
    model, session = load(run, calibrate=False), InferenceSession("model.onnx")
    images = torch.stack([model.preprocess(file) for file in files])
    exported = torch.from_numpy(
        np.concatenate([session.run(None, {"images": each[None].numpy()})[0] for each in images])
    )
    adapted = torch.tensor([[float(row[f"p({name})"]) for name in model.classes] for row in rows])
    gap, plain_gap = ((each.softmax(1) - adapted).abs().max() for each in (exported, model(images)))
    assert gap < 0.03 < plain_gap
    assert json.loads(session.get_modelmeta().custom_metadata_map["adapt"])["name"] == adapter


def test_an_adapter_needs_images(dgbench):
    assert "Give both" in dgbench.refused("export", "run=x", "adapt=bn")
