"""The job of `dgbench export`."""

import logging
from pathlib import Path

from omegaconf import DictConfig

from dgbench.cli.run_choice import Changes, RunChoice, one_variant
from dgbench.common.errors import UserError
from dgbench.common.files import output_file
from dgbench.common.validation import validated
from dgbench.config.composer import plain

log = logging.getLogger(__name__)

_DEFAULT_OUTPUT = Path("model.onnx")


class ExportOptions(RunChoice):
    calibrate: bool


def export_job(config: DictConfig, changes: Changes) -> None:
    options = validated(ExportOptions, plain(config))
    output = output_file(options.output or _DEFAULT_OUTPUT, ".onnx")
    if not options.output and output.exists():
        raise UserError(f"{output} exists already. Name another file as output=, or replace it with output={output}.")
    model = options.load(one_variant(changes))

    from dgbench.inference.exporting import require_onnx, write_onnx

    require_onnx()
    difference = write_onnx(model.calibrated() if options.calibrate else model, options.rule, output)
    aligned = "".join(f", at {name} {value}" for name, value in model.test_time.items())
    log.info("Wrote %s%s. It takes N×3×%d×%d RGB values from 0 to 1.", output, aligned, *model.image_size)
    log.info("In onnxruntime its outputs are within %.1e of PyTorch's.", difference)
