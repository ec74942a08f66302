"""The job of `dgbench evaluate`."""

import logging
from itertools import chain
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from dgbench.cli.adapter_choice import chosen_adapter
from dgbench.cli.dataset_choice import FOLDERS, chosen_dataset, chosen_targets
from dgbench.cli.evaluation_text import as_text
from dgbench.cli.run_choice import Changes, RunChoice, require_no_input, variants
from dgbench.common.errors import UserError
from dgbench.common.files import output_file, write_atomically
from dgbench.common.text import csv_text, show
from dgbench.common.validation import validated
from dgbench.config.composer import plain

log = logging.getLogger(__name__)

#: The keys of `dgbench train` that it takes beside `method.*`.
TRAIN_KEYS = ("dataset", "target", "adapt", *FOLDERS)


class EvaluateOptions(RunChoice):
    per_image: Path | None
    usual_mix: bool
    device: str


def evaluate_job(config: DictConfig, changes: Changes) -> None:
    options = validated(EvaluateOptions, plain(config))
    output, per_image = options.writable_output(".csv"), options.per_image and output_file(options.per_image, ".csv")
    first, *others = variants(changes)
    model = options.load(first)
    for each in others:
        options.load(each)  # tells a bad value before any scoring; keeping every model could fill the memory
    description, adapt = model.description, chosen_adapter(changes, options)
    if per_image and (model.embeds or (output and output.resolve() == per_image.resolve())):
        problem = "is for classifiers" if model.embeds else "and output name one file"
        raise UserError(f"per_image {problem}. Leave it out, or change it.")
    data = chosen_dataset(description, changes, options.own_code)
    for key, file in (("output", output), ("per_image", per_image)):
        require_no_input(key, file, [data.settings.path, description.dataset.path])

    from dgbench.inference.evaluating import Evaluation
    from dgbench.training.device import choose_runtime

    runtime = choose_runtime(options.device, description.precision)
    evaluation = Evaluation(model, data, chosen_targets(description, data, changes), runtime)
    lines: list[dict[str, Any]] = []
    rows: list[dict[str, Any]] = []
    for variant in chain([model], map(options.load, others)):
        scored = evaluation.score(variant, adapt, options.usual_mix)
        lines += evaluation.lines(scored, options.rule)
        rows += evaluation.rows(scored) if per_image else ()
    show(as_text(lines))
    if others:
        log.info("Picking the best of these would be selection on test data.")
    for file, table in ((output, lines), (per_image, rows)):
        if file is not None:
            write_atomically(file, csv_text([table[0], *(each.values() for each in table)]))
