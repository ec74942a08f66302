"""The JSON files that a run stores. docs/formats.md describes them."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_serializer

from dgbench.common.files import write_atomically
from dgbench.common.settings import Settings
from dgbench.runs import migration

FORMAT = 2
RECORD_NAME, ILLUSTRATION = "result.json", "overlays.jpg"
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

#: A training that a callback stopped is scored, but it is never done.
Status = Literal["running", "done", "stopped", "failed", "diverged"]
#: Repeating the command does not train such a run again.
FINISHED: tuple[Status, ...] = ("done", "diverged")
#: None where a metric is undefined, as AUROC is for a single class.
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

    @staticmethod
    def migrate(content: dict[str, Any], path: Path) -> None:
        """Brings the content of a file in format 1 to today's."""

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
        version = content.get("format") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise NewerFormat(version)
        try:
            if version == 1:
                cls.migrate(content, path)
                content["format"] = FORMAT
            return cls.model_validate(content)
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            raise DamagedFile(f"not a dgbench record ({error} is absent or malformed)") from None
        except ValidationError as error:
            field = ".".join(map(str, error.errors()[0]["loc"]))
            raise DamagedFile(f"not a dgbench record ({field or 'its content'} is absent or malformed)") from None


class Part(BaseModel):
    """The scores on one held-out domain."""

    count: int
    accuracy: float | None = None
    metrics: Metrics


class Score(BaseModel):
    epoch: int
    #: The steps taken by then. The oldest records lack it.
    step: int | None = Field(default=None, exclude_if=lambda step: step is None)
    #: None if no domain was held out, or the task has no such metric.
    accuracy: float | None
    val_accuracy: float | None
    metrics: Metrics
    val_metrics: Metrics
    parts: dict[str, Part]
    #: Under `adapt`: the adapter's options, as source validation chose them.
    adapted_with: dict[str, Any] | None = Field(default=None, exclude_if=lambda options: options is None)


class ScoredTask(BaseModel):
    """What a table needs to know of a task, as `TaskSettings` describes it."""

    name: str = "classification"
    shown: list[str] = Field(default=["accuracy"], min_length=1)
    errors: list[str] = []
    unitless: list[str] = Field(default=[], exclude_if=lambda names: not names)

    def is_in_percent(self, metric: str) -> bool:
        return metric.partition("/")[0] not in (*self.errors, *self.unitless)


class TrainingRecord(Stored):
    """`training.json`: what one training did. It knows nothing of the target but the oracle's curve."""

    status: Status = "running"
    error: str | None = None
    history: list[Epoch] = []
    #: Rule → the line of the history that it selects, counted from 1.
    selected: dict[str, int] = {}
    diagnostics: dict[str, float] = {}
    weights_hash: str | None = None
    #: The name of each file of weights or outputs → its SHA-256.
    file_hashes: dict[str, str] = {}
    #: Seconds since the Unix epoch.
    finished: float = 0.0
    provenance: dict[str, Any] = {}

    migrate: ClassVar = staticmethod(migration.training)


class Record(Stored):
    """`result.json`: one training, scored on one set of targets with one test-time setting."""

    status: Status
    run_id: str
    score_id: str
    task: ScoredTask = ScoredTask()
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

    #: Its task's picture of the held-out images, if one lies beside the file that it was read from.
    _illustration: Path | None = None

    migrate: ClassVar = staticmethod(migration.record)

    @property
    def illustration(self) -> Path | None:
        return self._illustration if self._illustration and self._illustration.is_file() else None

    @classmethod
    def load(cls, path: Path) -> Self:
        record = super().load(path)
        record._illustration = path.with_name(ILLUSTRATION)
        sections = {"config": record.config, "provenance": record.provenance}
        absent = [key for key in _ALWAYS_STORED if not _holds(sections, key)]
        columns = ("epoch", "train_loss", f"val_{record.task.shown[0]}")
        if any(name not in line for line in record.history for name in columns):
            absent.append("a column of history")
        if record.status == "done" and not record.scores:
            absent.append("scores")
        if absent:
            raise DamagedFile(f"not a dgbench record ({absent[0]} is absent or malformed)")
        return record


class StoredModel(Stored):
    """`model.json`: all that is needed beside a run's weights to build its model, without its data or configs."""

    run_id: str
    #: A test-time option has the value of the run's records; or if they differ, that which selected the epoch.
    settings: Settings
    #: Whether their `dataset.value_range` comes from the sources, and not from the user.
    fitted_range: bool = False
    #: The decoder's revision. None for an older run, which guessed at ambiguous images, as its model still must.
    decoder: int | None = None
    #: What each output stands for.
    classes: list[str]
    class_weights: list[float] | None = None
    #: Domain → its fingerprint.
    sources: dict[str, str]
    targets: list[str]
    epochs: int
    steps: int = 0
    #: As in training.json.
    file_hashes: dict[str, str] = {}
    #: The SHA-256 of the initial weights, from which a probe's backbone is built again.
    initial_weights_hash: str | None = None
    #: Whether its file of weights holds a probe's backbone too, as in a folder from `dgbench fit`.
    has_backbone: bool = False
    #: As in a record's provenance.
    code: dict[str, Any]

    migrate: ClassVar = staticmethod(migration.model)

    @field_serializer("settings")
    def _without_this_machine(self, settings: Settings) -> dict[str, Any]:
        """A folder that the command did not name is, for whoever reads this, their own default."""
        unnamed = {"data_root", "cache_dir"} - settings.given.keys()
        return settings.model_dump(
            mode="json", exclude={*unnamed, "runs_dir", "device", "rerun", "print_config", "logger"}
        )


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


def metric_text(metric: str, value: float | None, errors: Collection[str] = ()) -> str:
    """A score that does not name its metric is an accuracy. `errors` are the task's metrics that are no percentage."""
    text = "undefined" if value is None else f"{value:.4g}" if metric in errors else f"{value:.1f}%"
    return text if metric == "accuracy" else f"{metric} {text}"


class LiveRun(Stored):
    """`progress.json`, which is there only while a process trains, or after it was killed."""

    step: int
    epochs_done: int
    #: None until the first validation, and until the first steps are timed.
    validation: str | None
    seconds_left: float | None
