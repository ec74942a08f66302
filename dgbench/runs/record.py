"""The JSON files that a run stores. docs/formats.md describes them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dgbench.common.files import write_atomically
from dgbench.common.places import PUBLISHED_DATASETS

FORMAT = 1
RECORD_NAME = "result.json"
#: In a score's parts, stands for all the domains that count: `all/3` is their severity 3.
POOLED = "all"
#: Under rerun=true, a repeat would start from the first epoch.
TO_RESUME = "repeat the command to resume (without any rerun=true)"

#: What every version has written into the free-form parts of a record, and readers count on.
_ALWAYS_STORED = (
    *(f"config.{key}" for key in ("recipe", "budget", "precision", "target", "augment", "train.epochs", "method.name")),
    *(f"config.{key}" for key in ("dataset.path", "backbone.name", "backbone.weights", "eval.metric", "eval.oracle")),
    *(f"provenance.{key}" for key in ("overrides", "code", "data", "split", "initial_weights_hash")),
)

Status = Literal["running", "done", "failed", "diverged"]
#: A training that a callback stopped is scored, but its record is never done.
TrainingStatus = Literal["running", "done", "stopped", "diverged"]
#: In percent. None where a metric is undefined, as AUROC is for a single class.
Metrics = dict[str, float | None]
Epoch = dict[str, int | float | None]


class DamagedFile(Exception):
    """A stored file that this version cannot read. The message is the reason."""


class NewerFormat(DamagedFile):
    """Unlike a damaged file, it must not be made anew."""

    def __init__(self, version: object) -> None:
        super().__init__(f"in format {version}, which needs a newer dgbench")


class Stored(BaseModel):
    model_config = ConfigDict(extra="allow")

    format: int = FORMAT

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
        except OSError as error:
            raise DamagedFile(f"unreadable ({error.strerror})") from None
        except ValueError:
            raise DamagedFile("truncated, or not JSON") from None
        if isinstance(content, dict) and isinstance(content.get("format"), int) and content["format"] > FORMAT:
            raise NewerFormat(content["format"])
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise DamagedFile(f"not a dgbench record ({field or 'its content'} is absent or malformed)") from None


class Part(BaseModel):
    """The scores on one held-out domain."""

    count: int
    accuracy: float
    metrics: Metrics


class Score(BaseModel):
    epoch: int
    #: The steps taken by then. Absent for a training of dgbench 0.1.
    step: int | None = Field(default=None, exclude_if=lambda step: step is None)
    #: None if no domain was held out.
    accuracy: float | None
    val_accuracy: float
    metrics: Metrics
    val_metrics: Metrics
    parts: dict[str, Part]
    #: Under `adapt`: the adapter's options, as source validation chose them.
    adapted_with: dict[str, Any] | None = Field(default=None, exclude_if=lambda options: options is None)


class TrainingRecord(Stored):
    """`training.json`: what one training did. It knows nothing of the target but the oracle's curve."""

    status: TrainingStatus = "running"
    error: str | None = None
    history: list[Epoch] = []
    #: Rule → the line of the history that it selects, counted from 1.
    selected: dict[str, int] = {}
    diagnostics: dict[str, float] = {}
    weights_hash: str | None = None
    #: The name of each file of weights or outputs → its SHA-256. Empty for a training of dgbench 0.1.
    file_hashes: dict[str, str] = {}
    #: Seconds since the Unix epoch.
    finished: float = 0.0
    provenance: dict[str, Any] = {}


class Record(Stored):
    """`result.json`: one training, scored on one set of targets with one test-time setting."""

    status: Status
    run_id: str
    score_id: str
    dataset: str
    method: str
    seed: int
    sources: list[str]
    targets: list[str]
    #: All the domains that the dataset lets a run hold out.
    domains: list[str]
    classes: list[str]
    counts: dict[str, int] = {}
    scores: dict[str, Score] = {}
    #: Under DomainBed's protocol: of the last weights, on the held-out domain's `out` split.
    target_out_accuracy: float | None = Field(default=None, exclude_if=lambda accuracy: accuracy is None)
    history: list[Epoch] = []
    diagnostics: dict[str, float] = {}
    #: What holds for every run on this data, and what went wrong in this one.
    notes: list[str] = []
    warnings: list[str] = []
    error: str | None = None
    config: dict[str, Any]
    provenance: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> Self:
        record = super().load(path)
        sections = {"config": record.config, "provenance": record.provenance}
        absent = [key for key in _ALWAYS_STORED if not _holds(sections, key)]
        if any(name not in line for line in record.history for name in ("epoch", "train_loss", "val_accuracy")):
            absent.append("a column of history")
        if record.status == "done" and not record.scores:
            absent.append("scores")
        if absent:
            raise DamagedFile(f"not a dgbench record ({absent[0]} is absent or malformed)")
        if record.scored_leaks:  # as if by other code, so that no table pools it with runs that left them out
            record.provenance["code"]["leaks"] = "scored"
        if record.has_earlier_defaults and record.config["eval"]["metric"] == "auroc":
            record.provenance["code"]["auroc"] = "of_probabilities"
        return record

    @property
    def has_earlier_defaults(self) -> bool:
        """Whether it is of a release before that which CHANGELOG.md begins with."""
        return "tie_break" not in self.config["train"] and not self.provenance.get("imported")

    @property
    def scored_leaks(self) -> bool:
        """Whether it is of a release that found leaks in a user's data, and only warned of them."""
        found = any(name in self.counts for name in ("val_copies", "test_copies", "test_shared_groups"))
        left_out = any(name.endswith("_left_out") for name in self.counts)
        return found and not left_out and self.dataset not in PUBLISHED_DATASETS


def _holds(node: Any, dotted_key: str) -> bool:
    for key in dotted_key.split("."):
        if not isinstance(node, dict) or key not in node:
            return False
        node = node[key]
    return True


_ENGINE_NAMES = ("epoch", "step", "train_loss", "lr", "images_per_second", "seconds")
_ENGINE_PREFIXES = ("val_", "target_", "unaveraged_")


def is_logged_name(name: str) -> bool:
    """Whether it is free for what a method logs, since the engine does not use it."""
    return name not in _ENGINE_NAMES and not name.startswith(_ENGINE_PREFIXES)


def metric_text(metric: str, percent: float | None) -> str:
    """A score that does not name its metric is an accuracy."""
    value = "undefined" if percent is None else f"{percent:.1f}%"
    return value if metric == "accuracy" else f"{metric} {value}"


def validation_text(line: Mapping[str, float | None], metric: str) -> str:
    return metric_text(metric, line[f"val_{metric}"])


class LiveRun(Stored):
    """`progress.json`, which is there only while a process trains, or after it was killed."""

    step: int
    epochs_done: int
    #: None until the first validation, and until the first steps are timed.
    validation: str | None
    seconds_left: float | None
