"""Measures whether `dgbench fit` keeps its promise: it fits without one domain, and then meets that domain.

    python scripts/measure_fit.py pacs --minutes 10 --work /tmp/fits

Every fit is a new process with an empty cache, so its time is what a user waits. The results go to
results/fit/DATASET.json, from which scripts/render_results.py writes the table. A domain that is there is skipped.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from time import monotonic
from typing import Any

from dgbench.runs.provenance import processor, software

RESULTS = Path(__file__).resolve().parents[1] / "results" / "fit"
DOMAINS = {
    "pacs": ["art_painting", "cartoon", "photo", "sketch"],
    "digit5": ["mnist", "mnist_m", "svhn", "usps"],
    "lighting": ["day", "dusk", "fog", "night"],
}


def dgbench(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "dgbench", *map(str, words)], check=True)


def fit_without(dataset: str, unseen: str, minutes: float, limit: str, folder: Path) -> dict[str, Any]:
    sources = ",".join(name for name in DOMAINS[dataset] if name != unseen)
    places = [f"output={folder / 'model'}", f"cache_dir={folder / 'cache'}", f"runs_dir={folder / 'runs'}"]
    started = monotonic()
    dgbench("fit", f"dataset={dataset}", f"dataset.domains=[{sources}]", f"minutes={minutes}", limit, *places)
    seconds = monotonic() - started
    fit = json.loads((folder / "model" / "fit.json").read_text())
    threads = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
    return {
        "minutes": minutes,
        "limit": limit,
        "wall_seconds": seconds,
        "processor": processor(),
        "threads": threads,
        **software(),
        "fit": fit,
    }


def meet(dataset: str, unseen: str, limit: str, folder: Path) -> dict[str, Any]:
    scores = folder / "scores.csv"
    words = [f"dataset={dataset}", f"dataset.domains={unseen}", f"cache_dir={folder / 'cache'}", f"output={scores}"]
    dgbench("evaluate", f"run={folder / 'model'}", limit, *words)
    (line,) = csv.DictReader(scores.read_text().splitlines())
    return {key: float(line[key]) if line[key] else None for key in ("images", "accuracy", "estimated_accuracy")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", choices=DOMAINS)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--work", type=Path, required=True, help="for the models, their runs and their caches")
    parser.add_argument("--limit", default="null", help="images per domain and split (default: all)")
    arguments = parser.parse_args()
    limit = f"dataset.limit={arguments.limit}"
    file = RESULTS / f"{arguments.dataset}.json"
    results = json.loads(file.read_text()) if file.is_file() else {}
    for name in (each for each in DOMAINS[arguments.dataset] if each not in results):
        work = arguments.work / arguments.dataset / name
        results[name] = fit_without(arguments.dataset, name, arguments.minutes, limit, work)
        results[name]["unseen"] = meet(arguments.dataset, name, limit, work)
        RESULTS.mkdir(exist_ok=True)
        file.write_text(json.dumps(results, indent=1) + "\n")
