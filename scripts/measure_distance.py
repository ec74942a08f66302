"""Writes results/distance.csv: how far each held-out domain of PACS lies from its model's sources, and what it costs.

    python scripts/measure_distance.py RUNS_DIR

It takes every finished, unadapted PACS run in RUNS_DIR, so keep there only those to measure, with their weights.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from dgbench.runs.record import RECORD_NAME, Record

OUTPUT = Path(__file__).parents[1] / "results/distance.csv"
#: 30 of each class. A median needs no more.
IMAGES = 210


def evaluated(record: Record, runs_dir: Path) -> pd.Series:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "scores.csv"
        words = [f"run={record.run_id}", f"runs_dir={runs_dir}", f"dataset.limit={IMAGES}", f"output={output}"]
        subprocess.run([sys.executable, "-m", "dgbench.evaluate", *words], check=True)
        return pd.read_csv(output).iloc[0]


def line_of(record: Record, runs_dir: Path) -> dict[str, object]:
    config, score, measured = record.config, record.scores["source_val"], evaluated(record, runs_dir)
    return {
        "recipe": config["recipe"],
        "backbone": config["backbone"]["name"],
        "image_size": config["dataset"]["image_size"],
        "method": record.method,
        "target": record.targets[0],
        "run": record.run_id,
        "val_accuracy": score.val_accuracy,
        "accuracy": score.accuracy,
        "distance": measured["distance"],
        "unfamiliar": measured["unfamiliar"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs_dir", type=Path)
    runs_dir = parser.parse_args().runs_dir
    records = [Record.load(path) for path in (runs_dir / "pacs").rglob(RECORD_NAME)]
    lines = [line_of(each, runs_dir) for each in records if each.status == "done" and "adapt" not in each.config]
    pd.DataFrame(lines).sort_values(["recipe", "backbone", "target"]).round(3).to_csv(OUTPUT, index=False)


if __name__ == "__main__":
    main()
