"""Write a finished run's model as an ONNX file, with its normalisation and ConstStyle's test-time alignment.

  dgbench export run=e57ee6 output=model.onnx

output        a .onnx file (default: model.onnx, if there is none yet)
adapt, images bn, tent or t3a: first adapt it to these images, as `dgbench predict` would, with the same keys
calibrate     false leaves the confidence as the network gives it (default: true)
run           a run id or its beginning, a run's folder, or a result.json
rule          whose weights: source_val (default) or last
method.alpha  ConstStyle's test-time alpha (default: the run's)
runs_dir      where ids are looked up (default: DGBENCH_RUNS, else ./runs)
own_code      the folder of your own method or backbone, if the run has one
"""

import logging
from pathlib import Path

from dgbench.common.errors import UserError
from dgbench.common.files import output_file
from dgbench.config.command import Command, run_command
from dgbench.inference.options import IMAGE_KEYS, METHOD_KEYS, RunOptions, chosen_adapter, labelling_of, one_variant

log = logging.getLogger("dgbench.export")


class Options(RunOptions):
    calibrate: bool = True
    images: Path | None = None
    usual_mix: bool = False


def export(command: Command) -> None:
    options = command.options(Options, also=[*METHOD_KEYS, "adapt", *IMAGE_KEYS])
    output = output_file(options.output or Path("model.onnx"), ".onnx")
    if not options.output and output.exists():
        raise UserError(f"{output} exists already. Name another file as output=, or replace it with output={output}.")
    adapt = chosen_adapter(command, options)
    if (adapt is None) != (options.images is None):
        raise UserError("adapt and images go together: the first says how to adapt, and the second to what. Give both.")
    model = options.load(one_variant(command.keys))
    if adapt and options.images:
        model.method = labelling_of(model, options.images, command.keys, "cpu").adapted_method(adapt, options.usual_mix)
    elif options.calibrate:  # the temperature was measured without adapting
        model.calibrated()

    from dgbench.inference.exporting import write_onnx

    difference = write_onnx(model, options.rule, output, adapt.as_config() if adapt else None)
    aligned = "".join(f", at {name} {value}" for name, value in model.test_time.items())
    log.info("Wrote %s%s. It takes N×3×%d×%d RGB values from 0 to 1.", output, aligned, *model.image_size)
    log.info("In onnxruntime its outputs are within %.1e of PyTorch's.", difference)


if __name__ == "__main__":
    run_command(export, __doc__)
