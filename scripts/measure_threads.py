"""Times the demo's training with the default threads, on a quiet machine and beside one busy process for each core.

The ways take turns, each in a process of its own, and a ratio is taken round by round.
"""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from statistics import median
from tempfile import TemporaryDirectory

#: OpenMP's own default, given explicitly, keeps dgbench from stepping in.
WAYS = {"default": {}, "one thread": {"OMP_NUM_THREADS": "1"}, "always spinning": {"GOMP_SPINCOUNT": "300000"}}
TRAINER = """
import logging, statistics, sys
from dgbench import api

logging.getLogger("dgbench").setLevel(logging.ERROR)
for _ in sys.stdin:
    (run,) = api.train("train.epochs=3", dataset="demo", method="csu", target="chalk", runs_dir=sys.argv[1], rerun=True)
    print(statistics.harmonic_mean(line["images_per_second"] for line in run.record["history"]), flush=True)
"""


def start(cleanup: ExitStack, program: str, variables: dict[str, str]) -> subprocess.Popen[str]:
    command = [sys.executable, "-c", program, cleanup.enter_context(TemporaryDirectory())]
    process = subprocess.Popen(command, env=os.environ | variables, stdin=-1, stdout=-1, text=True)
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    return process


def images_per_second(trainer: subprocess.Popen[str]) -> float:
    assert trainer.stdin
    assert trainer.stdout
    print(file=trainer.stdin, flush=True)
    return float(trainer.stdout.readline())


def compare(trainers: dict[str, subprocess.Popen[str]], other: str, rounds: int) -> dict[str, object]:
    speeds: dict[str, list[int]] = {"default": [], other: []}
    for number in range(rounds):
        for way in reversed(speeds) if number % 2 else speeds:
            speeds[way].append(round(images_per_second(trainers[way])))
    ratios = [ours / theirs for ours, theirs in zip(*speeds.values(), strict=True)]
    return {"images_per_second": speeds, "ratio": [round(each(ratios), 2) for each in (median, min, max)]}  # type: ignore[operator]


def main() -> None:
    with ExitStack() as cleanup:
        trainers = {way: start(cleanup, TRAINER, variables) for way, variables in WAYS.items()}
        for trainer in trainers.values():
            images_per_second(trainer)  # warms up
        print(json.dumps({"quiet": compare(trainers, "always spinning", rounds=15)}), flush=True)
        for _ in range(os.cpu_count() or 1):
            start(cleanup, "while True: pass", {})
        print(json.dumps({"busy": compare(trainers, "one thread", rounds=5)}), flush=True)
        print(json.dumps({"busy": compare(trainers, "always spinning", rounds=2)}), flush=True)


if __name__ == "__main__":
    main()
