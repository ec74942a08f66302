"""What a run cost, as metrics of a table. They are of the whole training, whatever the rule."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from dgbench.common.errors import UserError, listing
from dgbench.runs.record import Record


class Cost(NamedTuple):
    heading: str
    #: What a caption calls it.
    wording: str
    #: None if the run has not recorded it.
    of: Callable[[Record], float | None]
    is_a_time: bool = True


class MixedHardware(UserError):
    """Times that would be compared, though they were taken on different machines."""


def _seconds_per_epoch(record: Record) -> float | None:
    train = record.config["train"]
    if train.get("steps") or (train.get("patience") and train.get("eval_every")):  # it may end within an epoch
        return None
    return math.fsum(line["seconds"] or 0 for line in record.history) / (record.history[-1]["epoch"] or 1)


def _timing(name: str, factor: float) -> Callable[[Record], float | None]:
    return lambda record: factor * record.provenance.get("timings", {}).get(name, math.nan)


COSTS = {
    "parameters": Cost("Parameters", "trainable parameters", lambda record: record.provenance.get("parameters"), False),
    "training_seconds": Cost("Training (s)", "training time with validation (s)", _timing("train_seconds", 1)),
    "seconds_per_epoch": Cost("Epoch (s)", "time per epoch (s)", _seconds_per_epoch),
    "inference_ms": Cost("Inference (ms)", "inference time per image (ms)", _timing("seconds_per_image", 1000)),
    "memory_mb": Cost(
        "Memory (MB)",
        "memory of a training step (MB)",
        lambda record: record.provenance.get("step_bytes", math.nan) / 1e6,
        is_a_time=False,
    ),
}


def one_hardware(records: Iterable[Record]) -> str | None:
    """What all these were timed on."""
    found = {
        _described(machine): None
        for record in records
        if record.status == "done"
        for machine in record.provenance.get("machines") or [record.provenance.get("hardware", {})]
    }
    if len(found) > 1:
        raise MixedHardware(
            f"Times cannot be compared across hardware, and these runs were on {listing(found, 3, '; ')}. "
            "Train them on one machine, in a runs_dir of their own; or leave the times out of metric."
        )
    return next(iter(found), None)


def _described(machine: dict[str, object]) -> str:
    name, threads = str(machine.get("name", "unrecorded hardware")), machine.get("threads")
    if machine.get("device") != "cpu":
        return name
    vectors = f" ({machine['vectors']})" if "vectors" in machine else ""
    return f"{name}{vectors}, with {threads} thread{'s' * (threads != 1)}"
