"""Where a run's files lie."""

import re
import shutil
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from dgbench.files import is_locked, locked, locked_if_free
from dgbench.runs.record import RECORD_NAME, DamagedFile, Record, Stored, Training

File = TypeVar("File", bound=Stored)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, runs_dir: Path, dataset: str, method: str, run_id: str) -> "RunFolder":
        return cls(runs_dir / _slug(dataset) / f"{_slug(method)}-{run_id}")

    @property
    def training(self) -> Path:
        return self.path / "training.json"

    @property
    def description(self) -> Path:
        return self.path / "model.json"

    @property
    def resume(self) -> Path:
        return self.path / "resume.safetensors"

    @property
    def oracle_outputs(self) -> Path:
        return self.path / "oracle.npy"

    @property
    def tracking(self) -> Path:
        return self.path / "wandb.json"

    def weights(self, rule: str) -> Path:
        return self.path / f"{rule}.safetensors"

    def record(self, score_id: str) -> Path:
        return self.path / "scores" / score_id / RECORD_NAME

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.path / ".lock", f"the run {self.path.name}")

    def lock_if_free(self) -> AbstractContextManager[bool]:
        return locked_if_free(self.path / ".lock")

    def in_use(self) -> bool:
        return is_locked(self.path / ".lock")

    def read_training(self) -> Training | None:
        return _read(Training, self.training)

    def read_record(self, score_id: str) -> Record | None:
        return _read(Record, self.record(score_id))

    def finished_records(self) -> list[Record]:
        records = (_read(Record, path) for path in sorted(self.path.glob(f"scores/*/{RECORD_NAME}")))
        return [record for record in records if record is not None and record.status == "done"]

    def has_only_records(self) -> bool:
        """Whether it was scored and its weights are gone, as with records that are shared."""
        tensors = (self.weights("source_val"), self.weights("last"), self.resume)
        return not any(path.is_file() for path in tensors) and bool(self.finished_records())

    def drop_scores_of_other_weights(self, weights_hash: str | None) -> None:
        """After training again, scores of the replaced weights would no longer describe this folder."""
        for path in self.path.glob(f"scores/*/{RECORD_NAME}"):
            record = _read(Record, path)
            ended = record is not None and record.status in ("done", "diverged")
            if record is not None and ended and record.provenance.get("weights_hash") != weights_hash:
                shutil.rmtree(path.parent)


def _read(kind: type[File], path: Path) -> File | None:
    """None if the file is absent or damaged: either way, it has to be made again."""
    try:
        return kind.load(path)
    except DamagedFile:
        return None


def _slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:60]
