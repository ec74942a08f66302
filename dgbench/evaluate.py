"""Score a finished run on other domains, another dataset or other test-time settings. It changes no record.

  dgbench evaluate run=e57ee6 method.alpha=0,0.5,1
  dgbench evaluate run=e57ee6 dataset=folder dataset.path=new_images target=night output=scores.csv

dataset, dataset.KEY, data_root, cache_dir
              as in `dgbench train` (default: the run's dataset). Classes are matched by name
target        a domain, a list, or all (default: those that the run held out, else all)
output        also write a .csv file
per_image     a .csv file with a row for each image
adapt         bn, tent or t3a: adapt to these images while labelling them; adapt.KEY sets its options
usual_mix     true if the images have about the training mix of classes, so that bn and tent are never set aside
run           a run id or its beginning, a run's folder, or a result.json
rule          whose weights: source_val (default) or last
method.alpha  ConstStyle's test-time alpha (default: the run's); or several
runs_dir      where ids are looked up (default: DGBENCH_RUNS, else ./runs)
own_code      the folder of your own method or backbone, if the run has one
device        auto, cpu, mps, cuda or cuda:N
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgbench.common.errors import UserError
from dgbench.common.files import output_file, write_atomically
from dgbench.common.settings import Names, as_list
from dgbench.common.text import csv_text, show, table
from dgbench.common.validation import validated_value
from dgbench.config.command import Command, run_command
from dgbench.config.keys import Keys, each_of
from dgbench.data.loaded import LoadedDataset
from dgbench.data.names import match_names
from dgbench.inference.options import (
    DATA_KEYS,
    METHOD_KEYS,
    RunOptions,
    chosen_adapter,
    chosen_dataset,
    names_other_images,
    require_replaceable,
    variants,
)
from dgbench.tasks import Task

if TYPE_CHECKING:
    from dgbench.inference.evaluating import Line

log = logging.getLogger("dgbench.evaluate")

_MOST_CLASSES = 30


class Options(RunOptions):
    per_image: Path | None = None
    usual_mix: bool = False
    device: str = "auto"


def evaluate(command: Command) -> None:
    options = command.options(Options, also=[*METHOD_KEYS, "adapt", "target", *DATA_KEYS])
    output, per_image = (each and output_file(each, ".csv") for each in (options.output, options.per_image))
    first, *others = variants(command.keys)
    model = options.load(first)
    for each in others:
        options.load(each)  # tells a bad value before any scoring; keeping every model could fill the memory
    adapt = chosen_adapter(command, options)
    if per_image and type(model.task).verdict is Task.verdict:
        raise UserError(f"per_image is not for {model.task.title}. Leave it out.")
    if per_image and output and output.resolve() == per_image.resolve():
        raise UserError("per_image and output name one file. Change one of them.")
    data = chosen_dataset(model.stored, command, options.own_code)
    for key, file in (("output", output), ("per_image", per_image)):
        require_replaceable(key, file, [data.settings.path, model.settings.dataset.path])

    from dgbench.inference.evaluating import Evaluation
    from dgbench.training.device import choose_runtime

    runtime = choose_runtime(options.device, model.settings.precision)
    evaluation = Evaluation(model, data, _targets(model.stored.targets, data, command.keys), runtime)
    lines: list[Line] = []
    rows: list[dict[str, Any]] = []
    for variant in chain([model], map(options.load, others)):
        scored = evaluation.score(variant, adapt, options.usual_mix)
        lines += evaluation.lines(scored)
        rows += evaluation.rows(scored) if per_image else ()
    run_id, dataset = model.stored.run_id, data.settings.name
    task = model.settings.task
    title = f"Run {run_id} on {dataset}{'' if task.errors else ', in percent'}, under the rule {options.rule}"
    show("\n\n".join([*_tables(title, lines, [*task.errors, *task.unitless]), *model.task.notes()]))
    if others:
        log.info("Picking the best of these would be selection on test data.")
    flat = [
        {"run": run_id, "rule": options.rule, **line.settings, "dataset": dataset, "target": line.target, **line.scores}
        | {key: value for part in line.details.values() for key, value in part.items()}
        for line in lines
    ]
    for file, content in ((output, flat), (per_image, rows)):
        if file is not None:
            write_atomically(file, csv_text([content[0], *(each.values() for each in content)]))


def _targets(held_out: list[str], data: LoadedDataset, keys: Keys) -> list[str]:
    """By default those that the run held out, if this is its dataset; else all."""
    everything = [name for name in data.domains if name not in data.sources]
    if "target" not in keys:
        is_its_own = not names_other_images(keys) and set(held_out) <= set(data.domains)
        return held_out if is_its_own and held_out else everything
    wanted = validated_value(Names, [name for each in each_of(keys["target"]) for name in as_list(each)], "target")
    return everything if wanted == ["all"] else match_names(wanted, data.domains, "target")


def _tables(title: str, lines: Sequence["Line"], not_in_percent: Sequence[str]) -> Iterator[str]:
    if any(line.scores.get("adapted") for line in lines):
        title += ".\nIt adapted to these images, without their labels, so this is not plain generalization."
    yield title
    varied = [key for key in lines[0].settings if any(line.settings[key] != lines[0].settings[key] for line in lines)]
    names = [{key: str(line.settings[key]) for key in varied} | {"target": line.target} for line in lines]
    wholes, by_label = [], []
    for name, line in zip(names, lines, strict=True):
        labels: dict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in line.scores.items():
            metric, _, label = key.partition("/")
            labels[label][metric] = f"{value:.4g}" if metric in not_in_percent and value is not None else value
        wholes.append(name | labels.pop(""))
        by_label += [name | {"label": label} | own for label, own in labels.items()]
    yield from map(_table, filter(None, (wholes, by_label)))
    for place, heading in enumerate(lines[-1].details):  # the last line pools the others
        parts = [[*line.details.values()][place] for line in lines]
        keys = [key for key in parts[0] if any(part[key] is not None for part in parts)]
        if not keys:
            continue
        if not all(key.endswith(")") for key in keys):
            yield heading
            yield _table([name | {key: part[key] for key in keys} for name, part in zip(names, parts, strict=True)])
            continue
        if len(keys) > _MOST_CLASSES:
            worst = {key: min(value for part in parts if (value := part[key]) is not None) for key in keys}
            keys = sorted(keys, key=worst.__getitem__)[:_MOST_CLASSES]
            heading += f", for the {_MOST_CLASSES} worst classes. output=FILE.csv has all"
        rows = [[key.partition("(")[2][:-1], *(_cell(part[key]) for part in parts)] for key in keys]
        yield heading
        yield table([["class", *(" ".join(name.values()) for name in names)], *rows], numbers=True)


def _table(rows: Sequence[dict[str, Any]]) -> str:
    return table([list(rows[0]), *([*map(_cell, row.values())] for row in rows)], numbers=True)


def _cell(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else "" if value is None else str(value)


if __name__ == "__main__":
    run_command(evaluate, __doc__)
