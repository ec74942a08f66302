"""Does this checkout train what another commit trains, to the bit?

    python scripts/compare_weights.py main
    python scripts/compare_weights.py main --keep /tmp/main-runs --only csu merge

Both train every method and every branch of the loop on this machine, at a tiny size and on one thread. Their run ids,
score ids, losses, scores and tensors are compared, and the exit status is 1 if any differs. A case that the other
commit refuses, such as a newer method, is named and left out.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.numpy import load_file
from safetensors.torch import save_file

CHECKOUT = Path(__file__).resolve().parents[1]
METHODS = sorted(file.stem for file in CHECKOUT.glob("configs/method/*.yaml"))

#: SGD, because Adam turns the rounding of a gradient near zero into a whole step.
TINY = (
    "dataset=demo budget=smoke target=chalk dataset.image_size=16 dataset.limit=20 train.batch_size=18 "
    "train.optimizer=sgd train.lr=0.02 device=cpu speed.winograd=false"
)
#: Under their defaults, these methods do little or nothing in so few steps.
STRONG_OPTIONS = {
    "cdann": "method.weight=30",
    "conststyle": "method.p=1",
    "coral": "method.weight=10",
    "crossgrad": "method.step=3000 method.weight=0.9",
    "csu": "method.p=1 method.alpha=2",
    "cutmix": "method.p=1",
    "dann": "method.weight=30",
    "dropblock": "method.rate=0.5 method.size=2 method.ramp=1",
    "dsu": "method.p=1",
    "efdmix": "method.p=1 method.alpha=2",
    "eqrm": "method.quantile=0.99 method.burn_in=1 method.lr=0.02",
    "fish": "method.meta_lr=0.1",
    "groupdro": "method.eta=30",
    "irm": "method.weight=2",
    "miro": "method.weight=0.1",
    "mixstyle": "method.p=1 method.alpha=2",
    "mldg": "method.beta=0.2",
    "padain": "method.p=0.5",
    "random_erase": "method.p=1",
    "ridg": "method.weight=10",
    "sam": "method.rho=0.5",
    "sd": "method.weight=3",
}
_TINY_VIT = (
    "backbone=test_vit backbone.weights=data/vit.safetensors dataset.image_size=32 "
    "backbone.mean=[0.5,0.5,0.5] backbone.std=[0.5,0.5,0.5]"
)
_BRANCHES = {
    "combination": "train method=csu+mixup",
    "adamw": "train method=erm train.optimizer=adamw train.lr=0.005 train.schedule_per=epoch",
    "ema_oracle": "train method=conststyle train.average=ema eval.oracle=true augment=strong",
    "swad": "train method=conststyle preset=swad train.eval_every=2",
    "crossdomain": "train method=mixstyle method.mix=crossdomain",
    "steps": "train method=erm train.steps=7 train.eval_every=3 train.batch_per_domain=4",
    "probe": f"train method=erm recipe=probe {_TINY_VIT}",
    "probe_first": "train method=erm train.probe_first=true",
    "lora": f"train method=erm recipe=lora {_TINY_VIT}",
    "merge": "merge method=erm how=uniform train.lr=0.01,0.02",
    "adapted": "train -m method=erm adapt=bn,tent,t3a",
    "reid": "train method=erm dataset=reid backbone=tiny_cnn target=dukemtmc train.triplet=1 train.images_per_class=2",
    "plug_in": "train --config-dir=own method=style_drift",
}

#: In so short a run, 0.1 never switches a penalty on by itself. It fits a head as today only with frozen statistics.
_ON_BOTH_SIDES = {"irm": "method.anneal=3", "vrex": "method.anneal=3", "probe_first": "train.freeze_bn=true"}
#: The changelog's steps that repeat a run of 0.1.
_AS_IN_0_1 = {
    "eqrm": "method.select_early=true",
    "irm": "method.select_early=true",
    "lora": "augment=strong",
    "miro": "train.freeze_bn=false",
    "vrex": "method.select_early=true",
}

#: One process for all of a side's commands, since importing takes longer than any of them.
_RUN_COMMANDS = """
import json, pathlib, runpy, sys
for name, words in json.loads(sys.argv[1]).items():
    sys.argv, status = ["dgbench", *words, f"runs_dir={name}"], 0
    try:
        runpy.run_module("dgbench", run_name="__main__")
    except SystemExit as stop:
        status = stop.code or 0
    pathlib.Path(f"{name}.json").write_text(json.dumps({"words": words, "status": status}))
"""

Cases = dict[str, list[str]]


def command(text: str) -> list[str]:
    """The words of a command at the tiny size. Its own keys win."""
    name, *words = text.split()
    flags = [word for word in words if word.startswith("-")]
    by_key = {word.split("=")[0]: word for word in [*TINY.split(), *words] if word not in flags}
    return [name, *flags, *by_key.values()]


def all_cases() -> Cases:
    methods = {name: f"train method={name} {STRONG_OPTIONS.get(name, '')}" for name in METHODS}
    return {name: command(text) for name, text in (methods | _BRANCHES).items()}


def unpack(commit: str, folder: Path) -> Path:
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", commit, "-o", archive, "dgbench", "configs"], cwd=CHECKOUT, check=True)
    shutil.unpack_archive(archive, folder, filter="data")
    return folder


def train(code: Path, cases: Cases, folder: Path) -> None:
    """Leaves each case's runs in `folder/NAME`, unless they are there already."""
    missing = {name: words for name, words in cases.items() if _outcome(folder, name).get("words") != words}
    if not missing:
        return
    for name in missing:
        shutil.rmtree(folder / name, ignore_errors=True)
    shutil.copytree(CHECKOUT / "tests/fixtures/release-1/own", folder / "own", dirs_exist_ok=True)
    _write_people(folder / "data")
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit", img_size=32).state_dict(), folder / "data/vit.safetensors")
    places = {"PYTHONPATH": str(code), "DGBENCH_DATA": "data", "DGBENCH_CACHE": "cache"}
    with (folder / "log.txt").open("w") as log:
        process = subprocess.run(
            [sys.executable, "-c", _RUN_COMMANDS, json.dumps(missing)],
            cwd=folder,
            env=os.environ | places | {"OMP_NUM_THREADS": "1"},
            stdout=log,
            stderr=log,
        )
    if process.returncode:
        raise RuntimeError(f"{code} crashed:\n{(folder / 'log.txt').read_text()[-3000:]}")


