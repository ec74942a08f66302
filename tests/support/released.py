"""What the first release computed on the demo data, and how to ask any checkout for the same."""

import json
import os
import subprocess
import sys
from pathlib import Path

COMMIT = "d952061"
FIXTURES = Path(__file__).parents[1] / "fixtures/release-1"

_METHODS = (
    "erm,mixstyle,efdmix,padain,dsu,csu,conststyle,mixup,manifold_mixup,cutmix,crossgrad,rsc,jigen,sagnet,ridg,"
    "l2a_ot,random_erase,dropblock,coral,groupdro,csu+mixup"
)
_COMMON = ["-m", "dataset=demo", "budget=smoke", "target=chalk", "device=cpu", "speed.winograd=false"]
_COMMON += ["train.tie_break=earliest"]  # as that release had it
#: Between them, they reach every method and every branch of the loop.
SWEEPS = [
    [*_COMMON, f"method={_METHODS}"],
    [*_COMMON, "method=conststyle", "train.average=ema,swad", "eval.oracle=true", "augment=strong"],
    [*_COMMON, "method=mixstyle", "method.mix=crossdomain", "train.optimizer=sgd", "train.schedule_per=epoch,step"],
    [*_COMMON, "method=style_drift", "--config-dir", str(FIXTURES / "own")],
]


def train_with(checkout, folder):
    """The records of all the sweeps, by run id."""
    folders = {"DGBENCH_RUNS": str(folder / "runs"), "DGBENCH_CACHE": str(folder / "cache")}
    environment = os.environ | folders | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
    folder.mkdir(parents=True)
    for sweep in SWEEPS:
        known = "tie_break" in (checkout / "configs/train.yaml").read_text()
        command = [sys.executable, "-m", "dgbench.train", *(each for each in sweep if known or "tie_break" not in each)]
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    records = [json.loads(path.read_text()) for path in sorted(folder.rglob("result.json"))]
    return {record["run_id"]: record for record in records}


def losses(record):
    return [line["train_loss"] for line in record["history"]]
