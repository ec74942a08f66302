"""Label images with a finished run's model, as CSV with each class's probability.

  dgbench predict run=e57ee6 images=new_photos output=labels.csv

images        a folder, searched at any depth; a manifest, which needs no labels; or one image
dataset.columns.path, dataset.encoding, dataset.files, dataset.ignore
              how to read the manifest or folder, as in `dgbench train`
dataset.value_range, dataset.bands, dataset.page
              how to read the images (default: as the run did)
output        a .csv file (default: standard output)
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
from typing import Any

from dgbench.common.errors import UserError
from dgbench.common.files import output_file, replacing
from dgbench.common.settings import DatasetSettings, as_list
from dgbench.common.validation import validated
from dgbench.config.command import Command, run_command
from dgbench.config.keys import require_single_values, under
from dgbench.data.decoder import SUFFIXES, Decoding
from dgbench.data.readers.files import file_order, walk_images
from dgbench.data.readers.manifest import is_manifest, listed_images
from dgbench.inference.options import METHOD_KEYS, RunOptions, chosen_adapter, one_variant, require_no_input

log = logging.getLogger("dgbench.predict")

_OF_A_MANIFEST = ("columns.path", "encoding", "files")
_OF_IMAGES = ("value_range", "bands", "page")
_DATASET_KEYS = [f"dataset.{key}" for key in ("ignore", *_OF_A_MANIFEST, *_OF_IMAGES)]


class Options(RunOptions):
    images: Path | None = None
    calibrate: bool = True
    usual_mix: bool = False
    device: str = "auto"


def predict(command: Command) -> None:
    options = command.options(Options, also=[*METHOD_KEYS, "adapt", *_DATASET_KEYS])
    output, images = options.output and output_file(options.output, ".csv"), _existing(options.images)
    require_single_values(given := under(command.keys, "dataset"))
    keys = {key.removeprefix("dataset."): value for key, value in given.items()}
    model = options.load(one_variant(command.keys))
    trained = model.settings.dataset
    require_no_input("output", output, [images, trained.path])
    folder, names = _files(images, trained, keys)
    reading = {key: keys[key] for key in _OF_IMAGES if key in keys}
    model.decoding = Decoding.of(validated(DatasetSettings, dict(trained) | reading, "dataset"), model.decoding.strict)
    if "value_range" in reading:
        model.stored.fitted_range = False

    from dgbench.inference.predicting import Labelling
    from dgbench.training.device import choose_runtime

    adapt, runtime = chosen_adapter(command, options), choose_runtime(options.device, "fp32")
    labelling = Labelling(model.calibrated() if options.calibrate else model, folder, names, runtime)
    _write(labelling.rows(adapt, options.usual_mix), output)
    if output:
        log.info("Wrote a line for each of %d images to %s", len(names), output)


def _existing(images: Path | None) -> Path:
    if images is None:
        raise UserError("Name what to label, as images=FOLDER or images=FILE.")
    if not images.expanduser().exists():
        raise UserError(f"images={images} does not exist. Name a folder of images, a manifest, or one image.")
    return images.expanduser()


def _files(path: Path, trained: DatasetSettings, keys: dict[str, Any]) -> tuple[Path, list[str]]:
    """A folder, and the images' paths from there."""
    if path.is_dir():
        ignore = [str(each) for each in as_list(keys.get("ignore") or [])]
        if not (names := sorted(walk_images(path, ignore), key=file_order)):
            raise UserError(f"{path} holds no images, at any depth. These are read: {' '.join(SUFFIXES)}")
        return path, names
    if not is_manifest(path):
        return path.parent, [path.name]
    if trained.path and trained.path.resolve() == path.resolve():  # the run's own is read as it was then
        keys = trained.options | {"columns.path": (trained.options.get("columns") or {}).get("path")} | keys
    how = (None if keys.get(key) is None else str(keys[key]) for key in _OF_A_MANIFEST)
    if not (names := listed_images(path, *how)):
        raise UserError(f"{path} lists no images. Name another manifest.")
    return path.parent, names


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
