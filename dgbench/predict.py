"""Label images with a finished run's model, as CSV or as a mask for each.

  dgbench predict run=e57ee6 images=new_photos output=labels.csv

images        a folder, searched at any depth; a manifest, which needs no labels; or one image
dataset.columns.path, dataset.encoding, dataset.files, dataset.ignore
              how to read the manifest or folder, as in `dgbench train`
dataset.value_range, dataset.bands, dataset.page
              how to read the images (default: as the run did)
output        a .csv file (default: standard output); for segmentation, a folder for the masks
calibrate     false leaves the confidence as the network gives it (default: true)
adapt         bn, tent or t3a: adapt to these images while labelling them; adapt.KEY sets its options
usual_mix     true if the images have about the training mix of classes, so that bn and tent are never set aside
run           a run id or its beginning, a run's folder, or a result.json
rule          whose weights: source_val (default) or last
method.alpha  ConstStyle's test-time alpha (default: the run's)
runs_dir      where ids are looked up (default: DGBENCH_RUNS, else ./runs)
own_code      the folder of your own method or backbone, if the run has one
device        auto, cpu, mps, cuda or cuda:N
"""

import codecs
import csv
import logging
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from dgbench.common.errors import UserError
from dgbench.common.files import output_file, replacing
from dgbench.config.command import Command, run_command
from dgbench.inference.options import (
    IMAGE_KEYS,
    METHOD_KEYS,
    RunOptions,
    chosen_adapter,
    labelling_of,
    one_variant,
    require_replaceable,
)

if TYPE_CHECKING:
    from dgbench.inference.model import TrainedModel

log = logging.getLogger("dgbench.predict")


class Options(RunOptions):
    images: Path | None = None
    calibrate: bool = True
    usual_mix: bool = False
    device: str = "auto"


def predict(command: Command) -> None:
    options = command.options(Options, also=[*METHOD_KEYS, "adapt", *IMAGE_KEYS])
    if options.images is None:
        raise UserError("Name what to label, as images=FOLDER or images=FILE.")
    model = options.load(one_variant(command.keys))
    if model.task.label_kind == "mask":
        _predict_masks(model, options.images, options, command)
        return
    output = options.output and output_file(options.output, ".csv")
    require_replaceable("output", output, [options.images, model.settings.dataset.path])
    labelling = labelling_of(
        model.calibrated() if options.calibrate else model, options.images, command.keys, options.device
    )
    adapt = chosen_adapter(command, options)
    _write(labelling.rows(adapt, options.usual_mix), output)
    if output:
        log.info("Wrote a line for each of %d images to %s", len(labelling.names), output)


def _predict_masks(model: "TrainedModel", images: Path, options: Options, command: Command) -> None:
    if options.output is None or options.output.suffix.lower() in (".csv", ".png"):
        raise UserError("This model gives a mask for each image. Name a folder for them, as output=FOLDER.")
    if chosen_adapter(command, options):
        model.task.require_classes("An adapter", "Leave out adapt.")
    count = labelling_of(model, images, command.keys, options.device).write_masks(options.output.expanduser())
    log.info("Wrote a mask for each of %d images to %s", count, options.output)


def _write(rows: Iterable[Iterable[object]], output: Path | None) -> None:
    """All of them or, after an error, none."""
    if output:
        with replacing(output) as file:
            csv.writer(codecs.getwriter("utf-8")(file), lineterminator="\n").writerows(rows)
    else:
        with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as text:
            csv.writer(text, lineterminator="\n").writerows(rows)
            text.seek(0)
            shutil.copyfileobj(text, sys.stdout)


if __name__ == "__main__":
    run_command(predict, __doc__)
