"""The job of `dgbench predict`."""

import logging
import sys
from pathlib import Path

from omegaconf import DictConfig

from dgbench.cli.adapter_choice import chosen_adapter
from dgbench.cli.run_choice import Changes, RunChoice, one_variant
from dgbench.config.composer import plain
from dgbench.config.validation import validated
from dgbench.data.images.decode import SUFFIXES, UNSUPPORTED
from dgbench.data.layouts.tree import file_order, walk_images
from dgbench.errors import UserError
from dgbench.files import write_atomically

log = logging.getLogger(__name__)


class PredictOptions(RunChoice):
    images: Path | None
    calibrate: bool
    device: str


def predict_job(config: DictConfig, changes: Changes) -> None:
    options = validated(PredictOptions, plain(config))
    output, (folder, names) = options.writable_output(".csv"), _images(options.images)
    model = options.load(one_variant(changes))
    if model.embeds:
        raise UserError(
            "A re-identification model has embeddings and no classes. Use dgbench.load or `dgbench export`."
        )

    from dgbench.engine.device import choose_runtime
    from dgbench.trained.predicting import label_images

    adapt = chosen_adapter(changes, options)
    if options.calibrate and not adapt:  # the temperature was measured without adapting
        model.calibrated()
    table = label_images(model, folder, names, choose_runtime(options.device, "fp32"), adapt)
    if output is None:
        sys.stdout.write(table)
    else:
        write_atomically(output, table)
        log.info("Wrote a line for each of %d images to %s", len(names), output)


def _images(given: Path | None) -> tuple[Path, list[str]]:
    """A folder, and the paths within it."""
    if given is None:
        raise UserError("Name what to label, as images=FOLDER or images=FILE.")
    path = given.expanduser()
    if path.is_file():
        return path.parent, [path.name]
    if not path.is_dir():
        raise UserError(f"images={given} does not exist. Name a folder of images, or one image.")
    if not (names := sorted(walk_images(path, SUFFIXES + UNSUPPORTED), key=file_order)):
        raise UserError(f"{path} holds no images, at any depth. These are read: {' '.join(SUFFIXES)}")
    return path, names
