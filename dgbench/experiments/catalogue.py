"""The list of experiments: what each costs, whether its data is here, and how much of it has been run."""

import csv
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from dgbench.common.places import CONFIG_DIR, PUBLISHED_DIR
from dgbench.common.text import table
from dgbench.experiments.definition import experiment_files, load_experiment
from dgbench.experiments.expansion import expand
from dgbench.experiments.manifest import experiment_folder, manifests_under
from dgbench.reports.records import load_records

#: Written by scripts/render_results.py, since planning every experiment takes too long for a list.
STATE_FILE = PUBLISHED_DIR / "state.csv"


def listed_experiments(own_dirs: Sequence[Path], runs_dir: Path, is_here: Callable[[str], bool]) -> str:
    """A line for each. `is_here` says that of a dataset."""
    states = {row["experiment"]: row for row in csv.DictReader(STATE_FILE.read_text().splitlines())}
    is_here, rows = cache(is_here), []
    for name, file in experiment_files(own_dirs).items():
        experiment = load_experiment(name, own_dirs)
        datasets = dict.fromkeys(point.values.get("dataset", "demo") for point in expand(experiment, {}))
        absent = [dataset for dataset in datasets if not is_here(dataset)]
        state = states.get(name) if file.is_relative_to(CONFIG_DIR) else None
        cost, reproduced = ("-", "-") if experiment.trains else ("no training", "-")
        if state and experiment.trains:
            cost = f"{int(state['trainings']):,} trainings, {state['million_images']} M images"
            reproduced = f"{state['reproduced']} reproduced" if name != "demo" else "-"
        data = f"lacks {', '.join(absent)}" if absent else "data here"
        rows.append((name, cost, data, reproduced, _done_here(name, runs_dir), experiment.title))
    return table(rows, numbers=False)


def _done_here(name: str, runs_dir: Path) -> str:
    shares = []
    for manifest in manifests_under(experiment_folder(runs_dir, name), runs_dir):
        files = [manifest.file_of(path, runs_dir) for path in manifest.records()]
        done = sum(record.status == "done" for record in load_records(filter(Path.is_file, files)))
        shares.append(f"{done} of {len(files)} done ({manifest.budget})")
    return ", ".join(shares)
