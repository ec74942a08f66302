"""The job of `dgbench export`."""

import logging

from omegaconf import DictConfig

from dgbench.cli.run_choice import Changes, RunChoice, one_variant
from dgbench.config.composer import plain
from dgbench.config.validation import validated
from dgbench.errors import UserError
from dgbench.files import write_atomically

log = logging.getLogger(__name__)


class ExportOptions(RunChoice):
    calibrate: bool


def export_job(config: DictConfig, changes: Changes) -> None:
    options = validated(ExportOptions, plain(config))
    if (output := options.writable_output(".onnx")) is None:
        raise UserError("Name the file to write, as output=model.onnx.")
    model = options.load(one_variant(changes))

    from dgbench.trained.exporting import as_onnx, require_onnx

    require_onnx()
    content, difference = as_onnx(model.calibrated() if options.calibrate else model, options.rule)
    write_atomically(output, content)
    aligned = "".join(f", at {name} {value}" for name, value in model.test_time.items())
    log.info("Wrote %s%s. It takes N×3×%d×%d RGB values from 0 to 1.", output, aligned, *model.image_size)
    log.info("In onnxruntime its outputs are within %.1e of PyTorch's.", difference)