def _outcome(folder: Path, name: str) -> dict[str, Any]:
    file = folder / f"{name}.json"
    return json.loads(file.read_text()) if file.exists() else {}


def _write_people(root: Path) -> None:
    """Noise, under the names of the two re-identification datasets."""
    random = np.random.RandomState(0)
    for site, pattern in {"market1501": "{:04}_c{}s1_000001_00.jpg", "dukemtmc": "{:04}_c{}_f0000001.jpg"}.items():
        for split, first, cameras in [("bounding_box_train", 1, 4), ("bounding_box_test", 21, 2), ("query", 21, 1)]:
            (root / site / split).mkdir(parents=True, exist_ok=True)
            for person in range(first, first + 12):
                for camera in range(1, cameras + 1):
                    image = Image.fromarray(random.randint(0, 256, (16, 8, 3), np.uint8))
                    image.save(root / site / split / pattern.format(person, camera))


def _results(folder: Path) -> list[dict[str, Any]]:
    """What is compared, for each score under `folder`."""
    results = []
    for file in sorted(folder.rglob("result.json")):
        record = json.loads(file.read_text())
        tensors = {
            f"{weights.stem}/{name}": (tensor.dtype, tensor.shape, tensor.tobytes())
            for weights in file.parents[2].glob("*.safetensors")
            for name, tensor in load_file(weights).items()
        }
        results.append(
            {
                "run ids": record["run_id"],
                "score ids": record["score_id"],
                "losses": [line["train_loss"] for line in record["history"]],
                "scores": record["scores"],
                "tensors": sorted(tensors.items()),
            }
        )
    return sorted(results, key=lambda result: result["run ids"])


def _holds(now: Any, then: Any, but: set[str]) -> bool:
    """Equal, but that a record may have gained keys, and that a metric may be summed in another order."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(
            key in now and _holds(now[key], then[key], but) for key in then.keys() - but
        )
    return math.isclose(now, then, rel_tol=1e-12) if isinstance(then, float) else bool(now == then)


def _differences(name: str, ours: Path, theirs: Path, but: set[str]) -> list[str]:
    now, then = _results(ours / name), _results(theirs / name)
    if _outcome(ours, name)["status"] or _outcome(theirs, name)["status"] or not then:
        return ["a command failed"]
    if len(now) != len(then):
        return ["the number of records"]
    return [each for each in then[0] if not all(_holds(a[each], b[each], but) for a, b in zip(now, then, strict=True))]


def compare(commit: str, cases: Cases, scratch: Path, keep: Path | None = None) -> dict[str, list[str]]:
    """What differs, for each case that `commit` accepts."""
    code = unpack(commit, scratch / "code")
    full_name = subprocess.check_output(["git", "rev-parse", commit], cwd=CHECKOUT, text=True).strip()
    ours, theirs = scratch / "checkout", (keep or scratch) / full_name
    cases = {name: [*words, *_ON_BOTH_SIDES.get(name, "").split()] for name, words in cases.items()}
    train(code, cases, theirs)
    accepted = {name: words for name, words in cases.items() if _outcome(theirs, name)["status"] in (0, 1)}
    redefined = set()
    if not any("tie_break" in file.read_text() for file in code.rglob("*.yaml")):  # as in 0.1
        redefined.add("auroc")  # which ranked probabilities, and so had ties from rounding
        for name, words in accepted.items():
            accepted[name] = [*words, "train.tie_break=earliest", *_AS_IN_0_1.get(name, "").split()]
    train(CHECKOUT, accepted, ours)
    return {name: _differences(name, ours, theirs, redefined) for name in accepted}


def main() -> None:
    cases = all_cases()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("--keep", type=Path, help="a folder for the commit's runs, so that a repeat trains one side")
    parser.add_argument("--only", nargs="+", choices=cases, default=cases, metavar="CASE", help=", ".join(cases))
    options = parser.parse_args()

    scratch = Path(tempfile.mkdtemp(prefix="compare-weights-"))
    found = compare(options.commit, {name: cases[name] for name in options.only}, scratch, options.keep)
    for name in options.only:
        if name not in found:
            print(f"{name}: left out, since {options.commit} refuses it")
        elif found[name]:
            print(f"{name}: DIFFERS: {', '.join(found[name])}")
    equal = sum(not differences for differences in found.values())
    print(f"{equal} of {len(found)} cases are equal to the bit.")
    if not found or equal < len(found):
        sys.exit(f"The runs and their log.txt are in {scratch}.")
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
