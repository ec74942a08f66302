"""A trained model as one ONNX file, checked in onnxruntime."""

import json
import logging
import os
import warnings
from importlib.util import find_spec

import numpy as np
import torch
import torch.nn.functional as F

from dgbench import __version__
from dgbench.errors import UserError
from dgbench.runs.record import FORMAT
from dgbench.trained.model import TrainedModel

OPSET = 18
#: Of the largest output. Rounding gives about a thousandth of this.
_TOLERANCE = 1e-3


def require_onnx() -> None:
    if absent := [name for name in ("onnx", "onnxscript", "onnxruntime") if find_spec(name) is None]:
        raise UserError(f"Exporting needs {absent[0]}. In the dgbench clone, run: pip install '.[onnx]'")


def as_onnx(model: TrainedModel, rule: str) -> tuple[bytes, float]:
    """The file's content, and the largest difference between its outputs and PyTorch's."""
    import onnx

    for talkative in ("torch.onnx", "onnxscript"):
        logging.getLogger(talkative).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the exporter's, about its own internals
            program = torch.onnx.export(
                model,
                (_test_images(2, model.image_size),),
                input_names=["images"],
                output_names=["embeddings" if model.embeds else "logits"],
                dynamic_shapes={"images": {0: "batch"}},
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(f"PyTorch cannot export this model ({reason}). Use it through dgbench.load.") from None
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    description = model.description
    metadata = {
        "dgbench_format": FORMAT,
        "dgbench_version": __version__,
        "run_id": description.run_id,
        "rule": rule,
        "method": description.method.name,
        "test_time": model.test_time,
        "classes": None if model.embeds else model.classes,
        "temperature": model.temperature,
        "image_size": model.image_size,
        "resample": description.dataset.resample,
        **description.dataset.model_dump(include={"value_range", "bands", "page"}),
    }
    onnx.helper.set_model_props(proto, {key: json.dumps(value) for key, value in metadata.items()})
    content = proto.SerializeToString()
    return content, _difference(model, content)


def _difference(model: TrainedModel, content: bytes) -> float:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # else the check would report to Microsoft
    import onnxruntime

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    largest = 0.0
    for count in (1, 5):
        images = _test_images(count, model.image_size)
        with torch.no_grad():
            expected = model(images).numpy()
        difference = float(np.abs(session.run(None, {"images": images.numpy()})[0] - expected).max())
        if not difference <= _TOLERANCE * max(1, np.abs(expected).max()):
            raise UserError(
                f"In onnxruntime this model's outputs are off by {difference:.2g}, so nothing was written. "
                "Use it through dgbench.load."
            )
        largest = max(largest, difference)
    return largest


def _test_images(count: int, size: tuple[int, int]) -> torch.Tensor:
    """Smooth blotches, whose styles differ as those of photographs do."""
    return F.interpolate(
        torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(count)), size, mode="bilinear"
    )
