"""A trained model as an ONNX file, checked in onnxruntime."""

import json
import logging
import os
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from dgbench import __version__
from dgbench.common.errors import UserError
from dgbench.inference.model import TrainedModel
from dgbench.runs.record import FORMAT

log = logging.getLogger(__name__)

OPSET = 18
#: Protobuf holds 2 GiB, which must leave room for the graph. Larger weights go into a file of their own.
MOST_BYTES_WITHIN = 2_000_000_000
#: Of the largest output. Rounding gives about a thousandth of this.
_TOLERANCE = 1e-3


def write_onnx(model: TrainedModel, rule: str, output: Path, adapted: dict[str, Any] | None = None) -> float:
    """Returns the largest difference between the file's outputs and PyTorch's."""
    from onnxscript import ir

    exported = _exported(model, rule, adapted).model
    size = sum(each.const_value.nbytes for each in exported.graph.initializers.values() if each.const_value is not None)
    weights = output.with_name(f"{output.name}.data") if size > MOST_BYTES_WITHIN else None
    if weights and weights.exists():
        raise UserError(
            f"This model's weights need a file of their own, but {weights} exists. Delete it, or change output."
        )
    with tempfile.TemporaryDirectory(prefix=".", dir=output.parent) as folder:
        draft = Path(folder, output.name)
        ir.save(exported, draft, format="protobuf", external_data=weights.name if weights else None)
        difference = _difference(model, draft)
        if weights:
            draft.with_name(weights.name).replace(weights)
            log.info(
                "Its weights pass ONNX's limit of 2 GB for one file, and are in %s. Keep the two together.", weights
            )
        draft.replace(output)
    return difference


def _exported(model: TrainedModel, rule: str, adapted: dict[str, Any] | None) -> torch.onnx.ONNXProgram:
    for talkative in ("torch.onnx", "onnxscript"):
        logging.getLogger(talkative).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the exporter's, about its own internals
            program = torch.onnx.export(
                model,
                (_test_images(2, model.image_size),),
                input_names=["images"],
                output_names=[model.task.output_name],
                dynamic_shapes={"images": {0: "batch"}},
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(f"PyTorch cannot export this model ({reason}). Use it through dgbench.load.") from None
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    settings = model.settings
    metadata = {
        "dgbench_format": FORMAT,
        "dgbench_version": __version__,
        "run_id": model.stored.run_id,
        "rule": rule,
        "method": settings.method.name,
        "adapt": adapted,
        "test_time": model.test_time,
        "task": settings.task.name,
        **model.task.exported(model.classes),
        "temperature": model.temperature,
        "image_size": model.image_size,
        "resample": settings.dataset.resample,
        **settings.dataset.model_dump(include={"value_range", "bands", "page"}),
    }
    program.model.metadata_props.update({key: json.dumps(value) for key, value in metadata.items()})
    return program


def _difference(model: TrainedModel, file: Path) -> float:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # else the check would report to Microsoft
    import onnxruntime

    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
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
