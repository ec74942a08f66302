"""The job of `dgbench evaluate`."""

import logging
import sys
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from dgbench.cli.run_choice import Changes, RunChoice, variants
from dgbench.config.arguments import own_config_dirs, parsed
from dgbench.config.composer import plain
from dgbench.config.dataset_files import DatasetConfigs
from dgbench.config.dataset_options import dataset_settings
from dgbench.config.validation import validated, validated_value
from dgbench.data.loaded import LoadedDataset
from dgbench.data.names import match_names
from dgbench.errors import UserError
from dgbench.files import write_atomically
from dgbench.plain_text import csv_text, show, table
from dgbench.plugins import require_trusted
from dgbench.runs.description import Description
from dgbench.settings import Names, as_list

log = logging.getLogger(__name__)

_FOLDERS = ("data_root", "cache_dir")
#: The keys of `dgbench train` that it takes beside `method.*`.
TRAIN_KEYS = ("dataset", "target", *_FOLDERS)


class EvaluateOptions(RunChoice):
    device: str


def evaluate_job(config: DictConfig, changes: Changes) -> None:
    options = validated(EvaluateOptions, plain(config))
    output = options.writable_output(".csv")
    first, *others = variants(changes)
    model = options.load(first)
    for each in others:
        options.load(each)  # tells a bad value before any scoring; keeping every model could fill the memory
    description = model.description
    data = _dataset(description, changes, options.own_code)
    if output and output.exists() and data.settings.path and output.samefile(data.settings.path.expanduser()):
        raise UserError(f"output={output} would replace the dataset's own list. Name another file.")

    from dgbench.engine.device import choose_runtime
    from dgbench.trained.evaluating import Evaluation

    runtime = choose_runtime(options.device, description.precision)
    evaluation = Evaluation(model, data, _targets(description, data, changes), runtime)
    models = chain([model], map(options.load, others))
    lines = [line for each in models for line in evaluation.lines(each, options.rule)]
    show(_as_text(lines))
    if others:
        log.info("Picking the best of these would be selection on test data.")
    if output is not None:
        write_atomically(output, csv_text([lines[0], *(each.values() for each in lines)]))


def _dataset(description: Description, changes: Changes, own_code: Path | None) -> LoadedDataset:
    """The run's own, unless another is named. Either is read at the run's image size."""
    trained = description.dataset
    given = {key: values for key, values in changes.items() if key.partition(".")[0] in ("dataset", *_FOLDERS)}
    for key, values in given.items():
        if key in ("dataset.image_size", "dataset.resample") or len(values) > 1:
            problem = "has several values" if len(values) > 1 else "was fixed when the run was trained"
            raise UserError(f"{key} {problem}. Give one dataset, which is read at the run's own size.")
    name = given.pop("dataset", [None])[0]
    configs = DatasetConfigs(own_config_dirs(sys.argv[1:]))
    overrides = [f"{key}={value}" for key, (value,) in given.items() if name or key in _FOLDERS]
    source = configs.source(name or "demo", overrides)  # if none is named, only for the folders
    if name:
        inherited: dict[str, Any] = {"image_size": trained.image_size, "resample": trained.resample}
        if "dataset.value_range" not in given and source.settings.value_range is None:
            inherited["value_range"] = trained.value_range
        settings = source.settings.model_copy(update=inherited)
    else:
        require_trusted(trained.import_path, "dgbench.data.readers", own_code)
        fields = trained.model_dump(by_alias=False, exclude={"options"}) | trained.options
        for key in given.keys() - set(_FOLDERS):
            field, _, inner = key.removeprefix("dataset.").partition(".")
            value = parsed(given[key][0])
            fields[field] = {**(fields.get(field) or {}), inner: value} if inner else value
        settings = dataset_settings(fields)
    return LoadedDataset(settings, source.data_root, source.cache_dir, trains=False)


def _targets(description: Description, data: LoadedDataset, changes: Changes) -> list[str]:
    """By default those that the run held out, if this is its dataset; else all."""
    everything = [name for name in data.domains if name not in data.sources]
    if "target" not in changes:
        is_another = "dataset" in changes or "dataset.path" in changes
        if is_another or not set(description.targets) <= set(data.domains):
            return everything
        return description.targets or everything
    wanted = validated_value(Names, [name for text in changes["target"] for name in as_list(parsed(text))], "target")
    return everything if wanted == ("all",) else match_names(wanted, data.domains, "target")


def _as_text(lines: Sequence[dict[str, Any]]) -> str:
    def cell(key: str, value: object) -> str:
        if isinstance(value, float) and not key.startswith("method."):
            return f"{value:.1f}"
        return "" if value is None else str(value)

    first = lines[0]
    keys = [key for key in first if key not in ("run", "rule", "dataset")]
    rows = [keys, *([cell(key, line[key]) for key in keys] for line in lines)]
    title = f"Run {first['run']} on {first['dataset']}, in percent, under the rule {first['rule']}"
    return f"{title}\n\n{table(rows, numbers=True)}"
