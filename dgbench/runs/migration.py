"""From format 1 to format 2. A file is migrated each time that it is read, and is never rewritten for it.

Each function takes a file's content, and changes it in place. The oldest files of format 1 lack steps, checksums,
a hash for each file, and the method's context.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dgbench.common.hashing import hash_file, hash_value
from dgbench.common.places import PUBLISHED_DATASETS
from dgbench.common.registry import BUILT_IN

Content = dict[str, Any]

_TASKS: dict[str, Content] = {
    "classification": {"metrics": ["accuracy", "balanced_accuracy", "macro_f1", "auroc"], "shown": ["accuracy"]},
    "retrieval": {"metrics": ["accuracy", "mAP"], "shown": ["accuracy", "mAP"]},
}
#: A stop was a failure with one of these errors: Ctrl-C, SIGTERM or a callback, also in a sweep's worker.
_STOPPED = re.compile(r"stopped by |its process (ended with exit status 130|died of signal (2|15) )")
#: `swad` averaged whole epochs, which nothing does now.
_AVERAGES = {"swad": "swad_epochs", "swad_dense": "swad"}
_WEIGHTS = ("source_val.safetensors", "last.safetensors")
#: For a model that was copied without its records. None of these bears on what it computes.
_WITHOUT_A_RECORD: Content = {
    **dict.fromkeys(["recipe", "budget"], "unknown"),
    "augment": {},
    "eval": {"metric": "accuracy"},
    "train": {"batch_size": 1, "optimizer": "sgd", "lr": 1.0, "weight_decay": 0.0, "schedule": "constant"},
}


def record(content: Content, path: Path) -> None:
    config, provenance = content["config"], content["provenance"]
    task = config["dataset"].pop("task", "classification")
    config["task"], content["task"] = {"name": task}, {"name": task, "shown": _TASKS[task]["shown"]}
    content["warnings"] = [each if each.endswith(".") else f"{each}." for each in content.get("warnings", [])]
    provenance["given"] = [word.lstrip("+~").partition("=")[0] for word in provenance["overrides"] if word[0] != "-"]

    was_cancelled = content["status"] in ("running", "failed") and (path.parent / "../../.stopped").is_file()
    if was_cancelled or (content["status"] == "failed" and _STOPPED.match(content.get("error") or "")):
        content["status"], content["error"] = "stopped", content.get("error") or "stopped by Slurm"
    _rename_average(content)

    # What was computed otherwise counts as other code, so that no table pools it with today's runs.
    if "tie_break" not in config["train"]:
        provenance["earlier_defaults"] = True
        if config["eval"]["metric"] == "auroc":
            provenance["code"]["auroc"] = "of_probabilities"
    counts = content.get("counts", {})
    has_leaks = any(name in counts for name in ("val_copies", "test_copies", "test_shared_groups"))
    left_them_out = any(name.endswith("_left_out") for name in counts)
    if has_leaks and not left_them_out and content["dataset"] not in PUBLISHED_DATASETS:
        provenance["code"]["leaks"] = "scored"
        provenance["outdated"] = "was scored on images that it had seen. Repeat its command to leave those out."


def _rename_average(content: Content) -> None:
    train, provenance = content["config"]["train"], content["provenance"]
    if train.get("average") not in _AVERAGES:
        return
    train["average"] = _AVERAGES[train["average"]]
    provenance["overrides"] = [word.replace("average=swad_dense", "average=swad") for word in provenance["overrides"]]
    if train["average"] == "swad_epochs":
        provenance["outdated"] = "has an earlier SWAD, of whole epochs. Its command now trains the published one."
        if content["status"] not in ("done", "diverged"):
            content["status"], content["error"] = "stopped", "it has an earlier SWAD, so its command starts again"


def experiment(content: Content, path: Path) -> None:
    """Its filters must go on naming the averages as its records do."""
    definition = content["experiment"]
    for keys in (definition["settings"], *definition["runs"], *(table["where"] for table in definition["tables"])):
        if isinstance(average := keys.get("train.average"), list):
            keys["train.average"] = [_AVERAGES.get(each, each) for each in average]
        elif average in _AVERAGES:
            keys["train.average"] = _AVERAGES[average]
    content["command"] = content["command"].replace("swad_dense", "swad")


def training(content: Content, path: Path) -> None:
    files = [path.with_name(name) for name in _WEIGHTS]
    if content.get("file_hashes") or not all(file.is_file() for file in files):
        return
    hashes = [hash_file(file) for file in files]
    are_whole = hash_value(hashes)[:16] == content.get("weights_hash")  # one hash stood for both
    content["file_hashes"] = dict(zip(_WEIGHTS, hashes if are_whole else ["unknown"] * 2, strict=True))


def model(content: Content, path: Path) -> None:
    """It held three sections of the settings, and a record holds the rest."""
    records = [_read(file) for file in sorted(path.parent.glob("scores/*/result.json"))]
    recorded = next((each for each in records if "config" in each), {})
    config = {key: _filled(recorded.get("config", {}).get(key), value) for key, value in _WITHOUT_A_RECORD.items()}
    config["train"]["epochs"] = None if config["train"].get("steps") else content["epochs"]
    context = content.pop("context", {})
    content["class_weights"] = context.pop("class_weights", None)
    config["train"] = config["train"] | context | {"lora_rank": content.pop("lora_rank", 0)}
    if config["train"].get("average") in _AVERAGES:
        config["train"]["average"] = "swad"

    method, backbone, dataset = (content.pop(section) for section in ("method", "backbone", "dataset"))
    for part in (method, *method["parts"], backbone, dataset):
        part["target"] = _registry_name(part["target"])
    if dataset["options"].get("corruptions") == "auto":  # which took what it found
        is_generated = any(note.startswith("Generated corruptions") for note in recorded.get("notes", []))
        dataset["options"]["corruptions"] = "generated" if is_generated else "official"
    task = dataset.pop("task")
    content["settings"] = config | {
        "task": {"name": task, "target": task, "revision": None, **_TASKS[task]},
        "method": method,
        "backbone": backbone,
        "dataset": dataset,
        "target": content["targets"] or "none",
        "holdout": 1,
        "sources": list(content["sources"]),
        "seed": content.pop("seed", recorded.get("seed", 0)),
        "precision": content.pop("precision"),
        "draw": _filled(recorded.get("config", {}).get("draw"), 0),
    }
    for word in recorded.get("provenance", {}).get("overrides", []):
        key, _, folder = word.partition("=")
        if key in ("data_root", "cache_dir"):
            content["settings"][key] = folder.strip("'\"")
    if not content.get("file_hashes"):
        trained = _read(path.with_name("training.json"))
        if trained:
            training(trained, path)
        content["file_hashes"] = trained.get("file_hashes", {})


def checkpoint(metadata: dict[str, str], steps_in: Callable[[int], int]) -> None:
    """The oldest were taken at the end of an epoch. `steps_in` gives the steps in so many epochs."""
    if "step" not in metadata:
        content = json.loads(metadata["training"])
        for epochs, line in enumerate(content["history"], start=1):
            line["step"] = steps_in(epochs)
        metadata |= {"training": json.dumps(content), "step": str(steps_in(len(content["history"])))}


def may_lack_a_checksum(metadata: dict[str, str]) -> bool:
    return metadata.get("dgbench_format") == "1"


def oracle_outputs(stored: np.ndarray) -> np.ndarray:
    """They were probabilities, whose logarithms serve as logits."""
    if stored.min() >= 0 and np.allclose(stored.sum(1), 1, atol=1e-4):
        return np.log(stored.clip(min=np.finfo(np.float32).smallest_subnormal))
    return stored


def _filled(recorded: Any, stand_in: Any) -> Any:
    """A merge's record says "chosen" for whatever its members differ in."""
    if isinstance(stand_in, dict):
        return stand_in | {key: value for key, value in (recorded or {}).items() if value != "chosen"}
    return stand_in if recorded in (None, "chosen") else recorded


def _registry_name(import_path: str) -> str:
    """A plug-in of dgbench's was stored as `dgbench.PACKAGE.NAME.CLASS`."""
    found = re.fullmatch(r"dgbench\.(?:methods|models|data\.readers)\.(\w+)(\.\w+)", import_path)
    return found[1] if found and BUILT_IN.get(found[1], "").endswith(found[2]) else import_path


def _read(path: Path) -> Content:
    """Empty if it is absent or damaged, since a model must load without it."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
