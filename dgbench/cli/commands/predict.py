"""The job of `dgbench predict`."""

import codecs
import csv
import logging
import shutil
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from dgbench.cli.adapter_choice import chosen_adapter
from dgbench.cli.run_choice import Changes, RunChoice, one_variant, require_no_input
from dgbench.common.errors import UserError
from dgbench.common.files import replacing
from dgbench.common.settings import DatasetSettings, as_list
from dgbench.common.validation import validated
from dgbench.config.arguments import parsed
from dgbench.config.composer import plain
from dgbench.data.decoder import SUFFIXES, Decoding
from dgbench.data.readers.files import file_order, walk_images
from dgbench.data.readers.manifest import is_manifest, listed_images

log = logging.getLogger(__name__)

_OF_A_MANIFEST = ("columns.path", "encoding", "files")
_OF_IMAGES = ("value_range", "bands", "page")
#: The keys of `dgbench train` that it takes beside `method.*`.
TRAIN_KEYS = ("adapt", *(f"dataset.{key}" for key in ("ignore", *_OF_A_MANIFEST, *_OF_IMAGES)))


class PredictOptions(RunChoice):
    images: Path | None
    calibrate: bool
    usual_mix: bool
    device: str


def predict_job(config: DictConfig, changes: Changes) -> None:
    options = validated(PredictOptions, plain(config))
    output, images, keys = options.writable_output(".csv"), _existing(options.images), _dataset_keys(changes)
    model = options.load(one_variant(changes))
    if model.embeds:
        raise UserError(
            "A re-identification model has embeddings and no classes. Use dgbench.load or `dgbench export`."
        )
    trained = model.description.dataset
    require_no_input("output", output, [images, trained.path])
    folder, names = _files(images, trained, keys)
    reading = {key: keys[key] for key in _OF_IMAGES if key in keys}
    model.decoding = Decoding.of(validated(DatasetSettings, dict(trained) | reading, "dataset"), model.decoding.strict)
    if "value_range" in reading:
        model.description = model.description.model_copy(update={"fitted_range": False})

    from dgbench.inference.predicting import Labelling
    from dgbench.training.device import choose_runtime

    adapt = chosen_adapter(changes, options)
    labelling = Labelling(
        model.calibrated() if options.calibrate else model, folder, names, choose_runtime(options.device, "fp32")
    )
    _write(labelling.rows(adapt, options.usual_mix), output)
    if output:
        log.info("Wrote a line for each of %d images to %s", len(names), output)


def _dataset_keys(changes: Changes) -> dict[str, Any]:
    given = {key: values for key, values in changes.items() if key.startswith("dataset.")}
    if several := [key for key, values in given.items() if len(values) > 1]:
        raise UserError(f"{several[0]} has several values. Give one, and write a list in brackets.")
    return {key.removeprefix("dataset."): parsed(value) for key, (value,) in given.items()}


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
