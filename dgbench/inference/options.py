"""What the commands that use a finished run share: which model, which adapter, and which labelled images."""

import glob
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from dgbench.common.errors import UserError
from dgbench.common.places import default_runs_dir
from dgbench.common.plugins import require_trusted
from dgbench.common.settings import LABEL_KEYS, AdaptSettings, DatasetSettings, Section, as_list
from dgbench.common.text import as_word
from dgbench.common.validation import validated
from dgbench.config.command import Command
from dgbench.config.composer import Composer, set_key
from dgbench.config.datasets import DatasetConfigs
from dgbench.config.keys import Keys, combinations, require_single_values, under
from dgbench.config.options import adapt_settings, dataset_settings
from dgbench.config.resolve import folders_of
from dgbench.data.decoder import SUFFIXES, Decoding
from dgbench.data.loaded import LoadedDataset
from dgbench.data.readers.files import file_order, walk_images
from dgbench.data.readers.manifest import is_manifest, listed_images, titles_that_fit
from dgbench.data.readers.mask_folders import pairs_of_folders
from dgbench.data.readers.own import inherited_options
from dgbench.runs.folder import RunFolder, find_run
from dgbench.runs.record import StoredModel
from dgbench.tasks.base import task_of

if TYPE_CHECKING:
    from dgbench.inference.model import TrainedModel
    from dgbench.inference.predicting import Labelling

log = logging.getLogger(__name__)

#: The test-time options. The usual one is spelt out, so that it is suggested for `alpha`.
METHOD_KEYS = ("method", "method.alpha")
#: The keys of `dgbench train` that say which images.
DATA_KEYS = ("dataset", "data_root", "cache_dir")
_OF_A_MANIFEST = ("columns.path", "encoding", "files")
_OF_IMAGES = ("value_range", "bands", "page")
#: Those that say how to read images without labels.
IMAGE_KEYS = [f"dataset.{key}" for key in ("ignore", *_OF_A_MANIFEST, *_OF_IMAGES)]
#: The first line of what `predict` writes, of `evaluate`'s scores, and of its rows for each image.
_OUR_HEADER = re.compile(rb"image,.*,problem\n|run,rule,|(.*,)?image,domain,.*(prediction|dice\()")


class RunOptions(Section):
    run: str | None = None
    rule: Literal["source_val", "last"] = "source_val"
    runs_dir: Path = Field(default_factory=default_runs_dir)
    own_code: Path | None = None
    output: Path | None = None

    def folder(self) -> RunFolder:
        if not self.run:
            raise UserError("Name a run, as run=ID or run=FOLDER. `dgbench runs` lists them.")
        return find_run(self.run, self.runs_dir.expanduser())[0]

    def load(self, test_time: Mapping[str, Any]) -> "TrainedModel":
        self.folder()  # a mistake is told before torch is imported
        from dgbench.inference.loading import load_model

        return load_model(self.run or "", self.rule, self.runs_dir, self.own_code, test_time)


def variants(keys: Keys) -> list[dict[str, Any]]:
    """Every combination of the `method.*` values."""
    if "method" in keys:
        raise UserError("The run has its method already. Set only its test-time options, such as method.alpha.")
    return list(combinations({key.removeprefix("method."): value for key, value in under(keys, "method").items()}))


def one_variant(keys: Keys) -> dict[str, Any]:
    first, *others = variants(keys)
    if others:
        raise UserError("This command takes one value of each option. `dgbench evaluate` compares several.")
    return first


def chosen_adapter(command: Command, run: RunOptions) -> AdaptSettings | None:
    """With one value for each option: that which `dgbench train` chose for this run, or else the first."""
    if not (given := under(command.keys, "adapt")):
        return None
    require_single_values(given, "Give one, since only `dgbench train -m` compares several")
    settings = adapt_settings(Composer(command.config_dirs).values(given)["adapt"])
    if settings is None or len(settings.candidates) == 1:
        return settings
    records = [each for each in run.folder().finished_records() if each.config.get("adapt") == settings.as_config()]
    options = next(filter(None, (each.scores[run.rule].adapted_with for each in records)), settings.candidates[0])
    why = "as source validation chose" if records else f"its default; `dgbench train adapt={settings.name}` chooses one"
    log.info(
        "Adapting by %s with %s, %s.", settings.name, " ".join(f"{k}={as_word(v)}" for k, v in options.items()), why
    )
    return settings.model_copy(update={"options": {name: (value,) for name, value in options.items()}})


def chosen_dataset(
    stored: StoredModel, command: Command, own_code: Path | None, has_moved: bool = False
) -> LoadedDataset:
    """The run's own, unless the command names another. Either is read at the run's image size.

    With `has_moved`, a `dataset.path` names the run's own images in another place.
    """
    trained, given = stored.settings.dataset, under(command.keys, *DATA_KEYS)
    require_single_values(given, "Give one dataset")
    if fixed := under(given, "dataset.image_size", "dataset.resample"):
        raise UserError(f"{next(iter(fixed))} was fixed when the run was trained. The images are read at its own size.")
    is_new = names_other_images(given) and not has_moved
    task = task_of(stored.settings.task)
    if name := given.pop("dataset", None):
        settings = DatasetConfigs(command.config_dirs).source(str(name), given).settings
        unset = [
            key
            for key in (*_OF_IMAGES, *LABEL_KEYS)
            if f"dataset.{key}" not in given and getattr(settings, key) is None
        ]
        inherited = {key: getattr(trained, key) for key in ("image_size", "resample", *unset)}
        if name == "folder" and settings.path:
            inherited["options"] = inherited_options(settings.path.expanduser(), settings.options, trained.options)
        settings = settings.model_copy(update=inherited)
    else:
        require_trusted(trained.import_path, own_code)
        values = {"dataset": trained.model_dump(by_alias=False, exclude={"options"}) | trained.options}
        for key, value in under(given, "dataset").items():
            set_key(values, f"+{key}", value)
        settings = dataset_settings(values["dataset"])
    # The run's own folders count for as long as they are there.
    own = {key: folder for key in ("data_root", "cache_dir") if (folder := getattr(stored.settings, key)).is_dir()}
    folders = folders_of(own | given)
    is_fitted = stored.fitted_range and "dataset.value_range" not in given
    if is_fitted:
        settings = settings.model_copy(update={"value_range": None})
    data = LoadedDataset(settings, folders["data_root"], folders["cache_dir"], trains=False, is_new=is_new, task=task)
    return data.read_within(trained.value_range) if is_fitted and trained.value_range else data


def names_other_images(keys: Keys) -> bool:
    return "dataset" in keys or "dataset.path" in keys


def labelling_of(model: "TrainedModel", images: Path, given: Keys, device: str) -> "Labelling":
    """`images` is a folder, a manifest or one image."""
    from dgbench.inference.predicting import Labelling
    from dgbench.training.device import choose_runtime

    if not images.expanduser().exists():
        raise UserError(f"images={images} does not exist. Name a folder of images, a manifest, or one image.")
    require_single_values(given := under(given, "dataset"))
    keys, trained = {key.removeprefix("dataset."): value for key, value in given.items()}, model.settings.dataset
    reading = {key: keys[key] for key in _OF_IMAGES if key in keys}
    model.decoding = Decoding.of(validated(DatasetSettings, dict(trained) | reading, "dataset"), model.decoding.strict)
    model.stored.fitted_range &= "value_range" not in reading
    if model.task.label_kind == "mask" and images.expanduser().is_dir():
        masks = [glob.escape(str(folder)) for _, folder in pairs_of_folders(images.expanduser())]
        keys["ignore"] = [*as_list(keys.get("ignore") or []), *masks]
    return Labelling(model, *_files(images.expanduser(), trained, keys), choose_runtime(device, "fp32"))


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
        keys = trained.options | keys
    title, encoding, files = (None if keys.get(key) is None else str(keys[key]) for key in _OF_A_MANIFEST)
    if not title and (earlier := trained.options.get("columns", {}).get("path")):
        title = earlier if titles_that_fit(path, {"path": earlier}, encoding) else None
    if not (names := listed_images(path, title, encoding, files)):
        raise UserError(f"{path} lists no images. Name another manifest.")
    return path.parent, names


def require_replaceable(key: str, output: Path | None, datasets: Sequence[Path | None]) -> None:
    """Only an earlier output is replaced, since any other table may be the only copy of somebody's labels."""
    if output is None or not output.exists():
        return
    inputs = [path.expanduser() for path in datasets if path and path.expanduser().exists()]
    # Readers find a metadata.csv without being told, so it is spared wherever it lies.
    if output.name.lower() == "metadata.csv" or any(map(output.samefile, inputs)):
        raise UserError(f"{key}={output} would replace the dataset's own list. Name another file.")
    with output.open("rb") as file:
        header = file.readline()
    if header and not _OUR_HEADER.match(header):
        raise UserError(f"{key}={output} would replace a table that is no earlier output. Name another file.")
